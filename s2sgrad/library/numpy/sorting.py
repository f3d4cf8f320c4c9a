"""Sorting and searching. Every sort is stable, and a derivative follows the element taken."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import constant, refuse, run_when_compiling
from s2sgrad.library.numpy.dimensions import array_and_axis, axis_of
from s2sgrad.library.registry import implements, method
from s2sgrad.primitives import ordering

_ENTRIES_PER_SEARCH = 8


@run_when_compiling
def _check_kind(kind: Any, stable: Any) -> None:
    np.sort([0], kind=kind, stable=stable)


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    _check_kind(kind, stable)
    a, axis = array_and_axis(a, axis)
    return ordering.argsort(a, axis=axis)


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    axis = axis_of(0 if axis is None else axis, a.ndim)
    return np.take_along_axis(a, argsort(a, axis, kind, stable=stable), axis)


@method("sort")
def sort_in_place(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = sort(a, axis_of(axis, a.ndim), kind, stable=stable)


def _check_partition(a: Any, kth: Any, axis: Any, kind: str) -> None:
    a, axis = array_and_axis(a, axis)
    kth, length = np.asarray(kth), a.shape[axis]
    if kth.dtype.kind == "f":
        raise TypeError("the index of a partition must be an integer")
    if kind != "introselect" or kth.dtype.kind == "b" or kth.ndim > 1:
        raise ValueError('a partition takes an integer or a list of them, and kind="introselect"')
    if a.size and np.any((kth < -length) | (kth >= length)):
        raise ValueError("kth is out of bounds")


# NumPy leaves the order within each part open, so a sorted array is every partition at once.


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1, kind: str = "introselect") -> Any:
    _check_partition(a, kth, axis, kind)
    return sort(a, axis)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1, kind: str = "introselect") -> Any:
    _check_partition(a, kth, axis, kind)
    return argsort(a, axis)


@method("partition")
def partition_in_place(a: Any, kth: Any, axis: int = -1, kind: str = "introselect") -> None:
    _check_partition(a, kth, axis, kind)
    sort_in_place(a, axis)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Any:
    if len(keys) == 0:
        raise TypeError("lexsort needs at least one key")
    axis = axis_of(axis, np.ndim(keys[0]))
    order = argsort(keys[0], axis)
    for key in keys[1:]:
        if np.shape(key) != order.shape:
            raise ValueError("the keys must all have the same shape")
        refinement = argsort(np.take_along_axis(np.asarray(key), order, axis), axis)
        order = np.take_along_axis(order, refinement, axis)
    return order


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError('searchsorted takes a vector, and a side that is "left" or "right"')
    if sorter is not None:
        sorter = np.asarray(sorter)
        if sorter.shape != a.shape or np.any((sorter < 0) | (sorter >= len(a))):
            raise ValueError("`sorter` must hold one position for each element")
        a = a[sorter]
    dtype = np.result_type(a, v)
    a, v = np.asarray(a, dtype), np.asarray(v, dtype)
    _check_order(a, v, constant(side))
    return search_sorted(a, v, side)


def search_sorted(table: Any, values: Any, side: str = "left") -> Any:
    """`np.searchsorted` without its checks, for a table that is known to be in order."""
    dtype = np.result_type(table, values)
    table, values = np.asarray(table, dtype), np.asarray(values, dtype)
    return ordering.search(table, values, side=constant(side))


def _check_order(table: Any, values: Any, side: str) -> None:
    """A value within a descent of the table has several places, and NumPy may find another."""

    def check(earlier: Any, later: Any) -> None:
        is_within = (later < values) & (values <= earlier)
        if side == "right":
            is_within = (later <= values) & (values < earlier)
        if np.any(is_within):
            refuse("this table is not in rising order", "Sort it, or reverse one that falls.")

    # Reading all of the table must not cost more than searching it.
    if len(table) > _ENTRIES_PER_SEARCH * (values.size + 1):
        check(table[0], table[-1])
    elif np.any(table[1:] < table[:-1]):
        for k in range(len(table) - 1):
            if table[k + 1] < table[k]:
                check(table[k], table[k + 1])


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = np.asarray(bins), "left" if constant(right) else "right"
    if bins.ndim != 1:
        raise ValueError("the bins must be a vector")
    if not np.any(bins[1:] < bins[:-1]):
        return search_sorted(bins, np.asarray(x), side)
    if np.any(bins[1:] > bins[:-1]):
        raise ValueError("the bins must increase or decrease throughout")
    return len(bins) - search_sorted(bins[::-1], np.asarray(x), side)
