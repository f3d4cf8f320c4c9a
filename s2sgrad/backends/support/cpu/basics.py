"""The kernel decorator, scalar arithmetic and growing arrays."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from s2sgrad.backends.llvm.finite import all_finite, all_finite_in_parallel
from s2sgrad.backends.llvm.parallel import prange
from s2sgrad.backends.llvm.pipeline import kernel
from s2sgrad.backends.llvm.ranges import (
    add_in_any_order,
    maximum_in_any_order,
    minimum_in_any_order,
    unfused_add,
    vrange,
)

__all__ = [
    "add_in_any_order",
    "all_finite",
    "all_finite_in_parallel",
    "difference_fits",
    "grow",
    "kernel",
    "maximum_in_any_order",
    "minimum_in_any_order",
    "power_fits",
    "prange",
    "product_fits",
    "scale",
    "sum_fits",
    "threads_for",
    "unfused_add",
    "unscale",
    "vrange",
    "wrapping_add",
    "wrapping_multiply",
    "wrapping_power",
    "wrapping_subtract",
]


@kernel()
def threads_for(most: int, shares: float) -> int:
    """How many threads to use, for work that is worth that many."""
    return max(int(min(shares, float(most))), 1)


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
