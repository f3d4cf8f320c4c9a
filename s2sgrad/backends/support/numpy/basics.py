"""Guarded products, slices, growing arrays and overflow tests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "difference_fits",
    "grow",
    "power_fits",
    "product_fits",
    "scale",
    "scale_matmul",
    "shrink",
    "span",
    "stretch",
    "sum_fits",
    "unscale",
]

Array = NDArray[Any]


def scale(x: Any, y: Any) -> Any:
    """`x * y`, but zero if either is."""
    return np.where((x == 0) | (y == 0), 0, x * y)[()]


def unscale(x: Any, y: Any) -> Any:
    """`scale(x, 1 / y)`"""
    return np.where((x == 0) | np.isinf(y), 0, x / y)[()]


def scale_matmul(left: Array, right: Array) -> Any:
    """`left @ right`, with products formed by `scale`."""
    product = np.array(left @ right)
    for position in map(tuple, np.argwhere(np.isnan(product))):
        row, column = position[: left.ndim - 1], position[left.ndim - 1 :]
        product[position] = scale(left[row], right[(*row[:-1], slice(None), *column)]).sum()
    return product[()]


def span(start: int, length: int, step: int) -> slice:
    stop = start + length * step
    return slice(start, stop if stop >= 0 else None, step) if length else slice(0)


def stretch(array: Array, size: int, axis: int) -> Array:
    return np.broadcast_to(array, (*array.shape[:axis], size, *array.shape[axis + 1 :]))


def shrink(array: Array, size: int, axis: int) -> Array:
    return array.sum(axis, keepdims=True) if size == 1 else array.copy()


def grow(tape: Array, capacity: int) -> Array:
    larger = np.empty((capacity, *tape.shape[1:]), tape.dtype)
    larger[: len(tape)] = tape
    return larger


def _fits(number: int) -> bool:
    return -(2**63) <= number < 2**63


def sum_fits(x: int, y: int) -> bool:
    return _fits(int(x) + int(y))


def difference_fits(x: int, y: int) -> bool:
    return _fits(int(x) - int(y))


def product_fits(x: int, y: int) -> bool:
    return _fits(int(x) * int(y))


def power_fits(base: int, exponent: int) -> bool:
    return abs(base) <= 1 or exponent < 0 or (exponent < 64 and _fits(int(base) ** int(exponent)))
