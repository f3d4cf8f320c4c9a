"""The methods and properties of a computed `Series` or `DataFrame`. Any other is refused."""

import operator
from typing import Any

import numpy as np

from s2sgrad.core import pandas_values
from s2sgrad.core.records import Table
from s2sgrad.library.intrinsics import refuse, run_when_compiling
from s2sgrad.library.numpy.nans import nan_filled
from s2sgrad.library.pandas.arithmetic import operated, product
from s2sgrad.library.pandas.grouping import Groups, Rolling
from s2sgrad.library.pandas.indexing import Indexer
from s2sgrad.library.pandas.labels import (
    USE_ARRAYS,
    aligned,
    axis_number,
    beside,
    counted,
    exposed,
    is_table,
    lifted,
    like,
    require_labels,
    table_of,
    with_nan,
)
from s2sgrad.library.pandas.reductions import Reductions
from s2sgrad.library.registry import extends


@run_when_compiling
def _has_member(kind: type, name: str) -> bool:
    return hasattr(kind, name)


def _named(function: Any) -> Any:
    """An operator as a method, such as `sub`, whose `axis` says where a column goes."""

    def method(self: Any, other: Any, axis: Any = "columns") -> Any:
        return operated(function, self, other, axis=axis_number(axis, 2))

    return method


