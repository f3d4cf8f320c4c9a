"""Recognises Numba's functions, classes and decorated objects, and translates calls of them."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.numba_classes import (
    declared_locals,
    is_box_method,
    is_typed,
    plain_jitclass,
    typed_dict,
)
from s2sgrad.core.packages import is_numba_type, is_numbas, module_of
from s2sgrad.core.trees import leaves, map_leaves
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.numba import overloads, signatures, stencils, ufuncs
from s2sgrad.frontend.numba.conversions import REAL_TYPES, converted
from s2sgrad.frontend.numba.signatures import Compiled

Handler = Callable[[Context, Any, list[Any], dict[str, Any]], Any]


def is_jitted(function: Any) -> bool:
    return is_numbas(type(function)) and hasattr(function, "py_func")


def call(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """Translates the call, or returns `NotImplemented` if Numba has no say in it."""
    if declared_locals(function) is not None:
        function = Compiled(function)
    return _handler(function)(cx, function, arguments, keywords)


def _handler(function: Any) -> Handler:
    if isinstance(function, Compiled):
        return signatures.run
    if function is isinstance:
        return _isinstance
    if is_jitted(function):
        return signatures.dispatch
    if is_numba_type(function) and module_of(function).endswith("scalars"):
        return _cast
    if is_numbas(type(function)):
        return _BY_CLASS.get(type(function).__name__, overloads.call)
    if is_box_method(function):
        return _method
    if is_numbas(function):
        return _BY_NAME.get(getattr(function, "__qualname__", ""), overloads.call)
    return overloads.call


def _cast(cx: Context, kind: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    return converted(cx, arguments[0], kind) if len(arguments) == 1 else NotImplemented


def _cfunc(cx: Context, cfunc: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    # From Python, a call of the object runs the plain function.
    function = Compiled(cfunc._pyfunc, cfunc._sig) if cx.counts.jitted_depth else cfunc._pyfunc
    return cx.call(function, *arguments, **keywords)


def _construct(cx: Context, jitclass: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    instance_type = jitclass.class_type.instance_type
    kind = plain_jitclass(instance_type)
    # Numba clears the memory, so a number that `__init__` does not set is zero.
    numbers = {k: x for k, x in instance_type.struct.items() if type(x).__name__ in _NUMBER_TYPES}
    instance = cx.new(kind, {name: converted(cx, 0, each) for name, each in numbers.items()})
    cx.call(vars(kind)["__init__"], instance, *arguments, **keywords)
    return instance


def _isinstance(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    def is_jitclass(kind: Any) -> bool:
        return _handler(kind) is _construct

    def own(kind: Any) -> Any:
        return plain_jitclass(kind.class_type.instance_type) if is_jitclass(kind) else kind

    if not any(map(is_jitclass, leaves(arguments[1:]))):
        return NotImplemented
    return cx.call(isinstance, arguments[0], *map_leaves(own, arguments[1:]))


def _method(cx: Context, method: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    return cx.call(cx.call(getattr, arguments[0], method.__name__), *arguments[1:], **keywords)


def _dict(cx: Context, maker: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """`Dict(...)` and `Dict.empty(...)`."""
    if is_typed(maker, "Dict"):
        mapping = cx.new(typed_dict(None), {})
        cx.call(dict.update, mapping, *arguments, **keywords)
        return mapping
    value_type = arguments[1] if arguments[1:] else keywords.get("value_type")
    if isinstance(value_type := constant(cx, value_type, "the type of a dict's values"), type):
        import numba

        value_type = numba.from_dtype(np.dtype(value_type))
    return cx.new(typed_dict(value_type), {})


def _refuse_intrinsic(cx: Context, function: Any, *_: Any) -> NoReturn:
    raise UnsupportedError(
        f"{function.__name__} is an @intrinsic, whose LLVM code cannot be differentiated",
        "Write it in Python, or wrap the jitted function that calls it in a custom rule.",
    )


def _refuse_objmode(*_: Any) -> NoReturn:
    raise UnsupportedError(
        "`with objmode` is not supported",
        "Move that code out of the jitted function: plain Python may call unknown functions.",
    )


_NUMBER_TYPES = (*REAL_TYPES, "Complex")
_BY_CLASS: dict[str, Handler] = {
    "CFunc": _cfunc,
    "DUFunc": ufuncs.call_vectorized,
    "GUFunc": ufuncs.call_generalized,
    "JitClassType": _construct,
    "StencilFunc": stencils.call,
    "_Intrinsic": _refuse_intrinsic,
    "_ObjModeContextType": _refuse_objmode,
}
_BY_NAME: dict[str, Handler] = {
    "Dict": _dict,
    "Dict.empty": _dict,
    "literal_unroll": lambda cx, _, arguments, keywords: arguments[0],
    "literally": lambda cx, _, arguments, keywords: constant(cx, arguments[0], "this argument"),
    "pndindex": lambda cx, _, arguments, keywords: cx.call(np.ndindex, *arguments),
}
