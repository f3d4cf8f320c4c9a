"""The kernel decorator, scalar arithmetic and growing arrays."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

__all__ = [
    "add_in_any_order",
    "difference_fits",
    "grow",
    "kernel",
    "opaque",
    "polygamma",
    "power_fits",
    "product_fits",
    "scale",
    "sum_fits",
    "unscale",
    "wrapping_add",
    "wrapping_multiply",
    "wrapping_power",
    "wrapping_subtract",
]


def kernel(fastmath: bool = False) -> Any:
    """`numba.njit`. Division gives inf or NaN as NumPy's does, and multiply-adds may fuse."""
    return numba.njit(error_model="numpy", fastmath=fastmath or {"contract"}, nogil=True)


@intrinsic
def add_in_any_order(context: Any, x: Any, y: Any) -> Any:
    """`x + y`, flagged so that LLVM may split a running sum across vector lanes."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.fadd(*operands, flags=("reassoc", "contract"))

    return x(x, x), generate


@intrinsic
def opaque(context: Any, index: Any) -> Any:
    """`index`, through an empty instruction that LLVM's loop analyses cannot see into."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        prototype = ir.FunctionType(operands[0].type, [operands[0].type])
        return builder.asm(prototype, "", "=r,0", operands, side_effect=False)

    return types.int64(types.int64), generate


def _guarded(divides: bool) -> Any:
    @intrinsic
    def operation(context: Any, x: Any, y: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            x, y = operands
            vanishing = [(x, 0.0), *([(y, math.inf), (y, -math.inf)] if divides else [(y, 0.0)])]
            result = builder.fdiv(x, y) if divides else builder.fmul(x, y)
            for operand, special in vanishing:
                is_special = builder.fcmp_ordered("==", operand, x.type(special))
                result = builder.select(is_special, x.type(0.0), result)
            return result

        return x(x, x), generate

    return operation


scale, unscale = _guarded(divides=False), _guarded(divides=True)


def _wrapping(instruction: str) -> Any:
    @intrinsic
    def operation(context: Any, x: Any, y: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return getattr(builder, instruction)(*operands)

        return types.int64(types.int64, types.int64), generate

    return operation


wrapping_add, wrapping_subtract, wrapping_multiply = map(_wrapping, ("add", "sub", "mul"))


def _overflow_test(instruction: str) -> Any:
    @intrinsic
    def fits(context: Any, x: Any, y: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return builder.not_(builder.extract_value(getattr(builder, instruction)(*operands), 1))

        return types.boolean(types.int64, types.int64), generate

    return fits


sum_fits = _overflow_test("sadd_with_overflow")
difference_fits = _overflow_test("ssub_with_overflow")
product_fits = _overflow_test("smul_with_overflow")


@kernel()
def power_fits(base: int, exponent: int) -> bool:
    power = 1
    for _ in range(min(exponent, 64) if base < -1 or base > 1 else 0):
        if not product_fits(power, base):
            return False
        power *= base
    return True


@kernel()
def wrapping_power(base: int, exponent: int) -> int:
    """Numba's own integer power goes through floats for a large exponent."""
    power, square, bits = np.int64(1), np.int64(base), np.int64(exponent)
    while bits > 0:
        if bits & 1:
            power = wrapping_multiply(power, square)
        square = wrapping_multiply(square, square)
        bits >>= 1
    return int(power)


@kernel()
def grow(tape: Any, capacity: int) -> Any:
    larger = np.empty((capacity, *tape.shape[1:]), tape.dtype)
    _copy_memory(larger, tape)
    return larger


@intrinsic
def _copy_memory(context: Any, target: Any, source: Any) -> Any:
    """Numba's slice assignment would take longer to compile than most kernels."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        new, old = (context.make_array(source)(context, builder, each) for each in operands)
        cgutils.raw_memcpy(builder, new.data, old.data, old.nitems, old.itemsize)
        return context.get_dummy_value()

    return types.void(source, source), generate


_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


@kernel()
def polygamma(order: int, x: float) -> float:
    """The derivative of `lgamma` of one order more. Formulas are from DLMF 5.11 and 5.15."""
    sign, factorial = (-1.0) ** (order + 1), math.gamma(order + 1.0)
    reflected, pole = x < 0, 0.0
    if reflected:
        pole, x = math.pi ** (order + 1) * _cotangent_derivative(order, math.pi * (x % 1.0)), 1 - x
    total = 0.0
    while x < 15 + order:
        total += factorial / x ** (order + 1.0)
        x += 1
    total += factorial / order / x**order if order else -math.log(x)
    total += factorial / (2 * x ** (order + 1.0))
    for k in range(1, len(_BERNOULLI) + 1):
        weight = math.gamma(2.0 * k + order) / math.gamma(2.0 * k + 1)
        total += _BERNOULLI[k - 1] * weight / x ** (2.0 * k + order)
    return float(-total - pole if reflected else sign * total)


@kernel()
def _cotangent_derivative(order: int, angle: float) -> float:
    """Each derivative of c = cot(angle) is a polynomial in c, since c' = -(1 + c^2)."""
    coefficients = np.zeros(order + 3)
    coefficients[1] = 1.0
    for _ in range(order):
        derived = np.zeros(order + 3)
        for power in range(1, order + 2):
            derived[power - 1] -= power * coefficients[power]
            derived[power + 1] -= power * coefficients[power]
        coefficients = derived
    cotangent, value = 1 / math.tan(angle), coefficients[order + 1]
    for power in range(order, -1, -1):
        value = value * cotangent + coefficients[power]
    return float(value)
