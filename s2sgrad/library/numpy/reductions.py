"""Reductions over axes."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import constant, extremum, run_when_compiling, stretched, summed
from s2sgrad.library.numpy.dimensions import array_and_axis, axes_of, key_with
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements
from s2sgrad.primitives import reductions


@run_when_compiling
def _ascending(axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(sorted(axes_of(axis, rank)))


def as_rows(a: Any, axis: Any) -> Any:
    """`a`, with the axes that are to be reduced merged into its first."""
    axes = _ascending(axis, a.ndim)
    moved = np.moveaxis(a, axes, tuple(range(len(axes))))
    if len(axes) == 1:
        return moved
    return moved.reshape((reduced_count(a, axis), *moved.shape[len(axes) :]))


def with_axes_kept(result: Any, axis: Any, rank: int, keepdims: bool) -> Any:
    """The result of a reduction, with the axes that it lost among its last `rank` put back."""
    if not (constant(keepdims) and rank):
        return result
    return np.asarray(result)[(..., *key_with(None, axes_of(axis, rank), rank))]


@run_when_compiling
def total_dtype(of: Any, requested: Any) -> Any:
    """Sums and products widen small integers, unless a dtype is requested."""
    return np.zeros(0, of).sum(dtype=requested).dtype


def widened(a: Any, dtype: Any) -> Any:
    """`a` in `dtype`, and then integers in 64 bits: a total wraps alike in any width."""
    return np.asarray(np.asarray(a, dtype), dtype if dtype.kind in "fc" else np.int64)


def masked(a: Any, where: Any, filling: Any) -> Any:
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
    for each in axes_of(axis, np.ndim(a)):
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
    total = summed(masked(a, where, 0), axis, dtype, keepdims)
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
    a = np.asarray(masked(a, where, 1))
    dtype = total_dtype(a.dtype, dtype)
    product = widened(np.ravel(a) if axis is None else a, dtype)
    for each in _ascending(axis, product.ndim)[::-1]:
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
    found = extremum(masked(a, where, initial), axis, keepdims, largest)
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
    values, searched = array_and_axis(a, axis)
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


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    total = np.sum(floating(a) if dtype is None else a, axis, dtype, keepdims=keepdims, where=where)
    return np.asarray(total / reduced_count(a, axis, keepdims, where), total.dtype)[()]
