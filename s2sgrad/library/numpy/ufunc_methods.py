"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`, for any ufunc that can be called."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import add_at, refuse, run_when_compiling, stretched
from s2sgrad.library.numpy.dimensions import axis_of
from s2sgrad.library.numpy.positions import coordinates
from s2sgrad.library.numpy.reductions import as_rows, with_axes_kept
from s2sgrad.library.registry import ufunc_method


@run_when_compiling
def _result_dtype(ufunc: Any, of: Any, rank: int, axis: Any, requested: Any) -> Any:
    """The dtype of the reduction. It raises as NumPy does if `ufunc` cannot reduce these axes."""
    return ufunc.reduce(np.ones((1,) * rank, of), axis, requested, keepdims=True).dtype


def folded(ufunc: Any, a: Any, axis: Any, initial: Any, where: Any = True) -> Any:
    """A reduction that applies `ufunc` to one row after another."""
    rows = as_rows(a, axis)
    if initial is None and (where is not True or len(rows) == 0):
        raise ValueError("this ufunc has no identity, so the reduction needs `initial`")
    total = np.full(rows.shape[1:], rows[0] if initial is None else initial, a.dtype)[()]
    counts = None if where is True else as_rows(stretched(where, a.shape), axis)
    for k in range(1 if initial is None else 0, len(rows)):
        combined = ufunc(total, rows[k])
        total = combined if counts is None else np.where(counts[k], combined, total)[()]
    return total


@ufunc_method("reduce")
def reduce(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    no_output: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if no_output is not None:
        refuse("an output array is supported here only by keyword", "Write `out=`.")
    a = np.asarray(array)
    dtype = _result_dtype(ufunc, a.dtype, a.ndim, axis, dtype)
    a, axis = np.asarray(a, dtype), axis if a.ndim else None
    if ufunc is np.add or ufunc is np.logical_or:
        return np.sum(a, axis, dtype, keepdims=keepdims, initial=initial, where=where)
    if ufunc is np.multiply or ufunc is np.logical_and:
        return np.prod(a, axis, dtype, keepdims=keepdims, initial=initial, where=where)
    if ufunc is np.maximum:
        return np.max(a, axis, keepdims=keepdims, initial=initial, where=where)
    if ufunc is np.minimum:
        return np.min(a, axis, keepdims=keepdims, initial=initial, where=where)
    total = folded(ufunc, a, axis, _identity(ufunc, dtype) if initial is None else initial, where)
    return with_axes_kept(total, axis, a.ndim, keepdims)


@run_when_compiling
def _identity(ufunc: Any, dtype: Any) -> Any:
    return None if ufunc.identity is None else ufunc.reduce(np.zeros(0, dtype), dtype=dtype)


def _scanned_rows(ufunc: Any, array: Any, axis: int, dtype: Any) -> tuple[Any, int]:
    a = np.asarray(array)
    if a.ndim == 0:
        raise TypeError("a number has no axis to run along")
    axis = axis_of(axis, a.ndim)
    return np.asarray(a, _result_dtype(ufunc, a.dtype, a.ndim, axis, dtype)), axis


def accumulated(ufunc: Any, a: Any, axis: int) -> Any:
    rows = as_rows(a, axis)
    totals = np.empty(rows.shape, a.dtype)
    if len(rows):
        total = rows[0].copy()
        totals[0] = total
        for k in range(1, len(rows)):
            total = ufunc(total, rows[k])
            totals[k] = total
    return np.moveaxis(totals, 0, axis)


@ufunc_method("accumulate")
def accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None) -> Any:
    a, axis = _scanned_rows(ufunc, array, axis, dtype)
    if ufunc is np.add:
        return np.cumsum(a, axis, a.dtype)
    if ufunc is np.multiply:
        return np.cumprod(a, axis, a.dtype)
    return accumulated(ufunc, a, axis)


@ufunc_method("reduceat")
def reduceat(ufunc: Any, array: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    a, axis = _scanned_rows(ufunc, array, axis, dtype)
    rows, starts = as_rows(a, axis), np.asarray(indices)
    if np.any((starts < 0) | (starts >= len(rows))):
        raise IndexError("an index of reduceat is out of bounds")
    totals = np.empty((len(starts), *rows.shape[1:]), a.dtype)
    for k, start in enumerate(starts):
        stop = starts[k + 1] if k + 1 < len(starts) else len(rows)
        totals[k] = (
            rows[start] if stop <= start + 1 else reduce(ufunc, rows[start:stop], 0, a.dtype)
        )
    return np.moveaxis(totals, 0, axis)


@ufunc_method("outer")
def outer(ufunc: Any, a: Any, b: Any, /, *, dtype: Any = None) -> Any:
    columns = np.asarray(a)[(..., *(None,) * np.ndim(b))] if np.ndim(a) else np.asarray(a)
    return ufunc(columns, np.asarray(b), dtype=dtype)


@ufunc_method("at")
def at(ufunc: Any, a: Any, indices: Any, b: Any = None, /) -> None:
    if (b is None) != (ufunc.nin == 1):
        raise ValueError("`at` needs one operand for each input of the ufunc")
    adds = ufunc is np.add or (ufunc is np.subtract and a.dtype.kind != "b")
    if adds and np.result_type(a, np.asarray(b)).kind == a.dtype.kind:
        add_at(a, indices, b if ufunc is np.add else -np.asarray(b, a.dtype))
        return
    places = np.arange(a.size).reshape(a.shape)[indices]
    operands = None if b is None else np.ravel(stretched(b, np.shape(places)))
    for k, place in enumerate(np.ravel(places)):
        key = coordinates(place, a.shape)
        a[key] = ufunc(a[key]) if operands is None else ufunc(a[key], operands[k])
