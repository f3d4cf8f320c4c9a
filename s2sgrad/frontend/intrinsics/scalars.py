"""Intrinsics for the builtins and `math` functions on numbers."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.core.markers import stop_gradient
from s2sgrad.frontend.arrays.operands import integer, operand, scalar, truncated, truth, type_of
from s2sgrad.frontend.arrays.ufuncs import SINGLE, as_in_python
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import INTRINSICS, intrinsic
from s2sgrad.frontend.merging.phis import widened
from s2sgrad.frontend.objects.instances import special
from s2sgrad.frontend.objects.operators import apply_operator
from s2sgrad.frontend.python_calls.emitting import call_in_place
from s2sgrad.frontend.values.classify import (
    may_be_boolean,
    may_be_int,
    number_type,
    type_codes,
    type_for_any,
)
from s2sgrad.frontend.values.symbolic import UNBOUND, Array, Number, number
from s2sgrad.ir.nodes import FLOAT, INT, PRIMITIVES, DType, Value
from s2sgrad.library import builtins as library
from s2sgrad.primitives import functions, logic
from s2sgrad.primitives.elementwise import Elementwise

_SAME_NAME = """cbrt copysign cos cosh erf erfc exp exp2 expm1 fmod gamma isfinite isinf isnan log10
log1p log2 nextafter sin sinh sqrt tan tanh"""
_OTHER_NAME = {
    "acos": "arccos",
    "acosh": "arccosh",
    "asin": "arcsin",
    "asinh": "arcsinh",
    "atan": "arctan",
    "atan2": "arctan2",
    "atanh": "arctanh",
    "fabs": "absolute",
    "lgamma": "gammaln",
    "pow": "power",
}
_BINARY = {math.atan2, math.copysign, math.fmod, math.nextafter, math.pow}


def _math_function(function: Any, cx: Context, *objs: Any) -> Any:
    name = function.__name__
    if len(objs) != (2 if function in _BINARY else 1):
        cx.fail(TypeError, f"math.{name} got {len(objs)} arguments")
    # Numba has a float32 version of each.
    is_single = cx.is_in_kernel and all(number_type(each) == (SINGLE, False) for each in objs)
    values = [scalar(cx, each, SINGLE if is_single else FLOAT) for each in objs]
    result = PRIMITIVES[_OTHER_NAME.get(name, name)](*values)
    if function is math.lgamma and cx.settings.target == "numpy":
        # SciPy's gammaln overflows at subnormal numbers, and is -inf at -inf.
        size = functions.absolute(values[0])
        result = logic.select(size < 1e-300, -functions.log(size), result)
        result = logic.select(functions.isinf(size), size, result)
    if not result.is_float:
        return number(result, weak=True)
    return number(as_in_python(cx, function, result, values), weak=not is_single)


def _to_integer(rounding: Elementwise | None, cx: Context, x: Any = 0, /) -> Any:
    if isinstance(x, str) and rounding is None:
        return cx.on_constants(int, x)
    value = scalar(cx, x)
    if not value.is_float:
        whole = number(scalar(cx, x, INT), weak=True)
        return whole if cx.frames and cx.frame.is_library else cx.call(stop_gradient, whole)
    return number(truncated(cx, value if rounding is None else rounding(value)), weak=True)


def _to_dtype(dtype: DType, cx: Context, x: Any = 0, /) -> Any:
    if isinstance(x, str):
        return cx.on_constants(dtype.type, x)
    is_same = isinstance(x, Array) and x.dtype == dtype
    return x if is_same else cx.wrap(operand(cx, x, dtype))


for _name in [*_SAME_NAME.split(), *_OTHER_NAME]:
    INTRINSICS[getattr(math, _name)] = partial(_math_function, getattr(math, _name))
for _function, _rounding in [
    (int, None),
    (math.trunc, None),
    (math.floor, functions.floor),
    (math.ceil, functions.ceil),
]:
    INTRINSICS[_function] = partial(_to_integer, _rounding)
for _code in "?bhilqBHILQfd":
    INTRINSICS[np.dtype(_code).type] = partial(_to_dtype, np.dtype(_code))


@intrinsic(math.log)
def log(cx: Context, x: Any, base: Any = None, /) -> Any:
    value = _math_function(math.log, cx, x)
    if base is None:
        return value
    return apply_operator(cx, operator.truediv, value, _math_function(math.log, cx, base))


@intrinsic(math.hypot)
def hypot(cx: Context, *coordinates: Any) -> Any:
    if len(coordinates) != 2:
        return cx.call(math.dist, coordinates, (0.0,) * len(coordinates))
    return number(functions.hypot(*(scalar(cx, each, FLOAT) for each in coordinates)), weak=True)


@intrinsic(operator.index)
def to_index(cx: Context, a: Any, /) -> Any:
    return number(integer(cx, a, "this argument"), weak=True)


@intrinsic(float)
def to_float(cx: Context, x: Any = 0.0, /) -> Any:
    if isinstance(x, str):
        return cx.on_constants(float, x)
    method = special(cx, x, "__float__")
    return number(scalar(cx, x, FLOAT), weak=True) if method is None else cx.call(method)


@intrinsic(bool)
def to_bool(cx: Context, x: Any = False, /) -> Any:
    return number(truth(cx, x), weak=True)


@intrinsic(round)
def round_(cx: Context, number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _to_integer(functions.rint, cx, number)
    dtype, weak = type_of(cx, number)
    if weak:
        # Python rounds in decimal, exactly.
        result = call_in_place(cx, round, [cx.call(stop_gradient, number), ndigits], {}, dtype)
        return cx.wrap(result.value, weak=True)
    return cx.call(np.round, number, ndigits)


@intrinsic(abs)
def absolute(cx: Context, x: Any, /) -> Any:
    return apply_operator(cx, operator.abs, x)


@intrinsic(pow)
def power(cx: Context, base: Any, exp: Any) -> Any:
    return apply_operator(cx, operator.pow, base, exp)


def _extreme(
    largest: bool, cx: Context, first: Any, /, *rest: Any, key: Any = None, default: Any = UNBOUND
) -> Any:
    """Translates `max` or `min`. The first of equal candidates wins, and gets the derivative."""
    beats = operator.gt if largest else operator.lt
    if not rest or key is not None or not all(map(number_type, (first, *rest))):
        items = (first, *rest) if rest else first
        defaults = () if default is UNBOUND else (default,)
        return cx.call(library.extreme_of, max if largest else min, beats, items, key, defaults)
    for other in rest:
        wins = truth(cx, apply_operator(cx, beats, other, first))
        dtype, weak = type_for_any([cx.definite(first), cx.definite(other)])
        a, b = (_widened(cx, each, dtype) for each in (first, other))
        on_indices = logic.maximum if largest else logic.minimum
        chosen = on_indices(a, b) if dtype == INT else logic.select(wins, b, a)
        pair = other, first
        first = number(chosen, weak, may_be_int=any(map(may_be_int, pair)))
        if isinstance(first, Number) and (codes := type_codes(list(pair))) is not None:
            first.type_code = logic.select(wins, *codes)
            first.may_be_boolean = any(map(may_be_boolean, pair))
    return first


def _widened(cx: Context, obj: Any, dtype: DType) -> Value:
    is_computed = isinstance(obj, Number)
    return widened(cx.b, obj.value, dtype) if is_computed else scalar(cx, obj, dtype)


INTRINSICS[max], INTRINSICS[min] = partial(_extreme, True), partial(_extreme, False)
