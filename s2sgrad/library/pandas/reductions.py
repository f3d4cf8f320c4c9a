"""The methods that run along an axis. As in pandas, they pass over NaN and go down the rows."""

from typing import Any

import numpy as np

from s2sgrad.core import pandas_values
from s2sgrad.library.intrinsics import refuse, run_when_compiling
from s2sgrad.library.numpy.nans import nan_filled
from s2sgrad.library.pandas.labels import axis_number, like, table_of, with_nan


def _skipped(values: Any, neutral: Any, skipna: bool) -> Any:
    return nan_filled(values, neutral) if skipna else values


def _mean(values: Any, axis: Any, skipna: bool) -> Any:
    """The reduced axes are kept, with size 1."""
    values = values.astype(with_nan(values.dtype))
    count = np.sum(~np.isnan(values) | (not skipna), axis, keepdims=True).astype(values.real.dtype)
    return np.sum(_skipped(values, 0, skipna), axis, keepdims=True) / count


def _extreme(function: Any, neutral: float, values: Any, axis: Any, skipna: bool) -> Any:
    if values.dtype.kind != "f":
        if values.size == 0:
            refuse("pandas gives NaN as the extreme of no integers", "Convert them to floats.")
        return function(values, axis)
    found = function(_skipped(values, neutral, skipna), axis, initial=neutral)
    return np.where(np.any(~np.isnan(values), axis), found, np.nan)[()]


def _scanned(table: Any, function: Any, neutral: Any, axis: Any, skipna: bool) -> Any:
    values, axis = table.all_values, axis_number(0 if axis is None else axis, table.ndim)
    if not skipna or values.dtype.kind not in "fc":
        return like(table, function(values, axis))
    scanned = function(nan_filled(values, neutral), axis)
    return like(table, np.where(np.isnan(values), np.nan, scanned))


@run_when_compiling
def _is_recent() -> bool:
    return pandas_values.major_version() >= 3


class Reductions:
    all_values: Any
    all_labels: Any

    def _axis(self, axis: Any) -> Any:
        if axis is None and len(self.all_labels) == 2 and not _is_recent():
            refuse("before pandas 3, axis=None does not always mean all axes", "Name an axis.")
        return None if axis is None else axis_number(axis, len(self.all_labels))

    def _labelled(self, result: Any, axis: Any) -> Any:
        is_number = axis is None or len(self.all_labels) == 1
        return result if is_number else table_of(result, (self.all_labels[1 - axis],))

    def _reduced(self, function: Any, values: Any, axis: Any) -> Any:
        axis = self._axis(axis)
        return self._labelled(function(values, axis), axis)

    def sum(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._reduced(np.sum, _skipped(self.all_values, 0, skipna), axis)

    def prod(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._reduced(np.prod, _skipped(self.all_values, 1, skipna), axis)

    def count(self, axis: Any = 0) -> Any:
        return self._reduced(np.sum, ~np.isnan(self.all_values), axis)

    def mean(self, axis: Any = 0, skipna: bool = True) -> Any:
        axis = self._axis(axis)
        return self._labelled(np.sum(_mean(self.all_values, axis, skipna), axis), axis)

    def var(self, axis: Any = 0, skipna: bool = True, ddof: Any = 1) -> Any:
        axis, values = self._axis(axis), self.all_values
        is_missing = np.isnan(values) & skipna
        gaps = np.where(is_missing, 0, values - _mean(values, axis, skipna))
        squares = np.sum(np.real(gaps * np.conj(gaps)), axis)
        freedom = (np.sum(~is_missing, axis) - ddof).astype(squares.dtype)
        return self._labelled(np.where(freedom > 0, squares / freedom, np.nan)[()], axis)

    def std(self, axis: Any = 0, skipna: bool = True, ddof: Any = 1) -> Any:
        return np.sqrt(self.var(axis, skipna, ddof))

    def min(self, axis: Any = 0, skipna: bool = True) -> Any:
        axis = self._axis(axis)
        return self._labelled(_extreme(np.min, np.inf, self.all_values, axis, skipna), axis)

    def max(self, axis: Any = 0, skipna: bool = True) -> Any:
        axis = self._axis(axis)
        return self._labelled(_extreme(np.max, -np.inf, self.all_values, axis, skipna), axis)

    def median(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._reduced(np.nanmedian if skipna else np.median, self.all_values, axis)

    def quantile(self, q: Any = 0.5) -> Any:
        if np.ndim(q):
            refuse("several quantiles of a computed table are not supported", "Take one at a time.")
        return self._labelled(np.nanquantile(self.all_values, q, 0), 0)

    def any(self, axis: Any = 0) -> Any:
        return self._reduced(np.any, nan_filled(self.all_values, 0), axis)

    def all(self, axis: Any = 0) -> Any:
        return self._reduced(np.all, self.all_values, axis)

    def cumsum(self, axis: Any = 0, skipna: bool = True) -> Any:
        return _scanned(self, np.cumsum, 0, axis, skipna)

    def cumprod(self, axis: Any = 0, skipna: bool = True) -> Any:
        return _scanned(self, np.cumprod, 1, axis, skipna)

    def cummax(self, axis: Any = 0, skipna: bool = True) -> Any:
        return _scanned(self, np.maximum.accumulate, -np.inf, axis, skipna)

    def cummin(self, axis: Any = 0, skipna: bool = True) -> Any:
        return _scanned(self, np.minimum.accumulate, np.inf, axis, skipna)
