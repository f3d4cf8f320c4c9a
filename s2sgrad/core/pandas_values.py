"""pandas' columns and tables, where they meet arrays. pandas itself is never imported."""

from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import package_of


def is_table_class(kind: type) -> bool:
    return package_of(kind) == "pandas" and hasattr(kind, "__array__")


def is_column_class(kind: type) -> bool:
    return is_table_class(kind) and not hasattr(kind, "columns")


def values_of(table: Any) -> Any:
    array = np.asarray(table)
    if array.dtype.kind not in "biufc":
        raise UnsupportedError(
            f"this {type(table).__name__} holds more than numbers",
            "Select its numeric columns, and convert them with .astype(float).",
        )
    return array


def by_position(column: Any) -> Any:
    """For `column[i]`, in which pandas takes an integer for a label if the labels are integers."""
    labels = np.asarray(getattr(column, "index", ""))
    if labels.dtype.kind in "iuf" and (labels != np.arange(len(labels))).any():
        raise UnsupportedError(
            "this column is indexed by numbers, but its labels are not its positions",
            "Pass its .to_numpy(), or call .reset_index(drop=True) first.",
        )
    return values_of(column)
