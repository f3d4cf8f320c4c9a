"""Reductions and scans that leave out NaN. What is left out has a derivative of zero."""

from typing import Any

import numpy as np

from s2sgrad.library.numpy.statistics import degrees_of_freedom, deviation_from
from s2sgrad.library.registry import implements


def nan_filled(a: Any, filling: Any) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), filling, a) if a.dtype.kind in "fc" else a


def _present(a: Any, where: Any) -> Any:
    return ~np.isnan(a) & where


@implements(np.nansum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return np.sum(nan_filled(a, 0), axis, dtype, **options)


@implements(np.nanprod)
def nanprod(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return np.prod(nan_filled(a, 1), axis, dtype, **options)


@implements(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(nan_filled(a, 0), axis, dtype)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(nan_filled(a, 1), axis, dtype)


@implements(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    return np.mean(a, axis, dtype, keepdims=keepdims, where=_present(a, where))


@implements(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    where = _present(a, where)
    freedom = degrees_of_freedom(a, axis, keepdims, where, ddof, correction)
    ddof = ddof if correction is None else correction
    variance = np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where, mean=mean)
    if np.asarray(a).dtype.kind not in "fc":
        return variance
    return np.where(freedom > 0, variance, np.nan)[()]


@implements(np.nanstd)
def nanstd(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return deviation_from(np.nanvar(a, axis, dtype, **options))


def _extreme(
    reduce: Any, loser: float, a: Any, axis: Any, keepdims: bool, initial: Any, where: Any
) -> Any:
    found = reduce(nan_filled(a, loser), axis, keepdims=keepdims, initial=initial, where=where)
    if initial is not None or found.dtype.kind != "f":
        return found
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, found)[()]


@implements(np.nanmax)
def nanmax(
    a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return _extreme(np.max, -np.inf, a, axis, keepdims, initial, where)


@implements(np.nanmin)
def nanmin(
    a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    return _extreme(np.min, np.inf, a, axis, keepdims, initial, where)


def _position(find: Any, loser: float, a: Any, axis: Any, keepdims: bool) -> Any:
    if np.any(np.all(np.isnan(a), axis)):
        raise ValueError("every element of a slice is NaN")
    return find(nan_filled(a, loser), axis, keepdims=keepdims)


@implements(np.nanargmax)
def nanargmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _position(np.argmax, -np.inf, a, axis, keepdims)


@implements(np.nanargmin)
def nanargmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _position(np.argmin, np.inf, a, axis, keepdims)
