"""Arrays as sets. Of equal elements the first is kept, and the derivative follows it."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import constant, run_when_compiling
from s2sgrad.library.numpy.dimensions import axis_of
from s2sgrad.library.numpy.sorting import search_sorted
from s2sgrad.library.registry import implements


def _runs(ar: Any, axis: Any, equal_nan: bool) -> tuple[Any, Any]:
    """The order that sorts the elements or slices, and where in it each differs from the last."""
    if axis is None:
        order = np.argsort(ar)
        ordered = ar[order]
        differs = ordered[1:] != ordered[:-1]
        differs = differs & ~np.isnan(ordered[:-1]) if equal_nan else differs
    else:
        slices = np.moveaxis(ar, axis, 0)
        rows = slices.reshape((len(slices), math.prod(slices.shape[1:])))
        order = np.lexsort(rows.T[::-1]) if rows.shape[1] else np.arange(len(rows))
        differs = np.any(rows[order[1:]] != rows[order[:-1]], 1)
    is_first = np.ones(len(order), bool)
    is_first[1:] = differs
    return order, is_first


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
) -> Any:
    items = np.ravel(ar) if axis is None else np.asarray(ar)
    taken_axis = axis_of(0 if axis is None else axis, items.ndim)
    order, is_first = _runs(items, None if items.ndim == 1 else taken_axis, equal_nan)
    starts = np.flatnonzero(is_first)
    results: tuple[Any, ...] = (np.take(items, order[starts], taken_axis),)
    if constant(return_index):
        results = (*results, order[starts])
    if constant(return_inverse):
        inverse = np.empty(len(order), int)
        inverse[order] = np.cumsum(is_first) - 1
        results = (*results, inverse.reshape(np.shape(ar)) if axis is None else inverse)
    if constant(return_counts):
        results = (*results, np.diff(starts, append=len(order)))
    return results if len(results) > 1 else results[0]


def _locate(values: Any, among: Any) -> tuple[Any, Any]:
    """Whether each value is in the vector `among`, and if so where it first is."""
    if len(among) == 0:
        return np.zeros(values.shape, bool), np.zeros(values.shape, int)
    order = np.argsort(among)
    places = order[np.minimum(search_sorted(among[order], values), len(among) - 1)]
    return np.asarray(among[places] == values), np.asarray(places)


@run_when_compiling
def _check_kind(kind: Any, dtype: Any) -> None:
    np.isin(np.zeros(1, dtype), np.zeros(1, dtype), kind=kind)


@implements(np.isin)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Any:
    element, among = np.asarray(element), np.ravel(test_elements)
    _check_kind(kind, np.result_type(element, among))
    return np.asarray(_locate(element, among)[0] != bool(invert))


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = np.ravel(ar1) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]


@implements(np.intersect1d)
def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    (values, in_first), others = unique(ar1, return_index=True), np.ravel(ar2)
    is_shared, in_second = _locate(values, others)
    shared = np.asarray(values[is_shared], np.result_type(values, others))
    if constant(return_indices):
        return shared, in_first[is_shared], in_second[is_shared]
    return shared


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.concatenate((np.ravel(ar1), np.ravel(ar2))))


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return np.sort(np.concatenate((setdiff1d(ar1, ar2), setdiff1d(ar2, ar1))))
