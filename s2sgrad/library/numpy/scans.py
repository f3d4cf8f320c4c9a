"""Cumulative sums and products."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import constant
from s2sgrad.library.numpy.dimensions import along, array_and_axis, with_sizes
from s2sgrad.library.numpy.reductions import total_dtype, widened
from s2sgrad.library.registry import implements
from s2sgrad.primitives.scans import products_before, running_sum


@implements(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    a, axis = array_and_axis(a, axis)
    dtype = total_dtype(a.dtype, dtype)
    return np.asarray(running_sum(widened(a, dtype), axis=axis, reverse=False), dtype)


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    a, axis = array_and_axis(a, axis)
    dtype = total_dtype(a.dtype, dtype)
    factors = widened(a, dtype)
    return np.asarray(products_before(factors, axis=axis, reverse=False) * factors, dtype)


def _cumulative(scan: Any, x: Any, axis: Any, dtype: Any, first: Any) -> Any:
    if axis is None and np.ndim(x) > 1:
        raise ValueError("an array with more than one axis needs `axis`")
    x, axis = array_and_axis(x, axis)
    scanned = scan(x, axis, dtype)
    if first is None:
        return scanned
    longer = np.full(with_sizes(x.shape, axis, x.shape[axis] + 1), first, scanned.dtype)
    longer[along(axis, slice(1, None))] = scanned
    return longer


@implements(np.cumulative_sum)
def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _cumulative(np.cumsum, x, axis, dtype, 0 if constant(include_initial) else None)


@implements(np.cumulative_prod)
def cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return _cumulative(np.cumprod, x, axis, dtype, 1 if constant(include_initial) else None)