@extends(Table)
class Members(Reductions):
    pandas_class: Any

    def __getattr__(self, name: str) -> Any:
        if self.ndim == 1 or _has_member(self.pandas_class, name):
            refuse(f"`{name}` of a column or table of computed values is not supported", USE_ARRAYS)
        if name not in self:
            raise AttributeError(f"'DataFrame' object has no attribute '{name}'")
        return self[name]

    # What it holds

    @property
    def values(self) -> Any:
        return exposed(self.all_values)

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Any:
        return np.array(self.all_values, dtype) if copy else np.asarray(self.values, dtype)

    def tolist(self) -> Any:
        return self._column().tolist()

    to_list = tolist

    def item(self) -> Any:
        return self._column().item()

    def _column(self) -> Any:
        if self.ndim == 2:
            raise AttributeError("only a Series has this method")
        return self.all_values

    @property
    def ndim(self) -> int:
        return len(self.all_labels)

    @property
    def shape(self) -> Any:
        return self.all_values.shape

    @property
    def size(self) -> Any:
        return self.all_values.size

    @property
    def dtype(self) -> Any:
        return self._column().dtype

    @property
    def index(self) -> Any:
        return pandas_values.index_of(self.all_labels[0])

    @property
    def columns(self) -> Any:
        return pandas_values.index_of(self.all_labels[1])

    def __len__(self) -> int:
        return len(self.all_values)

    def __iter__(self) -> Any:
        if self.ndim == 2:
            require_labels(self)
            return iter(list(self.columns))
        # pandas gives Python's own numbers.
        return (each.item() for each in self.all_values)

    def __contains__(self, key: Any) -> bool:
        return pandas_values.has_label(self.all_labels[-1], key)

    # Selecting and rearranging

    def __getitem__(self, key: Any) -> Any:
        return Indexer(self, "")[key]

    def __setitem__(self, key: Any, new: Any) -> None:
        Indexer(self, "")[key] = new

    @property
    def loc(self) -> Indexer:
        return Indexer(self, "loc")

    @property
    def iloc(self) -> Indexer:
        return Indexer(self, "iloc")

    at, iat = loc, iloc

    def head(self, n: int = 5) -> Any:
        return self.iloc[:n]

    def tail(self, n: int = 5) -> Any:
        return self.iloc[-n:] if n else self.iloc[:0]

    def take(self, indices: Any, axis: Any = 0) -> Any:
        places = np.asarray(indices)
        return self.iloc[:, places] if axis_number(axis, self.ndim) else self.iloc[places]

    def repeat(self, repeats: Any) -> Any:
        return self.iloc[np.repeat(np.arange(len(self._column())), repeats)]

    def dropna(self) -> Any:
        is_missing = np.isnan(self.all_values)
        return self.iloc[~(is_missing if self.ndim == 1 else is_missing.any(1))]

    def reset_index(self, *, drop: bool = False) -> Any:
        if not drop:
            refuse(
                "making a column of a computed table's index is not supported", "Pass drop=True."
            )
        return table_of(self.all_values, (counted(len(self)), *self.all_labels[1:]))

    def transpose(self) -> Any:
        return table_of(self.all_values.T, self.all_labels[::-1])

    T = property(transpose)

    def squeeze(self) -> Any:
        values = np.squeeze(self.all_values)
        if values.ndim == 1 < self.ndim:
            return self.iloc[0] if len(self) == 1 else self.iloc[:, 0]
        return like(self, values) if values.ndim else values[()]

    def shift(self, periods: int = 1, *, fill_value: Any = None) -> Any:
        values, size = self.all_values, len(self)
        if fill_value is None:
            if values.dtype.kind == "b":
                refuse("shifted booleans are objects in pandas", "Pass fill_value.")
            values, fill_value = values.astype(with_nan(values.dtype)), np.nan
        result = np.full(values.shape, fill_value, np.result_type(values, fill_value))
        kept = max(size - abs(periods), 0)
        if periods >= 0:
            result[size - kept :] = values[:kept]
        else:
            result[:kept] = values[size - kept :]
        return like(self, result)

    # Element by element

    def copy(self) -> Any:
        return like(self, self.all_values)

    def astype(self, dtype: Any) -> Any:
        values = self.all_values
        if np.dtype(dtype).kind in "iu" and not np.all(np.isfinite(values)):
            raise ValueError("Cannot convert non-finite values (NA or inf) to integer")
        return like(self, values.astype(dtype))

    def abs(self) -> Any:
        return like(self, np.abs(self.all_values))

    def round(self, decimals: int = 0) -> Any:
        return like(self, np.round(self.all_values, decimals))

    def isna(self) -> Any:
        return like(self, np.isnan(self.all_values))

    def notna(self) -> Any:
        return like(self, ~np.isnan(self.all_values))

    def fillna(self, value: Any) -> Any:
        return like(self, nan_filled(self.all_values, beside(self, value)))

    def where(self, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Any:
        return like(self, np.where(beside(self, cond), self.all_values, beside(self, other, axis)))

    def mask(self, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Any:
        return like(self, np.where(beside(self, cond), beside(self, other, axis), self.all_values))

    def clip(self, lower: Any = None, upper: Any = None, *, axis: Any = None) -> Any:
        """A bound that is NaN is no bound, and two numbers may come in either order."""
        values = self.all_values
        low = None if lower is None else beside(self, lower, axis)
        high = None if upper is None else beside(self, upper, axis)
        if low is not None and high is not None and not (np.ndim(low) or np.ndim(high)):
            low, high = (high, low) if high < low else (low, high)
        result = values if low is None else np.where(values < low, low, values)
        return like(self, result if high is None else np.where(values > high, high, result))

    def diff(self, periods: int = 1) -> Any:
        return self - self.shift(periods)

    def pct_change(self, periods: int = 1) -> Any:
        return self / self.shift(periods) - 1

    def dot(self, other: Any) -> Any:
        return product(self, lifted(other))

    def rolling(self, window: Any, min_periods: Any = None) -> Rolling:
        return Rolling(self, window, min_periods)

    def groupby(self, by: Any) -> Groups:
        if self.ndim == 2:
            refuse("grouping a table of computed values is not supported", "Group one column.")
        return Groups(self, by)

    def cov(self, other: Any = None) -> Any:
        x, y = self._paired(other)
        return (x * y).sum() / (x.count() - 1) if x.count() > 1 else np.float64(np.nan)

    def corr(self, other: Any = None) -> Any:
        x, y = self._paired(other)
        return (x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum())

    def _paired(self, other: Any) -> Any:
        """Two columns about their means, over the labels at which neither is missing."""
        if self.ndim == 2 or not is_table(other):
            refuse("this is supported only between two columns", USE_ARRAYS)
        a, b, labels, _ = aligned(self, lifted(other))
        is_missing = np.isnan(a) | np.isnan(b)
        x = table_of(np.where(is_missing, np.nan, a), labels)
        y = table_of(np.where(is_missing, np.nan, b), labels)
        return x - x.mean(), y - y.mean()

    def argmax(self) -> Any:
        return np.nanargmax(self._column())

    def argmin(self) -> Any:
        return np.nanargmin(self._column())

    def argsort(self) -> Any:
        return like(self, np.argsort(self._column()))

    def searchsorted(self, value: Any, side: Any = "left") -> Any:
        return np.searchsorted(self._column(), value, side)

    add, sub, mul = _named(operator.add), _named(operator.sub), _named(operator.mul)
    div, pow = _named(operator.truediv), _named(operator.pow)
    subtract, multiply, divide, truediv = sub, mul, div, div


def update(table: Any, new: Any) -> Any:
    """Store the result of `table += other` in place, so that every alias of the table sees it."""
    values = beside(table, new)
    if values.dtype != table.all_values.dtype:
        refuse("this would change the dtype of a column in place", "Write `s = s + t`.")
    table.all_values[...] = values
    return table
