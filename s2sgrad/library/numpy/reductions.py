"""Reductions over axes."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from s2sgrad.library.markers import extremum, run_when_compiling, stretched, summed
from s2sgrad.library.registry import implements
from s2sgrad.primitives import reductions


@run_when_compiling
def reduced_axes(axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(range(rank) if axis is None else sorted(normalize_axis_tuple(axis, rank)))


@run_when_compiling
def one_axis(axis: int, rank: int) -> int:
    return normalize_axis_index(axis, rank)


def along(a: Any, axis: Any) -> tuple[Any, int]:
    """An array and one of its axes, where None or a number stands for the flattened array."""
    a = np.ravel(a) if axis is None or np.ndim(a) == 0 else np.asarray(a)
    return a, one_axis(0 if axis is None else axis, a.ndim)


@run_when_compiling
def _restoring_key(axis: Any, rank: int) -> tuple[Any, ...]:
    return (..., *(None if k in reduced_axes(axis, rank) else slice(None) for k in range(rank)))


def with_axes_kept(result: Any, axis: Any, rank: int, keepdims: bool) -> Any:
    """The result of a reduction, with the axes that it lost among its last `rank` put back."""
    return np.asarray(result)[_restoring_key(axis, rank)] if keepdims and rank else result


@run_when_compiling
def total_dtype(of: Any, requested: Any) -> Any:
    """Sums and products widen small integers, unless a dtype is requested."""
    return np.zeros(0, of).sum(dtype=requested).dtype


def widened(a: Any, dtype: Any) -> Any:
    """`a` in `dtype`, and then integers in 64 bits: a total wraps alike in any width."""
    return np.asarray(np.asarray(a, dtype), dtype if dtype.kind in "fc" else np.int64)


def _masked(a: Any, where: Any, filling: Any) -> Any:
    if where is True:
        return a
    a = np.asarray(a)
    if np.asarray(where).dtype != bool and isinstance(where, np.ndarray):
        raise TypeError("`where` must be an array of booleans")
    return np.where(stretched(where, a.shape), a, np.asarray(filling, a.dtype))


def reduced_count(a: Any, axis: Any, keepdims: bool = False, where: Any = True) -> Any:
    """How many elements go into each result."""
    if where is not True:
        return count_nonzero(stretched(where, np.shape(a)), axis, keepdims=keepdims)
    count = 1
    for each in reduced_axes(axis, np.ndim(a)):
        count *= np.shape(a)[each]
    return count


@implements(np.sum)
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    total = summed(_masked(a, where, 0), axis, dtype, keepdims)
    return total if initial is None else total + np.asarray(initial, total.dtype)


@implements(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = np.asarray(_masked(a, where, 1))
    dtype = total_dtype(a.dtype, dtype)
    product = widened(np.ravel(a) if axis is None else a, dtype)
    for each in reduced_axes(axis, product.ndim)[::-1]:
        product = reductions.product(product, axes=(each,))
    product = with_axes_kept(np.array(product, dtype)[()], axis, a.ndim, keepdims)
    return product if initial is None else product * np.asarray(initial, dtype)


def _extreme(a: Any, axis: Any, keepdims: bool, initial: Any, where: Any, largest: bool) -> Any:
    if initial is None:
        if where is not True:
            raise ValueError("a maximum or minimum with `where` needs `initial`")
        return extremum(a, axis, keepdims, largest)
    a = np.asarray(a)
    initial = np.asarray(initial, a.dtype)
    if reduced_count(a, axis) == 0:
        return summed(a, axis, a.dtype, keepdims) + initial
    found = extremum(_masked(a, where, initial), axis, keepdims, largest)
    return np.maximum(found, initial) if largest else np.minimum(found, initial)


@implements(np.max, np.amax)
def max_(
    a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return _extreme(a, axis, keepdims, initial, where, True)


@implements(np.min, np.amin)
def min_(
    a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return _extreme(a, axis, keepdims, initial, where, False)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def _winner(primitive: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    values, searched = along(a, axis)
    if values.shape[searched] == 0:
        raise ValueError("an empty sequence has no largest or smallest element")
    return with_axes_kept(primitive(values, axis=searched), axis, np.ndim(a), keepdims)


@implements(np.argmax)
def argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _winner(reductions.argmax, a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _winner(reductions.argmin, a, axis, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.asarray(a, bool), axis, keepdims=keepdims)


@implements(np.any)
def any_of(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return np.sum(np.asarray(a, bool), axis, keepdims=keepdims, where=where) > 0


@implements(np.all)
def all_of(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return np.sum(~np.asarray(a, bool), axis, keepdims=keepdims, where=where) == 0


def floating(a: Any) -> Any:
    """`a` as an array, in float64 if it holds integers or booleans."""
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else np.asarray(a, float)


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    total = np.sum(floating(a) if dtype is None else a, axis, dtype, keepdims=keepdims, where=where)
    return np.asarray(total / reduced_count(a, axis, keepdims, where), total.dtype)[()]
