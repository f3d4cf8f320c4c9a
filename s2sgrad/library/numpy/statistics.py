"""Weighted averages, variances and covariances."""

from typing import Any

import numpy as np

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.intrinsics import complex_from, constant, run_when_compiling, stretched
from s2sgrad.library.numpy.dimensions import axes_of
from s2sgrad.library.numpy.products import conjugated
from s2sgrad.library.numpy.reductions import masked, reduced_count
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements


@run_when_compiling
def _layout_of_weights(axis: Any, rank: int) -> tuple[tuple[int, ...], tuple[int, ...], Any]:
    """The axes as given, the transpose that sorts them, and the key that adds the other axes."""
    axes = axes_of(axis, rank)
    key = tuple(slice(None) if k in axes else None for k in range(rank))
    return axes, tuple(np.argsort(axes).tolist()), key


def _aligned(weights: Any, a: Any, axis: Any) -> Any:
    """`weights` has the shape of `a`, or else that of the axes which are averaged."""
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("weights of another shape need `axis`")
    axes, order, key = _layout_of_weights(axis, a.ndim)
    if weights.shape != tuple([a.shape[k] for k in axes]):
        raise ValueError("the weights do not have the shape of the axes to average")
    return np.transpose(weights, order)[key]


@implements(np.average)
def average(
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = floating(a)
    if weights is None:
        result, total = np.mean(a, axis, keepdims=keepdims), reduced_count(a, axis)
    else:
        weights = _aligned(np.asarray(weights), a, axis)
        total = np.sum(weights, axis, np.result_type(a, weights), keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("the weights sum to zero")
        result = np.sum(a * weights, axis, keepdims=keepdims) / total
    if not constant(returned):
        return result
    return result, stretched(np.asarray(total, result.dtype), result.shape)


def degrees_of_freedom(
    a: Any, axis: Any, keepdims: bool, where: Any, ddof: Any, correction: Any
) -> Any:
    if correction is not None and ddof != 0:
        raise ValueError("`ddof` and `correction` are one option; give only one")
    return reduced_count(a, axis, keepdims, where) - (ddof if correction is None else correction)


@implements(np.var)
def var(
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
    centre = np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
    deviations = masked(floating(a) - centre, where, 0)
    if np.iscomplexobj(deviations):
        squares = deviations.real**2 + deviations.imag**2
    else:
        squares = deviations * deviations
    total = np.sum(squares, axis, dtype, keepdims=keepdims)
    freedom = degrees_of_freedom(a, axis, keepdims, where, ddof, correction)
    # A Python number leaves a float32 total as it is.
    divisor = np.maximum(freedom, 0) if np.ndim(freedom) else max(freedom, 0)
    return np.asarray(total / divisor, total.dtype)[()]


def deviation_from(variance: Any) -> Any:
    """Its square root, with a slope of 0 at 0."""
    return np.asarray(np.where(variance == 0, 0, np.sqrt(variance)), variance.dtype)[()]


@implements(np.std)
def std(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return deviation_from(np.var(a, axis, dtype, **options))


def _variables(m: Any, y: Any, rowvar: bool, dtype: Any) -> Any:
    """A matrix with one row for each variable."""
    if np.ndim(m) > 2 or (y is not None and np.ndim(y) > 2):
        raise ValueError("the observations must be a vector or a matrix")
    rows = np.array(m, dtype, ndmin=2)
    rows = rows if rowvar or np.ndim(m) == 1 else rows.T
    if y is not None:
        more = np.array(y, dtype, ndmin=2)
        rows = np.concatenate((rows, more if rowvar or len(more) == 1 else more.T))
    return np.asarray(rows, np.result_type(rows, np.float64) if dtype is None else dtype)


def _observation_weights(weights: Any, count: int) -> Any:
    weights = np.asarray(weights, float)
    if weights.shape != (count,):
        raise RuntimeError("there must be one weight for each observation")
    if np.any(weights < 0):
        raise ValueError("weights must not be negative")
    return weights


def _covariances(rows: Any, ddof: Any, fweights: Any, aweights: Any) -> Any:
    count = rows.shape[1]
    if fweights is None and aweights is None:
        centred = rows - np.mean(rows, 1, keepdims=True)
        weighted, freedom = centred, count - ddof
    else:
        repeats = 1.0 if fweights is None else _observation_weights(fweights, count)
        if np.any(repeats != np.rint(repeats)):
            raise TypeError("`fweights` must be whole numbers")
        reliabilities = 1.0 if aweights is None else _observation_weights(aweights, count)
        weights = repeats * reliabilities
        centred = np.asarray(rows - average(rows, 1, weights, keepdims=True), rows.dtype)
        weighted = centred * weights
        freedom = np.sum(weights) - ddof * np.sum(weights * reliabilities) / np.sum(weights)
    products = centred @ conjugated(weighted).T
    return products / float(max(freedom, 0))


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    ddof = (0 if bias else 1) if ddof is None else ddof
    if ddof != int(ddof):
        raise ValueError("`ddof` must be an integer")
    return np.squeeze(_covariances(_variables(m, y, rowvar, dtype), ddof, fweights, aweights))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariances = _covariances(_variables(x, y, rowvar, dtype), 1, None, None)
    each = np.arange(len(covariances))
    deviations = np.sqrt(covariances[each, each])
    ratios = covariances / deviations[:, None] / deviations
    # Only rounding takes a ratio past 1, so the clipping must not reach the derivatives.
    clipped = np.clip(ratios.real, -1, 1)
    if np.iscomplexobj(ratios):
        clipped = complex_from(clipped, np.clip(ratios.imag, -1, 1))
    return np.squeeze(ratios + stop_gradient(clipped - ratios))[()]
