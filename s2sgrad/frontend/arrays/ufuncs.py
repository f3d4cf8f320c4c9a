"""Translates operators and ufuncs on real numbers and arrays, with their types and errors."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.arrays.operands import (
    TOO_BIG,
    broadcast_together,
    common_dtype,
    operand,
    require_of_shapes,
    type_of,
)
from s2sgrad.frontend.arrays.windows import lay_out
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import number_type
from s2sgrad.ir.nodes import BOOL, FALSE, FLOAT, INT, PRIMITIVES, TRUE, DType, Value, const, known
from s2sgrad.ir.primitive import Primitive
from s2sgrad.library.numpy.products import stacked_product
from s2sgrad.primitives import arithmetic, checks, functions, logic
from s2sgrad.primitives.arithmetic import convert, stop_gradient
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.products import matmul
from s2sgrad.primitives.reductions import total
from s2sgrad.signature.specs import is_supported

Operator = Callable[..., Any]

SINGLE = np.dtype(np.float32)

UFUNCS: dict[Operator, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.abs: np.absolute,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}

_ON_BOOLEANS: dict[np.ufunc, Primitive] = {
    **dict.fromkeys((np.add, np.maximum, np.bitwise_or), logic.logical_or),
    **dict.fromkeys((np.multiply, np.minimum, np.bitwise_and), logic.logical_and),
    np.bitwise_xor: logic.not_equal,
    np.invert: logic.logical_not,
}
# On integers: the test that the result fits 64 bits, and the form that wraps around.
_OVERFLOWING: dict[np.ufunc, tuple[Primitive, Primitive]] = {
    np.add: (checks.sum_fits, arithmetic.wrapping_add),
    np.subtract: (checks.difference_fits, arithmetic.wrapping_subtract),
    np.multiply: (checks.product_fits, arithmetic.wrapping_multiply),
}
# For the functions that can overflow: where an infinite result is a pole instead.
_MAY_BE_POLE: dict[Operator, Callable[[Value], Value]] = {
    **dict.fromkeys((math.exp, math.exp2, math.expm1, math.cosh, math.sinh), lambda x: FALSE),
    **dict.fromkeys((operator.pow, math.pow), lambda x: logic.equal(x, 0)),
    **dict.fromkeys((math.gamma, math.lgamma), lambda x: x <= 0),
}
_SHIFTS: dict[np.ufunc, Any] = {np.left_shift: logic.left_shift, np.right_shift: logic.right_shift}
_BITWISE = {np.bitwise_and, np.bitwise_or, np.bitwise_xor}
_LOGICAL = {np.logical_and, np.logical_or, np.logical_xor, np.logical_not}
_FLOORED = {np.floor_divide, np.remainder}
_IDENTITY_ON_INTEGERS = {np.floor, np.ceil, np.trunc}
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


def has_primitive(ufunc: Any) -> bool:
    """A ufunc of the user's may have the name of one of NumPy's or SciPy's, and is not that one."""
    if not (
        isinstance(ufunc, np.ufunc) and isinstance(PRIMITIVES.get(ufunc.__name__), Elementwise)
    ):
        return False
    return any(
        getattr(x, ufunc.__name__, None) is ufunc for x in (np, sys.modules.get("scipy.special"))
    )


def on_numbers(cx: Context, function: Operator, objs: Sequence[Any]) -> Any:
    """An operator on real numbers and arrays."""
    if function is operator.matmul:
        return lay_out(matrix_product(cx, *objs), objs)
    if cx.is_in_kernel:
        objs = _widened(cx, function, objs)
    kinds = [number_type(each) for each in objs]
    if not all(kind is not None and kind[1] for kind in kinds):
        return lay_out(apply_ufunc(cx, UFUNCS[function], objs), objs)
    # Python's own integers are exact, so a constant may be as large as it likes.
    if all(type(each) in (int, bool) for each in objs) and function is not operator.truediv:
        return cx.on_constants(function, *objs)
    ufunc, dtypes = UFUNCS[function], {kind[0] for kind in kinds if kind}
    is_inverse = ufunc is np.power and type(objs[1]) is int and objs[1] < 0
    if FLOAT in dtypes or ufunc is np.divide or is_inverse:
        if ufunc in (*_BITWISE, *_SHIFTS, np.invert):
            cx.fail(TypeError, f"{ufunc.__name__} takes integers, not floats")
        values = [operand(cx, each, FLOAT) for each in objs]
        if ufunc in (np.divide, *_FLOORED) and cx.handlers.catching(ZeroDivisionError):
            cx.require(logic.not_equal(values[1], 0), ZeroDivisionError, "float division by zero")
        if ufunc is not np.power:
            return cx.wrap(_apply(ufunc, values), weak=True)
        if not (cx.counts.jitted_depth or (cx.frames and cx.frame.is_library)):
            _refuse_complex_power(cx, *values)
        return cx.wrap(as_in_python(cx, function, _apply(ufunc, values), values), weak=True)
    if dtypes == {BOOL} and ufunc in _BITWISE:
        return cx.wrap(_apply(ufunc, [operand(cx, each, BOOL) for each in objs]), weak=True)
    return cx.wrap(_exact(cx, ufunc, *(operand(cx, each, INT) for each in objs)), weak=True)


