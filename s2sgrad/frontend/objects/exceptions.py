"""Constructs the abstract value of an exception from a call to its class."""

import inspect
from types import FunctionType
from typing import Any, TypeGuard

from s2sgrad.frontend.calling.binding import bound
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Raised
from s2sgrad.ir.nodes import FALSE


def is_exception_class(obj: Any) -> TypeGuard[type[BaseException]]:
    return isinstance(obj, type) and issubclass(obj, BaseException)


def make_exception(
    cx: Context, kind: type[BaseException], arguments: list[Any], keywords: dict[str, Any]
) -> Raised:
    if keywords and isinstance(kind.__init__, FunctionType):
        signature = inspect.signature(kind.__init__)
        given = bound(cx, kind.__name__, signature, [None, *arguments], keywords)
        arguments, keywords = list(given.args[1:]), given.kwargs
    if keywords:
        cx.require_supported(
            FALSE, f"these keywords to {kind.__name__} are not supported", "Give them by position."
        )
    return Raised(kind, arguments)
