"""Running sums and products along an axis."""

from typing import Any

import numpy as np

from s2sgrad.backends.cpu_support.basics import kernel, scale

__all__ = ["linear_recurrence", "products_before", "running_sum"]


@kernel()
def lanes(array: Any, axis: int) -> Any:
    """A view with three axes: those before `axis`, that one, and those after it."""
    outer = inner = 1
    for k in range(array.ndim):
        outer *= array.shape[k] if k < axis else 1
        inner *= array.shape[k] if k > axis else 1
    return array.reshape((outer, array.shape[axis], inner))


@kernel()
def running_sum(array: Any, axis: int, reverse: bool) -> Any:
    result = np.empty(array.shape, array.dtype)
    x, y = lanes(array, axis), lanes(result, axis)
    outer, length, inner = x.shape
    for i in range(outer):
        for k in range(inner):
            total = array.dtype.type(-0.0)
            for step in range(length):
                j = length - 1 - step if reverse else step
                total += x[i, j, k]
                y[i, j, k] = total
    return result


@kernel()
def products_before(array: Any, axis: int, reverse: bool) -> Any:
    result = np.empty(array.shape, array.dtype)
    x, y = lanes(array, axis), lanes(result, axis)
    outer, length, inner = x.shape
    for i in range(outer):
        for k in range(inner):
            product = array.dtype.type(1)
            for step in range(length):
                j = length - 1 - step if reverse else step
                y[i, j, k] = product
                product *= x[i, j, k]
    return result


@kernel()
def linear_recurrence(factors: Any, terms: Any, axis: int, reverse: bool) -> Any:
    result = np.empty(terms.shape, terms.dtype)
    a, b, y = lanes(factors, axis), lanes(terms, axis), lanes(result, axis)
    outer, length, inner = y.shape
    for i in range(outer):
        for k in range(inner):
            state = terms.dtype.type(0)
            for step in range(length):
                j = length - 1 - step if reverse else step
                y[i, j, k] = state
                state = scale(a[i, j, k], state) + b[i, j, k]
    return result
