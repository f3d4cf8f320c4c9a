"""Calls to what the library and the intrinsics cover, with the keywords that NumPy shares."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves
from s2sgrad.frontend import jitted, windows
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics import INTRINSICS
from s2sgrad.frontend.operators import UFUNCS, apply_operator, apply_ufunc, has_primitive
from s2sgrad.frontend.subscripts import needs_constant
from s2sgrad.frontend.values import describe, is_static, next_age
from s2sgrad.library import markers, registry
from s2sgrad.library.numpy import outputs

_PURE_ON_CONSTANTS = {np.dtype, np.finfo, np.iinfo, str, repr, round, int, float, bool, pow}
# What these give has the memory order of their operands, as a ufunc's result has.
_KEEP_ORDER = {np.where, np.clip, np.zeros_like, np.ones_like, np.empty_like, np.full_like, np.dot}
# These leave the order to the intrinsic that they call. For any other, NumPy's may differ.
_CREATORS = {
    np.zeros,
    np.ones,
    np.eye,
    np.identity,
    np.copy,
    np.reshape,
    np.ravel,
    np.ascontiguousarray,
}


class UnknownArgumentsError(UnsupportedError):
    """The function is known, but not with these arguments."""


def module_of(function: Any) -> str:
    return getattr(function, "__module__", None) or ""


def package_of(function: Any) -> str:
    return module_of(function).partition(".")[0]


def title(function: Any) -> str:
    name, package = getattr(function, "__name__", None), getattr(function, "__module__", None)
    if name is None:
        return describe(function)
    return name if package in (None, "builtins") else f"{package}.{name}"


def is_known(function: Any) -> bool:
    tables = INTRINSICS, registry.IMPLEMENTATIONS
    return _is_hashable(function) and (
        any(function in x for x in tables) or has_primitive(function)
    )


def _is_hashable(thing: Any) -> bool:
    try:
        hash(thing)
    except TypeError:
        return False
    return True


def call(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """`NotImplemented` if the function is not known."""
    if not _is_hashable(function):
        return NotImplemented
    owner = getattr(function, "__self__", None)
    if (function in _PURE_ON_CONSTANTS or owner is math) and is_static([arguments, keywords]):
        # On an error the general route decides: math.sqrt(-1.0) is NaN there.
        try:
            return function(*arguments, **keywords)
        except (ArithmeticError, TypeError, ValueError):
            pass
    if function in markers.RUN_WHEN_COMPILING:
        needs_constant(cx, leaves([arguments, keywords]), "this argument")
        return cx.on_constants(function, *arguments, **keywords)
    if (
        isinstance(owner, np.ufunc)
        and is_known(owner)
        and function.__name__ in registry.UFUNC_METHODS
    ):
        implementation = registry.UFUNC_METHODS[function.__name__]
        return _with_keywords(cx, implementation, [owner, *arguments], keywords)
    if package_of(function) == "numba" and getattr(function, "__name__", "") == "prange":
        function = range
    if type(function).__module__ == "numba.core.types.scalars" and len(arguments) == 1:
        return jitted.converted(cx, arguments[0], function)
    if function in UFUNCS and not keywords:
        return apply_operator(cx, function, *arguments)
    return (
        _with_keywords(cx, function, arguments, keywords) if is_known(function) else NotImplemented
    )


def _with_keywords(
    cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    """`out` means the same everywhere, and so do `where` and `dtype` among ufuncs."""
    keywords, is_ufunc = dict(keywords), isinstance(function, np.ufunc)
    if is_ufunc and len(arguments) > function.nin:
        arguments, keywords["out"] = arguments[: function.nin], tuple(arguments[function.nin :])
    out = cx.definite(keywords.pop("out", None))
    where = keywords.pop("where", True) if is_ufunc else True
    dtype = keywords.pop("dtype", None) if is_ufunc else None
    casting = keywords.pop("casting", "same_kind") if is_ufunc else "same_kind"
    if dtype is not None:
        arguments = [cx.call(outputs.cast, each, dtype, casting) for each in arguments]
    since = next_age()
    result = _handler(function, arguments, keywords)(cx, *arguments, **keywords)
    if is_ufunc or function in _KEEP_ORDER:
        windows.lay_out(result, leaves([arguments, keywords]), since)
    elif function in registry.IMPLEMENTATIONS and function not in _CREATORS:
        windows.lay_out(result, None, since)
    return result if out is None else cx.call(outputs.delivered, result, out, where, casting)


def _handler(function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Callable[..., Any]:
    if function in INTRINSICS:
        _check_arguments(function, INTRINSICS[function], [None, *arguments], keywords)
        return functools.partial(_call_intrinsic, function)
    if has_primitive(function) and function not in registry.IMPLEMENTATIONS:
        if keywords or len(arguments) != function.nin:
            raise UnknownArgumentsError(
                f"this call to {title(function)} is not supported",
                f"It can be given {function.nin} operands, out, where, dtype and casting.",
            )
        return lambda cx, *operands: apply_ufunc(cx, function, operands)
    implementation = registry.IMPLEMENTATIONS.get(function, function)
    _check_arguments(function, implementation, arguments, keywords)
    return lambda cx, /, *arguments, **keywords: cx.call(implementation, *arguments, **keywords)


def _call_intrinsic(function: Any, cx: Context, /, *arguments: Any, **keywords: Any) -> Any:
    if function is not bool:
        arguments = tuple(map(cx.definite, arguments))
        keywords = {name: cx.definite(each) for name, each in keywords.items()}
    return INTRINSICS[function](cx, *arguments, **keywords)


_signature = functools.cache(inspect.signature)


def _check_arguments(
    function: Any, handler: Any, arguments: list[Any], keywords: dict[str, Any]
) -> None:
    signature = _signature(handler)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        accepted = ", ".join(name for name in signature.parameters if name != "cx")
        raise UnknownArgumentsError(
            f"this call to {title(function)} is not supported: {error}",
            f"It can be given: {accepted}.",
        ) from None
