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
from s2sgrad.backends.llvm.utilities import instruction
from s2sgrad.backends.support import integers

__all__ = [
    "add_in_any_order",
    "all_finite",
    "all_finite_in_parallel",
    "difference_fits",
    "grow",
    "kernel",
    "maximum_in_any_order",
    "minimum_in_any_order",
    "overwrite",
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
    """How many threads to use, up to `most`, for work that is worth `shares` of them."""
    return max(int(min(shares, float(most))), 1)


def _zero_where(builder: Any, result: Any, *cases: tuple[Any, float]) -> Any:
    """`result`, or zero if any of the operands equals the number beside it.

    That matters only for a NaN. Behind a branch, the tests do not hold up what needs the result.
    """
    slot, start = cgutils.alloca_once_value(builder, result), builder.block
    with builder.if_then(builder.fcmp_unordered("uno", result, result)):
        for operand, number in cases:
            is_case = builder.fcmp_ordered("==", operand, result.type(number))
            result = builder.select(is_case, result.type(0.0), result)
        builder.store(result, slot)
    start.terminator.set_weights([1, 2**20])
    return builder.load(slot)


@instruction()
def scale(context: Any, builder: Any, x: Any, y: Any) -> Any:
    return _zero_where(builder, builder.fmul(x, y), (x, 0.0), (y, 0.0))


@instruction()
def unscale(context: Any, builder: Any, x: Any, y: Any) -> Any:
    return _zero_where(builder, builder.fdiv(x, y), (x, 0.0), (y, math.inf), (y, -math.inf))


_on_integers = instruction(types.int64(types.int64, types.int64))
wrapping_add = _on_integers(lambda _, builder, x, y: builder.add(x, y))
wrapping_subtract = _on_integers(lambda _, builder, x, y: builder.sub(x, y))
wrapping_multiply = _on_integers(lambda _, builder, x, y: builder.mul(x, y))


def _overflow_test(name: str) -> Any:
    @instruction(types.boolean(types.int64, types.int64))
    def fits(context: Any, builder: Any, x: Any, y: Any) -> Any:
        return builder.not_(builder.extract_value(getattr(builder, name)(x, y), 1))

    return fits


sum_fits = _overflow_test("sadd_with_overflow")
difference_fits = _overflow_test("ssub_with_overflow")
product_fits = _overflow_test("smul_with_overflow")

# The processor's overflow flag replaces the device's `product_fits`.
_CASTS = {"int64": np.int64, "uint64": np.uint64}
power_fits = kernel()(integers.power_fits.bound(_CASTS.__getitem__, lambda _: product_fits))
wrapping_power = kernel()(integers.wrapping_power.bound(_CASTS.__getitem__, lambda _: product_fits))


@kernel()
def grow(tape: Any, capacity: int) -> Any:
    larger = np.empty((capacity, *tape.shape[1:]), tape.dtype)
    _copy_memory(larger, tape)
    return larger


@kernel()
def overwrite(array: Any, value: Any) -> None:
    _copy_memory(array, value)


@intrinsic
def _copy_memory(context: Any, target: Any, source: Any) -> Any:
    """`memcpy`, since Numba's slice assignment takes longer to compile than most kernels."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        new, old = (context.make_array(source)(context, builder, each) for each in operands)
        cgutils.raw_memcpy(builder, new.data, old.data, old.nitems, old.itemsize)
        return context.get_dummy_value()

    return types.void(source, source), generate
