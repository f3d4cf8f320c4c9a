"""Values that compiled code has no type for, as the real numbers and arrays that make them up."""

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
    """A random generator of the class `kind`, by its place among the objects of the call."""

    kind: type
    handle: Any


@dataclass(frozen=True, eq=False)
class Held(Record):
    """Any object of the class `kind`, by a place among those that is known only at run time."""

    kind: type
    handle: Any


@dataclass(frozen=True, eq=False)
class Deferred(Record):
    """`function(*arguments)`, to be called in Python once the arguments have values."""

    function: Any
    arguments: tuple[Any, ...]


class Opaque:
    """Any other object, by its place among the objects of the call."""

    def __init__(self, kind: type, place: int) -> None:
        self.kind, self.place = kind, place


def boxed_next(iterator: Iterator[Any]) -> tuple[Any] | None:
    """The next item, in a tuple since it may itself be None."""
    return next(zip(iterator, strict=False), None)
