"""Records split the values that the IR has no type for into real numbers and arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


class Record:
    """The base of containers that stand for one value, and never change."""


@dataclass(frozen=True, eq=False)
class Complex(Record):
    """A complex number or array. Its parts have one dtype and shape."""

    real: Any
    imag: Any


@dataclass(frozen=True, eq=False)
class Packed(Record):
    """A list, as the rows of an array along `axis`. `kind` is `float` or `int` for Python's own."""

    values: Any
    kind: type | None = None
    axis: range = range(0)  # As long as the axis is deep: an integer would be taken for data.


@dataclass(frozen=True, eq=False)
class Sparse(Record):
    """A SciPy matrix of the class `kind`, compressed by rows or by columns."""

    kind: type
    format: str
    shape: tuple[Any, Any]
    data: Any
    indices: Any
    indptr: Any


@dataclass(frozen=True, eq=False)
class Structured(Record):
    """A structured array or one record of it, as an array for each field."""

    all_columns: tuple[Any, ...]
    dtype: Any
    numpy_class: type


@dataclass(frozen=True, eq=False)
class Labels(Record):
    """One axis of a `Table`: an index of pandas', or what lies at some positions of it."""

    index: Any
    positions: Any = None


@dataclass(frozen=True, eq=False)
class Table(Record):
    """A `Series` or a `DataFrame`. Its fields are named so as not to hide a column."""

    pandas_class: type
    all_values: Any
    all_labels: tuple[Labels, ...]
    is_labelled: Any = True  # Where paths have met: false if it is only the array of its values.


@dataclass(frozen=True, eq=False)
class Stream(Record):
    """A random generator of the class `kind`. `handle` is its index in `Call.objects`."""

    kind: type
    handle: Any


@dataclass(frozen=True, eq=False)
class Held(Record):
    """An object of the class `kind`, whose index in `Call.objects` is known only at run time."""

    kind: type
    handle: Any


@dataclass(frozen=True, eq=False)
class Deferred(Record):
    """`function(*arguments)`, to be called in Python once the arguments have values."""

    function: Any
    arguments: tuple[Any, ...]


class Opaque:
    """An object that only Python can use. `place` is its index in `Call.objects`."""

    def __init__(self, kind: type, place: int) -> None:
        self.kind, self.place = kind, place


def boxed_next(iterator: Iterator[Any]) -> tuple[Any] | None:
    """Returns None at the end, and else the next item in a tuple, since that may be None too."""
    return next(zip(iterator, strict=False), None)
