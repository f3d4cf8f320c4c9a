"""Follows `np.errstate` and the filters of warnings, where they turn inf and NaN into exceptions.

Compiled arithmetic never raises. So in such a block each result is checked, and one that is not
finite is refused.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Array, Number
from s2sgrad.primitives.functions import isfinite
from s2sgrad.primitives.reductions import total

_REMEDY = "Test the result with np.isfinite."


@contextmanager
def scope(cx: Context, maker: Any, modes: dict[Any, Any]) -> Iterator[None]:
    """The block of `np.errstate(**modes)` or `warnings.catch_warnings(**modes)`."""
    handlers, modes = cx.handlers, constant(cx, modes, "the mode for an error")
    before = handlers.is_strict, handlers.filters_in
    if maker is np.errstate:
        refuse_loud_modes([modes.get("under", modes.get("all")), *modes.get(None, {}).values()])
        handlers.is_strict |= any(each in ("raise", "call") for each in modes.values())
    else:
        handlers.filters_in = cx.b.scopes[-1]
        handlers.is_strict |= modes.get("action") == "error"
    try:
        yield
    finally:
        handlers.is_strict, handlers.filters_in = before


def filter_warnings(cx: Context, action: Any, *_: Any, **__: Any) -> None:
    if action == "ignore" or (action != "error" and cx.handlers.filters_in):
        return
    if cx.handlers.filters_in is not cx.b.scopes[-1]:
        raise UnsupportedError(
            "a filter other than 'ignore' is supported only within catch_warnings",
            "Set it outside.",
        )
    cx.handlers.is_strict = True


def checked(cx: Context, result: Any) -> Any:
    """Returns the result of one of the user's operations, after a check where errors are raised."""
    if cx.handlers.is_strict and not cx.frame.is_library:
        for each in leaves(result):
            if isinstance(each, Array) and each.dtype.kind == "f":
                holds = isfinite(total(cx.read(each)))
            elif isinstance(each, Number) and each.value.is_float:
                holds = isfinite(each.value)
            else:
                continue
            problem = "this is not finite, and floating-point warnings are errors here"
            cx.require_supported(holds, problem, _REMEDY)
    return result


def refuse_loud_modes(modes: list[Any]) -> None:
    """Refuses error modes that would raise or call back, where no check could tell."""
    if any(each in ("raise", "call", "error") for each in modes):
        raise UnsupportedError(
            "turning floating-point warnings into errors is not supported", _REMEDY
        )
