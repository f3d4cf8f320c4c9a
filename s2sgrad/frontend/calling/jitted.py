"""Inlines the Python source of functions that Numba compiles, under their declared types."""

import inspect
from types import FunctionType
from typing import Any

import gast
import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_library, is_numbas, package_of
from s2sgrad.frontend.arrays.operands import operand
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.reading.source import definition_of
from s2sgrad.frontend.values.classify import number_type
from s2sgrad.frontend.values.symbolic import Array, Partial, number
from s2sgrad.ir.nodes import BOOL, FLOAT, INT
from s2sgrad.library import functions
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.signature.specs import is_supported


def is_jitted(function: Any) -> bool:
    return is_numbas(type(function)) and hasattr(function, "py_func")


def as_vectorized(function: Any) -> Partial | None:
    """Returns a callable for a `numba.vectorize` function, with its declared dtype. Else None."""
    if type(function).__name__ != "DUFunc" or package_of(type(function)) != "numba":
        return None
    dtype = (
        np.dtype(function.types[0][-1]) if function._frozen and len(function.types) == 1 else None
    )
    return Partial(functions.vectorized, function._dispatcher.py_func, dtype, ())


def call(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if any(str(each) != "float64" for each in getattr(function, "locals", {}).values()):
        raise UnsupportedError(
            f"{function.__name__} declares types for its local variables, which is not supported",
            "Convert them in its code instead, as in k = int(k).",
        )
    # `@njit("float64(int64)")` converts what goes in and what comes out.
    signatures = getattr(function, "nopython_signatures", [])  # The CUDA simulator keeps none.
    declared = signatures[0] if len(signatures) == 1 and not function._can_compile else None
    names = list(inspect.signature(function.py_func).parameters)
    types = dict(zip(names, declared.args if declared else (), strict=False))
    by_position = dict(enumerate(types.values()))
    arguments = [converted(cx, each, by_position.get(k)) for k, each in enumerate(arguments)]
    keywords = {name: converted(cx, each, types.get(name)) for name, each in keywords.items()}
    cx.counts.jitted_depth += 1
    try:
        result = cx.call(function.py_func, *arguments, **keywords)
    finally:
        cx.counts.jitted_depth -= 1
    return converted(cx, result, declared and declared.return_type)


def overloaded(cx: Context, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """Returns the body that `@overload` gives a stub. Any other function is returned as it is."""
    if not cx.counts.jitted_depth or is_library(function) or not _is_stub(function):
        return function
    from numba.core.typing.templates import builtin_registry

    kinds = (kind for each, kind in builtin_registry.globals if each is function)
    choosers = [getattr(x, "_overload_func", None) for kind in kinds for x in kind.templates]
    # `register_jitable` gives the function itself.
    if not (choosers := [each for each in choosers if not is_numbas(each)]):
        return function
    types = [_numba_type(cx, each, function) for each in arguments]
    named = {name: _numba_type(cx, each, function) for name, each in keywords.items()}
    for choose in filter(None, choosers):
        if isinstance(body := choose(*types, **named), FunctionType):
            return body
    raise _unreadable(function)


def _is_stub(function: FunctionType) -> bool:
    def is_empty(node: Any) -> bool:
        if isinstance(node, gast.Expr | gast.Return):
            return node.value is None or isinstance(node.value, gast.Constant)
        return isinstance(node, gast.Pass | gast.Raise)

    return all(map(is_empty, definition_of(function).body))


def _numba_type(cx: Context, obj: Any, stub: FunctionType) -> Any:
    import numba

    if isinstance(obj, Array):
        return numba.types.Array(numba.from_dtype(obj.dtype), operand(cx, obj).rank, "A")
    if (kind := number_type(obj)) is None:
        raise _unreadable(stub)
    return numba.from_dtype(kind[0])


def _unreadable(stub: FunctionType) -> UnsupportedError:
    return UnsupportedError(
        f"the body that Numba has for {stub.__name__} cannot be found for these arguments",
        "Write its body in the function itself, and decorate that with @njit.",
    )


def converted(cx: Context, obj: Any, numba_type: Any) -> Any:
    """Converts a number to a scalar type of Numba's, which computes with integers in 64 bits."""
    kind = number_type(obj)
    if kind is None or type(numba_type).__name__ not in ("Boolean", "Integer", "Float"):
        return obj
    dtype = np.dtype(str(numba_type))
    if (kind[0] == dtype and dtype.itemsize == 8) or not is_supported(dtype):
        return obj
    source = INT if kind[0].kind == "f" and dtype.kind in "iu" else None
    value = convert(operand(cx, obj, source), dtype=dtype)
    if dtype.kind in "iu" and dtype.itemsize < 8:
        return number(convert(value, dtype=INT), weak=False)
    return number(value, weak=dtype in (BOOL, INT, FLOAT))
