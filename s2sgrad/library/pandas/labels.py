"""Tables as values beside labels: making them, and lining two of them up."""

from typing import Any

import numpy as np

from s2sgrad.core import pandas_values
from s2sgrad.core.records import Labels, Table
from s2sgrad.library.intrinsics import refuse, run_when_compiling

USE_ARRAYS = "Work on its .to_numpy(), or do this in pandas, outside the function."


def labelled(index: Any) -> Any:
    """The `Labels` for an index of pandas'. Indexes that are alike give the same `index`."""


def is_same_index(first: Labels, second: Labels) -> Any:
    """Whether both are taken from one index, as is known when compiling."""


def is_table(obj: Any) -> Any:
    """Whether `obj` is a `Series` or a `DataFrame`."""


def lifted(obj: Any) -> Any:
    """A `Table` for a `Series` or a `DataFrame`. Anything else as it is."""


def exposed(values: Any) -> Any:
    """A copy of a table's values. pandas may share them, so writing one invalidates the other."""


@run_when_compiling
def _class_for(rank: int) -> Any:
    return pandas_values.class_for(rank)


def table_of(values: Any, labels: Any) -> Any:
    """A table that owns a copy of `values`, or `values` itself if there are no labels."""
    return Table(_class_for(len(labels)), np.array(values), labels) if labels else values


def call_method(obj: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Call a method of a value that is a table on some paths and an array on others."""
    if obj.is_labelled:
        table = Table(obj.pandas_class, obj.all_values, obj.all_labels)
        return getattr(table, name)(*arguments, **keywords)
    return getattr(obj.all_values, name)(*arguments, **keywords)


def require_labels(*tables: Any) -> None:
    for each in tables:
        if not each.is_labelled:
            refuse("this is an array here, and has labels on other paths", USE_ARRAYS)


def like(table: Any, values: Any) -> Any:
    if np.shape(values) != table.all_values.shape:
        raise ValueError("the result does not have the shape of the table")
    return table_of(values, table.all_labels)


def counted(size: Any) -> Any:
    return labelled(pandas_values.default_index(size))


def joined(first: Labels, second: Labels) -> Any:
    """The labels of a sum, and for each side its positions there, or None if it stays as it is."""
    if is_same_index(first, second) and (first.positions is None) == (second.positions is None):
        if first.positions is not None and not np.array_equal(first.positions, second.positions):
            refuse(
                "these columns have different labels, which are known only while the function runs",
                "Combine their .to_numpy(), which goes by position.",
            )
        return first, None, None
    index, left, right = pandas_values.joined(first, second)
    return (first if left is None else second if right is None else labelled(index)), left, right


def reindexed(values: Any, positions: Any, axis: int) -> Any:
    if positions is None:
        return values
    if not pandas_values.has_gaps(positions):
        return np.take(values, positions, axis)
    if values.dtype.kind == "b":
        refuse("aligning booleans whose labels differ is not supported", USE_ARRAYS)
    blank = np.full(
        [1 if k == axis else n for k, n in enumerate(values.shape)], np.nan, with_nan(values.dtype)
    )
    return np.take(np.concatenate((values.astype(blank.dtype), blank), axis), positions, axis)


@run_when_compiling
def with_nan(dtype: Any) -> Any:
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def aligned(first: Any, second: Any, axis: int = 1) -> Any:
    """The values of both, ready to broadcast, their labels, and whether neither had to change.

    A column goes along that axis of a table.
    """
    if first.ndim < second.ndim:
        b, a, labels, is_same = _aligned(second, first, axis)
        return a, b, labels, is_same
    return _aligned(first, second, axis)


def _aligned(first: Any, second: Any, axis: int) -> Any:
    a, b, labels, is_same = first.all_values, second.all_values, list(first.all_labels), True
    for own, k in enumerate((axis,) if first.ndim > second.ndim else (0, 1)[: first.ndim]):
        labels[k], left, right = joined(labels[k], second.all_labels[own])
        a, b = reindexed(a, left, k), reindexed(b, right, own)
        is_same = is_same and left is None and right is None
    if not is_same:
        require_labels(first, second)
    return a, b[:, None] if b.ndim < a.ndim and axis == 0 else b, tuple(labels), is_same


def beside(table: Any, other: Any, axis: Any = None) -> Any:
    """The values of a mask, a bound or a filling, which must have the table's own labels."""
    if not is_table(other):
        if 0 < np.ndim(other) < table.ndim:
            refuse("this needs a number, or values of the table's own shape", USE_ARRAYS)
        return other
    other = lifted(other)
    if other.ndim != table.ndim and (axis is None or other.ndim > table.ndim):
        refuse("this needs a column for a column, and a table for a table", USE_ARRAYS)
    _, values, _, is_same = aligned(table, other, 1 if axis is None else axis_number(axis, 2))
    if not is_same:
        refuse("this is supported only where both have the same labels", USE_ARRAYS)
    return values


@run_when_compiling
def axis_number(axis: Any, rank: int) -> int:
    number = {0: 0, "index": 0, "rows": 0, 1: 1, "columns": 1}.get(axis, rank)
    if number >= rank:
        raise ValueError(f"No axis named {axis}")
    return number
