"""`rolling` and `groupby`."""

from typing import Any

import numpy as np

from s2sgrad.core import pandas_values
from s2sgrad.library.intrinsics import refuse
from s2sgrad.library.numpy.nans import nan_filled
from s2sgrad.library.pandas.labels import USE_ARRAYS, labelled, like, table_of, with_nan


class Rolling:
    """The window that ends at each row, along a new second axis. pandas takes inf for missing."""

    def __init__(self, table: Any, window: Any, min_periods: Any) -> None:
        if not isinstance(window, (int, np.integer)):
            refuse("a window over computed values has to be a number of rows", USE_ARRAYS)
        self._least = window if min_periods is None else min_periods
        if not 0 <= self._least <= window:
            raise ValueError("min_periods must lie between 0 and the window")
        values = table.all_values.astype(np.float64)
        padded = np.concatenate((np.full((window, *values.shape[1:]), np.nan), values))
        windows = padded[np.arange(len(values))[:, None] + np.arange(1, window + 1)]
        self._table, self._is_there = table, np.isfinite(windows)
        self._windows, self._count = np.where(self._is_there, windows, 0), self._is_there.sum(1)

    def _given(self, result: Any, fewest: int) -> Any:
        return like(self._table, np.where(self._count >= max(self._least, fewest), result, np.nan))

    def sum(self) -> Any:
        return self._given(self._windows.sum(1), 0)

    def mean(self) -> Any:
        return self._given(self._windows.sum(1) / self._count, 1)

    def var(self, ddof: int = 1) -> Any:
        means = self._windows.sum(1) / self._count
        gaps = np.where(self._is_there, self._windows - means[:, None], 0)
        return self._given((gaps * gaps).sum(1) / (self._count - ddof), ddof + 1)

    def std(self, ddof: int = 1) -> Any:
        return np.sqrt(self.var(ddof))

    def min(self) -> Any:
        return self._given(np.where(self._is_there, self._windows, np.inf).min(1), 1)

    def max(self) -> Any:
        return self._given(np.where(self._is_there, self._windows, -np.inf).max(1), 1)


class Groups:
    """A grouped column. Rows whose key is missing go to one more group, which is dropped."""

    def __init__(self, column: Any, by: Any) -> None:
        self._groups, index = pandas_values.grouped(column.all_labels[0], by)
        self._column, self._labels, self._size = column, labelled(index), len(index)

    def _totals(self, values: Any) -> Any:
        totals = np.zeros(self._size + 1, np.sum(values).dtype)
        np.add.at(totals, self._groups, values)
        return totals

    def _found(self, name: str) -> Any:
        values = self._column.all_values
        if name == "sum":
            return self._totals(nan_filled(values, 0))
        counts = self._totals(~np.isnan(values))
        if name == "count":
            return counts
        if name != "mean":
            refuse("of groups of computed values, only sum, mean and count are known", USE_ARRAYS)
        return (self._totals(nan_filled(values, 0)) / counts).astype(with_nan(values.dtype))

    def agg(self, func: str) -> Any:
        return table_of(self._found(func)[:-1], (self._labels,))

    def transform(self, func: str) -> Any:
        found = self._found(func)[self._groups]
        if pandas_values.has_gaps(self._groups):
            found = np.where(self._groups < 0, np.nan, found)
        return like(self._column, found)

    def sum(self) -> Any:
        return self.agg("sum")

    def mean(self) -> Any:
        return self.agg("mean")

    def count(self) -> Any:
        return self.agg("count")
