"""`table[key]`, `.loc` and `.iloc`. pandas finds the keys that are known at entry."""

from typing import Any

import numpy as np

from s2sgrad.core import pandas_values
from s2sgrad.core.records import Labels
from s2sgrad.library.intrinsics import is_constant, refuse
from s2sgrad.library.pandas.labels import (
    USE_ARRAYS,
    beside,
    is_table,
    joined,
    labelled,
    lifted,
    table_of,
)


class Indexer:
    """`accessor` is "loc", "iloc", or "" for the table itself."""

    def __init__(self, table: Any, accessor: str) -> None:
        self.table, self.accessor = table, accessor

    def __getitem__(self, key: Any) -> Any:
        values, found = self.table.all_values, self.located(key)
        # The last axis goes first, so that the other keeps its number.
        if len(found) == 2:
            values = values[:, found[1][0]]
        return table_of(values[found[0][0]], tuple([x for _, x in found if x is not None]))

    def __setitem__(self, key: Any, new: Any) -> None:
        if self.accessor != "iloc" and isinstance(key, str) and key not in self.table:
            refuse("adding a label to a computed table is not supported", "Keep it in a variable.")
        values, found = self.table.all_values, self.located(key)
        new = np.asarray(beside(self[key], new) if is_table(new) else new)
        is_replaced = len(found) == 2 and not self.accessor and new.dtype != values.dtype
        if is_replaced or not np.can_cast(new.dtype, values.dtype, "same_kind"):
            refuse("this would change the dtype of a column", "Give both one dtype first.")
        places = [place for place, _ in found]
        if len(places) == 2 and all(isinstance(x, np.ndarray) for x in places):
            places[0] = places[0][:, None]
        values[tuple(places)] = new

    def located(self, key: Any) -> Any:
        """For each axis: a key into the values, and the labels that are left, if any."""
        labels, accessor, everything = self.table.all_labels, self.accessor, slice(None)
        if len(labels) == 1:
            return [_located(labels[0], accessor, key)]
        if not accessor:
            if isinstance(key, slice) or _is_mask(key):
                return [_located(labels[0], "", key), (everything, labels[1])]
            return [(everything, labels[0]), _located(labels[1], "loc", key)]
        rows, columns = key if isinstance(key, tuple) else (key, everything)
        if accessor == "loc" and _has_levels(labels[0]):
            refuse("`.loc` on a computed table with a MultiIndex is not supported", USE_ARRAYS)
        return [_located(labels[0], accessor, rows), _located(labels[1], accessor, columns)]


def _has_levels(labels: Labels) -> Any:
    return hasattr(labels.index, "levels")


def _is_mask(key: Any) -> Any:
    if isinstance(key, list):
        return len(key) > 0 and isinstance(key[0], (bool, np.bool_))
    return (is_table(key) or isinstance(key, np.ndarray)) and np.asarray(key).dtype.kind == "b"


def _located(labels: Labels, accessor: str, key: Any) -> Any:
    if isinstance(key, slice) and key.start is None and key.stop is None and key.step is None:
        return key, labels
    if isinstance(key, slice) and accessor != "loc" and _is_by_position(key):
        if is_constant(key) and labels.positions is None:
            return key, labelled(pandas_values.sliced(labels, key))
        return key, _taken(labels, key)
    if is_table(key) and _is_mask(key):
        key = lifted(key)
        if key.ndim == 2:
            refuse("indexing a computed table by a table is not supported", "Use .where().")
        _, left, right = joined(labels, key.all_labels[0])
        if left is not None or right is not None:
            refuse("a mask has to have the labels of what it selects from", USE_ARRAYS)
        key = key.all_values
    if isinstance(key, np.ndarray) and key.dtype.kind == "b":
        return key, _taken(labels, key)
    is_number = isinstance(key, (int, np.integer))
    is_computed = (is_number and not is_constant(key)) or isinstance(key, np.ndarray)
    if accessor == "iloc" and (is_number or is_computed):
        return key, None if is_number else _taken(labels, key)
    if is_computed and not _has_levels(labels):
        places = _looked_up(labels, accessor, key)
        return places, None if is_number else _taken(labels, places)
    places, index = pandas_values.selected(labels, accessor, key)
    return places, None if index is None else labelled(index)


def _is_by_position(key: Any) -> Any:
    bounds = key.start, key.stop, key.step
    return all(each is None or isinstance(each, (int, np.integer)) for each in bounds)


def _taken(labels: Labels, key: Any) -> Labels:
    positions = np.arange(len(labels.index)) if labels.positions is None else labels.positions
    return Labels(labels.index, positions[key].copy())


def _looked_up(labels: Labels, accessor: str, key: Any) -> Any:
    """The positions of labels that are numbers."""
    table = pandas_values.sorted_labels(labels, accessor)
    if not table:
        size = len(labels.index if labels.positions is None else labels.positions)
        if np.any(key < 0) or np.any(key >= size):
            raise KeyError(key)
        return key
    ordered, order = table
    if len(ordered) == 0:
        raise KeyError(key)
    places = np.minimum(np.searchsorted(ordered, key), len(ordered) - 1)
    if np.any(ordered[places] != key):
        raise KeyError(key)
    return order[places]
