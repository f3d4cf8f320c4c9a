"""Answers compiled code's questions about pandas' objects, without importing pandas."""

import sys
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import package_of
from s2sgrad.core.records import Labels, Table


def is_table_class(kind: type) -> bool:
    """Whether `kind` is a `Series`, a `DataFrame`, an index or an extension array."""
    return package_of(kind) == "pandas" and hasattr(kind, "__array__")


def is_labelled_class(kind: type) -> bool:
    """Whether `kind` is `Series` or `DataFrame`."""
    return is_table_class(kind) and hasattr(kind, "axes")


def is_column_class(kind: type) -> bool:
    return is_table_class(kind) and not hasattr(kind, "columns")


def class_for(rank: int) -> Any:
    pandas = sys.modules["pandas"]
    return pandas.Series if rank == 1 else pandas.DataFrame


def major_version() -> int:
    return int(sys.modules["pandas"].__version__.partition(".")[0])


def values_of(table: Any) -> Any:
    array = np.asarray(table)
    if array.dtype.kind not in "biufc":
        raise UnsupportedError(
            f"this {type(table).__name__} holds more than numbers",
            "Select its numeric columns, and convert them with .astype(float).",
        )
    return array


def parts_of(table: Any) -> tuple[Any, ...]:
    """Returns the table's values, and then the index of each axis."""
    values = values_of(table)
    dtypes = [table.dtype] if values.ndim == 1 else table.dtypes
    if not all(isinstance(each, np.dtype) for each in dtypes) and table.isna().any(axis=None):
        raise UnsupportedError(
            f"this {type(table).__name__} holds pd.NA, which compares otherwise than NaN",
            "Convert it with .astype(float).",
        )
    return values, *table.axes


def index_of(labels: Labels) -> Any:
    return labels.index if labels.positions is None else labels.index[labels.positions]


def as_pandas(table: Table) -> Any:
    if not table.is_labelled:
        return table.all_values
    return table.pandas_class(table.all_values, *map(index_of, table.all_labels))


def are_alike(first: Any, second: Any) -> bool:
    """Whether one index can stand for the other."""
    return first is second or (
        first.dtype == second.dtype and first.names == second.names and first.equals(second)
    )


def default_index(size: int) -> Any:
    return sys.modules["pandas"].RangeIndex(size)


def _numbered(labels: Labels) -> Any:
    """Returns a column of the labels' positions, which shows where pandas moves each row."""
    index = index_of(labels)
    return class_for(1)(np.arange(len(index)), index)


def joined(first: Labels, second: Labels) -> tuple[Any, Any, Any]:
    """Aligns two axes. Returns the joint index, and each side's positions, with -1 for a gap.

    The positions are None for a side that needs no change.
    """
    given = _numbered(first), _numbered(second)
    aligned = given[0].align(given[1])
    left, right = (
        None if new.equals(old) else new.fillna(-1).to_numpy(np.int64)
        for new, old in zip(aligned, given, strict=True)
    )
    return aligned[0].index, left, right


def has_gaps(positions: Any) -> bool:
    return bool((positions < 0).any())


def selected(labels: Labels, accessor: str, key: Any) -> tuple[Any, Any]:
    """Returns the positions that `key` selects, and their index: None for a single position."""
    column = _numbered(labels)
    found = (getattr(column, accessor) if accessor else column)[key]
    return (found.to_numpy(np.int64), found.index) if np.ndim(found) else (int(found), None)


def grouped(labels: Labels, by: Any) -> tuple[Any, Any]:
    """Returns the group of each row, with -1 for none, and the index of the groups."""
    groups = _numbered(labels).groupby(by)
    numbers, sizes = groups.ngroup().fillna(-1).to_numpy(np.int64), groups.size()
    if not sizes.all():
        raise UnsupportedError("one of these groups is empty", "Remove the unused categories.")
    return numbers, sizes.index


def is_indexer_class(kind: type) -> bool:
    """Whether `kind` is the class of `.loc`, `.iloc`, `.at` or `.iat`."""
    names = "_LocIndexer", "_iLocIndexer", "_AtIndexer", "_iAtIndexer"
    return package_of(kind) == "pandas" and kind.__name__ in names


def column_behind(indexer: Any, *column: Any) -> tuple[Any, ...]:
    """Returns the numeric column that an indexer reads and whether it is positional, or ()."""
    is_positional, found = indexer.name.startswith("i"), indexer.obj
    if column and found.ndim == 2 and (is_positional or found.index.nlevels == 1):
        found, column = found.iloc[:, column[0]] if is_positional else found[column[0]], ()
    is_numeric = (
        found.ndim == 1 and isinstance(found.dtype, np.dtype) and found.dtype.kind in "biuf"
    )
    return (found, is_positional) if is_numeric and not column else ()


def sliced(labels: Labels, key: slice) -> Any:
    return index_of(labels)[key]


def has_label(labels: Labels, key: Any) -> bool:
    return key in index_of(labels)


def sorted_labels(labels: Labels, accessor: str) -> tuple[Any, ...]:
    """Returns the sorted labels and the position of each, for a search in compiled code.

    The tuple is empty if an integer key is simply a position.
    """
    index = index_of(labels)
    if index.dtype.kind not in "iuf":
        if not accessor and major_version() < 3:
            return ()
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    if index.equals(default_index(len(index))):
        return ()
    if not index.is_unique:
        raise UnsupportedError(
            "this column is indexed by computed numbers, but some of its labels are repeated",
            "Index its .to_numpy(), or call .reset_index(drop=True) first.",
        )
    order = np.argsort(index.to_numpy())
    return index.to_numpy()[order], order
