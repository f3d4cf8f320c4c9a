"""Running sums and products along an axis."""

import numpy as np

from s2sgrad.backends.support.numpy.basics import Array, scale

__all__ = ["linear_recurrence", "products_before", "running_sum"]


def _in_order(array: Array, axis: int, reverse: bool) -> Array:
    """A view whose first axis is the one scanned, in the direction of the scan."""
    return array.swapaxes(0, axis)[:: -1 if reverse else 1]


def running_sum(array: Array, axis: int, reverse: bool) -> Array:
    result = np.empty(array.shape, array.dtype)
    np.cumsum(_in_order(array, axis, reverse), 0, array.dtype, _in_order(result, axis, reverse))
    return result


def products_before(array: Array, axis: int, reverse: bool) -> Array:
    result = np.ones(array.shape, array.dtype)
    x, y = _in_order(array, axis, reverse), _in_order(result, axis, reverse)
    np.cumprod(x[:-1], 0, array.dtype, y[1:])
    return result


def linear_recurrence(factors: Array, terms: Array, axis: int, reverse: bool) -> Array:
    result = np.zeros(terms.shape, terms.dtype)
    a, b, y = (_in_order(each, axis, reverse) for each in (factors, terms, result))
    for i in range(len(y) - 1):
        y[i + 1] = scale(a[i], y[i]) + b[i]
    return result
