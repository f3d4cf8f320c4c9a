"""Running sums and products along an axis."""

from typing import Any

import numpy as np

from s2sgrad.backends.support.cpu.basics import kernel, scale

__all__ = ["linear_recurrence", "pairwise_sum", "products_before", "running_sum"]


@kernel()
def around_axis(array: Any, axis: int) -> Any:
    """A view with three axes: those before `axis`, that one, and those after it."""
    outer = inner = 1
    for k in range(array.ndim):
        outer *= array.shape[k] if k < axis else 1
        inner *= array.shape[k] if k > axis else 1
    return array.reshape((outer, array.shape[axis], inner))


@kernel()
def running_sum(array: Any, axis: int, reverse: bool) -> Any:
    result = np.empty(array.shape, array.dtype)
    x, y = around_axis(array, axis), around_axis(result, axis)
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
    x, y = around_axis(array, axis), around_axis(result, axis)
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
    a, b, y = around_axis(factors, axis), around_axis(terms, axis), around_axis(result, axis)
    outer, length, inner = y.shape
    for i in range(outer):
        for k in range(inner):
            state = terms.dtype.type(0)
            for step in range(length):
                j = length - 1 - step if reverse else step
                y[i, j, k] = state
                state = scale(a[i, j, k], state) + b[i, j, k]
    return result


@kernel()
def _sum_of_run(x: Any, start: int, stop: int) -> Any:
    """Sums `x[start:stop]` as NumPy does: in eight partial sums, and then the terms left over."""
    total, rest = x.dtype.type(0), start
    if stop - start >= 8:
        rest = stop - (stop - start) % 8
        a, b, c, d = x[start], x[start + 1], x[start + 2], x[start + 3]
        e, f, g, h = x[start + 4], x[start + 5], x[start + 6], x[start + 7]
        for i in range(start + 8, rest, 8):
            a, b, c, d = a + x[i], b + x[i + 1], c + x[i + 2], d + x[i + 3]
            e, f, g, h = e + x[i + 4], f + x[i + 5], g + x[i + 6], h + x[i + 7]
        total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(rest, stop):
        total += x[i]
    return total


@kernel()
def pairwise_sum(array: Any) -> Any:
    """The sum in NumPy's order, which halves each run until it has at most 128 terms."""
    x = array.reshape(array.size)
    if len(x) <= 128:
        return _sum_of_run(x, 0, len(x))
    # A stack of the runs that are open: where each second half ends, and the sum of its first.
    stops, firsts = np.empty(64, np.int64), np.empty(64, array.dtype)
    is_half_done = np.empty(64, np.bool_)
    start, stop, top, total = 0, len(x), 0, array.dtype.type(0)
    is_open = True
    while is_open:
        while stop - start > 128:
            stops[top], is_half_done[top], half = stop, False, (stop - start) // 2
            top, stop = top + 1, start + half - half % 8
        total = _sum_of_run(x, start, stop)
        while top > 0 and is_half_done[top - 1]:
            top, total = top - 1, firsts[top - 1] + total
        is_open = top > 0
        if is_open:
            firsts[top - 1], is_half_done[top - 1] = total, True
            start, stop = stop, stops[top - 1]
    return total
