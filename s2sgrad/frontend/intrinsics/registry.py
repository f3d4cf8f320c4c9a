"""The table of intrinsics. Each takes the context, then the arguments of the call."""

from collections.abc import Callable
from typing import Any, TypeVar

Handler = TypeVar("Handler", bound=Callable[..., Any])

INTRINSICS: dict[Any, Callable[..., Any]] = {}


def intrinsic(*functions: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        INTRINSICS.update(dict.fromkeys(functions, handler))
        return handler

    return register