def _refuse_complex_power(cx: Context, base: Value, exponent: Value) -> None:
    is_whole = logic.equal(exponent, functions.floor(exponent)) | functions.isnan(exponent)
    if is_whole is not TRUE and exponent.made_by(convert) is None:
        cx.require_supported(
            ~(base < 0) | is_whole | functions.isinf(base),
            "a negative Python float to a fractional power is a complex number",
            "Write complex(x) ** y, or np.power(x, y) for NaN.",
        )


def _widened(cx: Context, function: Operator, objs: Sequence[Any]) -> Sequence[Any]:
    """Promotes float32 to float64 beside a Python number, as Numba does in a CUDA kernel."""
    kinds = [kind for kind in map(number_type, objs) if kind]
    if len(kinds) != 2 or (function is operator.pow and kinds[1][0].kind != "f"):
        return objs
    if {(SINGLE, False)} < set(kinds) and any(weak and dtype != BOOL for dtype, weak in kinds):
        return [cx.wrap(operand(cx, each, FLOAT)) for each in objs]
    return objs


def as_in_python(cx: Context, function: Operator, result: Value, operands: list[Value]) -> Value:
    """Where Python raises, compiled code gives inf or NaN, unless a `try` expects the error.

    `function` is `operator.pow` or one of `math`'s.
    """
    if not cx.handlers.try_blocks:
        return result
    are_finite = functools.reduce(operator.and_, map(functions.isfinite, operands))
    has_nan = functools.reduce(operator.or_, map(functions.isnan, operands))
    is_new_inf = functions.isinf(result) & are_finite
    is_new_nan = functions.isnan(result) & ~has_nan
    is_pole = is_new_inf & _MAY_BE_POLE.get(function, lambda x: TRUE)(operands[0])
    errors = [
        (is_pole, ZeroDivisionError, "zero to a negative power")
        if function is operator.pow
        else (is_new_nan | is_pole, ValueError, "math domain error"),
        (is_new_inf & ~is_pole, OverflowError, "math range error"),
    ]
    for happens, kind, message in errors:
        if cx.handlers.catching(kind):
            cx.require(~happens, kind, message)
    return result


def _exact(cx: Context, ufunc: np.ufunc, *values: Value) -> Value:
    """An operation on Python integers, which is refused if 64 bits do not hold its result."""
    x, y = values[0], values[-1]
    fits = None
    if ufunc in _OVERFLOWING:
        fits = _OVERFLOWING[ufunc][0](x, y)
    elif ufunc in (np.negative, np.absolute):
        fits = checks.difference_fits(0, x)
    elif ufunc in _FLOORED:
        cx.require(logic.not_equal(y, 0), ZeroDivisionError, "integer division or modulo by zero")
        if ufunc is np.floor_divide:
            fits = logic.not_equal(y, -1) | checks.difference_fits(0, x)
    elif ufunc is np.power and known(x) in (1, -1):
        return logic.select(logic.equal(logic.bitwise_and(y, 1), 0), 1, x)
    elif ufunc is np.power:
        cx.require_supported(
            y >= 0,
            "an integer to a negative power is a float, and to other powers an integer",
            "Make the base a float: 2.0 ** -k.",
        )
        fits = checks.power_fits(x, y)
    elif ufunc in _SHIFTS:
        cx.require(y >= 0, ValueError, "negative shift count")
        if ufunc is np.left_shift:
            fits = logic.equal(_apply(np.right_shift, [_apply(ufunc, values), y]), x)
    if fits is not None:
        cx.require_supported(fits, *TOO_BIG)
    return _apply(ufunc, values)


def _apply(ufunc: np.ufunc, values: Sequence[Value]) -> Value:
    dtype = values[0].dtype
    if ufunc in _SHIFTS:
        return logic.shifted(_SHIFTS[ufunc], *values)
    is_whole = dtype.kind != "f" and ufunc in _IDENTITY_ON_INTEGERS
    if ufunc is np.positive or is_whole or (dtype == BOOL and ufunc is np.absolute):
        return values[0]
    is_logical = dtype == BOOL and ufunc in _ON_BOOLEANS
    return (_ON_BOOLEANS[ufunc] if is_logical else PRIMITIVES[ufunc.__name__])(*values)


