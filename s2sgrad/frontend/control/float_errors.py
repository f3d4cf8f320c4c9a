"""Follows `np.errstate` and the filters of warnings, where they turn inf and NaN into exceptions.

Compiled arithmetic never raises. So in such a block each result is checked, and one that is not
finite is refused.
"""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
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
    modes |= modes.pop(None, {})
    before = handlers.is_strict, handlers.filters_in, handlers.settings
    try:
        if maker is np.errstate:
            refuse_loud_modes([modes.get("under", modes.get("all")), modes.get("call") and "call"])
            if "raise" in modes.values():
                handlers.is_strict = True
                handlers.settings += (partial(np.seterr, **modes),)
        else:
            handlers.filters_in = cx.b.scopes[-1]
            if "action" in modes:
                filter_warnings(warnings.simplefilter, cx, **modes)
        yield
    finally:
        handlers.is_strict, handlers.filters_in, handlers.settings = before


def filter_warnings(function: Any, cx: Context, /, *arguments: Any, **keywords: Any) -> None:
    """Translates `simplefilter` or `filterwarnings`."""
    arguments, keywords = constant(cx, (arguments, keywords), "a filter")
    given = cx.on_constants(inspect.signature(function).bind, *arguments, **keywords).arguments
    if cx.handlers.filters_in is cx.b.scopes[-1]:
        cx.handlers.settings += (partial(function, **given),)
        is_wide = issubclass(RuntimeWarning, given.get("category", Warning))
        cx.handlers.is_strict |= given["action"] == "error" and is_wide
    elif given["action"] != "ignore":
        raise UnsupportedError(
            "a filter other than 'ignore' is supported only within catch_warnings",
            "Set it outside.",
        )


def under_settings(cx: Context, routine: Callable[..., Any]) -> Callable[..., Any]:
    """Has Python run `routine` with the filters and error modes that hold here."""
    settings = cx.handlers.settings

    def run(*arguments: Any) -> Any:
        with warnings.catch_warnings(), np.errstate():
            for apply in settings:
                apply()
            return routine(*arguments)

    return run if settings else routine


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
