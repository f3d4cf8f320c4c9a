"""Takes NumPy's structured arrays apart into one array for each field, and joins them again."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from s2sgrad.core.records import Structured

_CLASSES = (np.ndarray, np.recarray, np.void, np.record)
_NUMBERS = "?bBhHiIlLqQfdFD"


def has_numeric_fields(dtype: Any) -> bool:
    """Whether `dtype` is structured, with fields that are supported and do not overlap."""
    if not (isinstance(dtype, np.dtype) and dtype.names and dtype.fields):
        return False
    end = 0
    for field, offset, *_ in sorted(map(dtype.fields.__getitem__, dtype.names), key=lambda x: x[1]):
        if offset < end or not (field.base.char in _NUMBERS or has_numeric_fields(field.base)):
            return False
        end = offset + field.itemsize
    return True


def columns_of(obj: Any) -> list[Any] | None:
    """Views of the fields of a structured array or a record. None for anything else."""
    is_record = isinstance(obj, np.void)
    if (
        type(obj) not in _CLASSES
        or not has_numeric_fields(obj.dtype)
        or not (is_record or obj.ndim)
    ):
        return None
    array = np.asarray(obj)[None] if is_record else np.asarray(obj)
    return [array[name] for name in obj.dtype.names]


def joined_fields(parts: Structured) -> Any:
    """The inverse of `columns_of`. A derivative has no field for a column that is None."""
    pairs = zip(parts.dtype.names, parts.all_columns, strict=True)
    columns = {name: column for name, column in pairs if column is not None}
    if not columns:
        return None
    rank = min(column.ndim - parts.dtype[name].ndim for name, column in columns.items())
    # A Jacobian has further axes, which may follow those of a field.
    while len({column.shape[:rank] for column in columns.values()}) > 1:
        rank -= 1
    fields = [(name, column.dtype, column.shape[rank:]) for name, column in columns.items()]
    is_alike = fields == [(k, parts.dtype[k].base, parts.dtype[k].shape) for k in parts.dtype.names]
    array = _viewed(columns, parts.dtype, rank) if is_alike else None
    if array is None:
        shape = next(iter(columns.values())).shape[:rank]
        array = np.zeros(shape, parts.dtype if is_alike else fields)
        for name, column in columns.items():
            array[name] = column
    array = array.view(np.recarray) if parts.numpy_class in (np.recarray, np.record) else array
    return array[0] if issubclass(parts.numpy_class, np.void) and rank == 1 else array


def _viewed(columns: dict[str, Any], dtype: Any, rank: int) -> Any:
    """Returns the structured array whose fields these views are, or None."""
    name, first = next(iter(columns.items()))
    owner = first
    while isinstance(owner, np.ndarray) and owner.dtype != dtype:
        owner = owner.base
    if not (isinstance(owner, np.ndarray) and owner.flags.c_contiguous and first.size):
        return None
    start = (first.ctypes.data - dtype.fields[name][1] - owner.ctypes.data) // dtype.itemsize
    array = as_strided(owner.reshape(-1)[start:], first.shape[:rank], first.strides[:rank])
    array = array.view(dtype)
    if any(_place(array[k]) != _place(column) for k, column in columns.items()):
        return None
    return owner if _place(array) == _place(owner) else array


def _place(array: Any) -> Any:
    steps = [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    return array.ctypes.data, array.shape, steps