def apply_ufunc(cx: Context, ufunc: np.ufunc, objs: Sequence[Any]) -> Any:
    dtype = _loop_dtype(cx, ufunc, objs)
    values = broadcast_together(cx, [operand(cx, each, dtype) for each in objs])
    if dtype.kind not in "iu":
        return cx.wrap(_apply(ufunc, values))
    result = _wrapping(cx, ufunc, *values)
    if ufunc in _IDENTITY_ON_INTEGERS and cx.settings.moves_integers:
        result = stop_gradient(result)
    if cx.counts.jitted_depth and result.dtype == dtype and dtype.itemsize < 8 and not result.rank:
        wide = _wrapping(cx, ufunc, *(convert(each, dtype=INT) for each in values))
        cx.require_supported(
            logic.equal(convert(result, dtype=INT), wide),
            f"this overflows {dtype} in Python, but not in Numba, which computes in 64 bits",
            "Convert an operand with int() or np.int64(), so that both agree.",
        )
    return cx.wrap(result)


def apply_primitive(
    cx: Context, primitive: Primitive, objs: Sequence[Any], attributes: dict[str, Any]
) -> Any:
    """Emits a primitive that the library calls. An elementwise one promotes and broadcasts."""
    if isinstance(primitive, Elementwise):
        dtype = common_dtype(cx, objs)
        values = broadcast_together(cx, [operand(cx, each, dtype) for each in objs])
    else:
        values = [operand(cx, each) for each in objs]
    return cx.wrap(cx.b.emit(primitive, *values, **attributes))


def _loop_dtype(cx: Context, ufunc: np.ufunc, objs: Sequence[Any]) -> DType:
    """The dtype that NumPy converts the operands to."""
    kinds = [type_of(cx, each) for each in objs]
    if ufunc in _LOGICAL:
        return BOOL
    if ufunc in _COMPARISONS and all(np.can_cast(dtype, INT) for dtype, _ in kinds):
        return INT
    if ufunc in (np.isnan, np.isinf, np.isfinite) and kinds[0][0].kind != "f":
        return FLOAT
    python_types = {INT: int, FLOAT: float}
    given = [python_types.get(dtype, dtype) if weak else dtype for dtype, weak in kinds]
    try:
        *dtypes, _ = ufunc.resolve_dtypes((*given, None))
    except TypeError as error:
        cx.fail(TypeError, str(error))
    if len(set(dtypes)) > 1 or not is_supported(dtypes[0]):
        raise UnsupportedError(
            f"np.{ufunc.__name__} would compute in {' and '.join(map(str, set(dtypes)))} here",
            "Convert its operands to float64, float32 or int64 first.",
        )
    return dtypes[0]


def _wrapping(cx: Context, ufunc: np.ufunc, *values: Value) -> Value:
    """An operation on NumPy's integers, which wrap around and divide by zero quietly."""
    x, y = values[0], values[-1]
    if ufunc in _OVERFLOWING:
        fits, wrapping = _OVERFLOWING[ufunc]
        is_exact = x.dtype == INT and not (x.rank or y.rank) and known(fits(x, y))
        return _apply(ufunc, values) if is_exact else wrapping(x, y)
    if ufunc is np.negative:
        return _wrapping(cx, np.subtract, const(0, x.dtype), x)
    if ufunc is np.absolute:
        return logic.select(x < 0, _wrapping(cx, np.negative, x), x)
    # Numba's own `sign` is wrong for unsigned integers, and its `fmod` for negative ones.
    if ufunc is np.sign:
        return convert(x > 0, dtype=x.dtype) - convert(x < 0, dtype=x.dtype)
    if ufunc is np.fmod:
        rest = _wrapping(cx, np.remainder, x, y)
        overshoots = logic.not_equal(rest, 0) & logic.not_equal(x < 0, y < 0)
        return logic.select(overshoots, _wrapping(cx, np.subtract, rest, y), rest)
    if ufunc in _FLOORED:
        is_zero = logic.equal(y, 0)
        return logic.select(is_zero, 0, _apply(ufunc, [x, logic.select(is_zero, 1, y)]))
    if ufunc is np.power:
        negatives = total(convert(y < 0, dtype=INT))
        message = "Integers to negative integer powers are not allowed."
        cx.require(logic.equal(negatives, 0) if y.rank else y >= 0, ValueError, message)
    return _apply(ufunc, values)


def matrix_product(cx: Context, *objs: Any) -> Any:
    dtype = common_dtype(cx, objs)
    left, right = (operand(cx, each, dtype) for each in objs)
    if not (left.rank and right.rank):
        cx.fail(ValueError, "matmul: an operand has no dimensions; use * to multiply by a number")
    if dtype == BOOL:
        counts = matrix_product(cx, *(cx.wrap(operand(cx, each, INT)) for each in objs))
        return cx.wrap(operand(cx, counts, BOOL))
    is_aligned = logic.equal(left.shape[-1], right.shape[max(right.rank - 2, 0)])
    message = "matmul: shapes {} and {} are not aligned"
    require_of_shapes(cx, is_aligned, ValueError, message, left.shape, right.shape)
    if max(left.rank, right.rank) > 2:
        return cx.call(stacked_product, cx.wrap(left), cx.wrap(right))
    return cx.wrap(matmul(left, right))
