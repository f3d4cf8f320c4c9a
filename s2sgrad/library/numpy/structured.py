"""Structured arrays and their records. A record's columns have a first axis of length 1."""

import operator
from typing import Any

import numpy as np

from s2sgrad.core.records import Structured
from s2sgrad.library.intrinsics import constant, refuse, run_when_compiling
from s2sgrad.library.registry import extends


@run_when_compiling
def _fields(dtype: Any) -> tuple[tuple[Any, tuple[int, ...]], ...]:
    return tuple((dtype[name].base, dtype[name].shape) for name in dtype.names)


@run_when_compiling
def _position(dtype: Any, name: str) -> int:
    if name not in dtype.names:
        raise ValueError(f"no field of name {name}")
    return int(dtype.names.index(name))


@run_when_compiling
def _class_like(kind: type, is_record: bool) -> type:
    has_attributes = kind in (np.recarray, np.record)
    return ((np.ndarray, np.void), (np.recarray, np.record))[has_attributes][is_record]


def _is_record(a: Any) -> bool:
    return issubclass(a.numpy_class, np.void)


def _with_columns(a: Any, columns: Any, is_record: bool) -> Any:
    return Structured(tuple(columns), a.dtype, _class_like(a.numpy_class, is_record))


def _shape_of_columns(a: Any) -> Any:
    shape = a.all_columns[0].shape
    return shape[: len(shape) - len(_fields(a.dtype)[0][1])]


def _is_integer(key: Any) -> bool:
    return isinstance(key, (int, np.integer)) and not isinstance(key, bool)


def _selected(a: Any, key: Any) -> tuple[Any, bool]:
    """The key for each column, and whether it picks one record."""
    keys = key if isinstance(key, tuple) else (key,)
    if isinstance(key, list) and any(isinstance(each, str) for each in key):
        refuse("selecting several fields at once is not supported", "Take them one by one.")
    is_record = len(keys) == a.ndim and all(map(_is_integer, keys))
    if is_record:
        keys = (*keys, None)
    if not any(each is ... for each in keys):
        keys = (*keys, ...)
    return [(*keys, *(slice(None),) * len(axes)) for _, axes in _fields(a.dtype)], is_record


def _field(a: Any, key: Any) -> tuple[Any, Any]:
    """The column that `key` names, and the subscript of it that is `a[key]`."""
    position = _position(a.dtype, key) if isinstance(key, str) else constant(key)
    return a.all_columns[position], 0 if _is_record(a) else ...


def _parts(a: Any, value: Any) -> Any:
    """What each field gets when `value` is assigned to `a`. Fields match by position."""
    count = len(a.all_columns)
    if isinstance(value, list):
        refuse("assigning a list to a structured array is not supported", "Assign it row by row.")
    if isinstance(value, (np.ndarray, np.void)) and value.dtype.names is not None:
        if [axes for _, axes in _fields(value.dtype)] != [axes for _, axes in _fields(a.dtype)]:
            refuse("assigning records with other fields is not supported", "Assign each field.")
        value = tuple([value[name] for name in value.dtype.names])
    elif not isinstance(value, tuple):
        if np.ndim(value):
            refuse("assigning a plain array to records is not supported", "Assign each field.")
        value = (value,) * count
    if len(value) != count:
        raise ValueError("the tuple does not have one item for each field")
    # A part may be a view of a field that is written first.
    return [each.copy() if isinstance(each, np.ndarray) else each for each in value]


@extends(Structured)
class Members:
    all_columns: Any
    dtype: Any
    numpy_class: Any

    @property
    def shape(self) -> Any:
        return () if _is_record(self) else _shape_of_columns(self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        size = 1
        for each in self.shape:
            size *= each
        return size

    def __len__(self) -> Any:
        return len(self.all_columns) if _is_record(self) else self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) or _is_record(self):
            column, part = _field(self, key)
            return column if part is ... else column[part]
        keys, is_record = _selected(self, key)
        return _with_columns(self, map(operator.getitem, self.all_columns, keys), is_record)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str) or _is_record(self):
            column, part = _field(self, key)
            column[part] = value
        else:
            keys, _ = _selected(self, key)
            for column, each, part in zip(self.all_columns, keys, _parts(self, value), strict=True):
                column[each] = part

    def copy(self) -> Any:
        rows: Any = Structured(self.all_columns, self.dtype, np.ndarray)
        rows = np.copy(rows)
        return _with_columns(self, rows.all_columns, _is_record(self))

    def fill(self, value: Any) -> None:
        self[...] = value

    def view(self, type: Any) -> Any:
        if _is_record(self) or type not in (np.ndarray, np.recarray):
            refuse("a view of records with another dtype is not supported", "Stack the fields.")
        return Structured(self.all_columns, self.dtype, type)

    def __getattr__(self, name: str) -> Any:
        if self.numpy_class is not np.void and hasattr(self.numpy_class, name):
            refuse("this attribute of a structured array is not supported", "Use it on a field.")
        raise AttributeError("only a recarray, or code that Numba compiles, has fields by name")


def zeros(shape: Any, dtype: Any) -> Any:
    shape = (shape,) if _is_integer(shape) else tuple(shape)
    if not shape:
        refuse("a structured array with no axes is not supported", "Give it the shape (1,).")
    columns = [np.zeros((*shape, *axes), base) for base, axes in _fields(dtype)]
    return Structured(tuple(columns), dtype, np.ndarray)


def _full(shape: Any, fill_value: Any, dtype: Any) -> Any:
    result = zeros(shape, dtype)
    result[...] = fill_value
    return result


def _zeros_like(a: Any) -> Any:
    return zeros(a.shape, a.dtype).view(_class_like(a.numpy_class, False))


def _array(object: Any, dtype: Any = None) -> Any:
    if not isinstance(object, list):
        return _full(object.shape, object, object.dtype if dtype is None else dtype)
    result = zeros(len(object), dtype)
    for k, item in enumerate(object):
        result[k] = item
    return result


# What stands for NumPy's function if an argument, or the dtype that it is given, is structured.
FUNCTIONS: dict[Any, Any] = {
    np.zeros: zeros,
    np.empty: zeros,
    np.ones: lambda shape, dtype: _full(shape, 1, dtype),
    np.full: _full,
    np.recarray: lambda shape, dtype: zeros(shape, dtype).view(np.recarray),
    np.zeros_like: _zeros_like,
    np.empty_like: _zeros_like,
    np.array: _array,
    np.copy: lambda a: _array(a),
    np.asarray: lambda a: a.view(np.ndarray),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
}
