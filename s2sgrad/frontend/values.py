"""What an expression evaluates to, when it is not simply a Python object."""

from __future__ import annotations

import enum
import inspect
import itertools
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from types import EllipsisType, ModuleType, NoneType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from s2sgrad.core.trees import leaves
from s2sgrad.frontend.views import View
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, Const, DType, Value

if TYPE_CHECKING:
    from s2sgrad.frontend.context import Frame
    from s2sgrad.frontend.syntax import Definition


class Symbolic:
    """The base of all these. They are leaves to `core.trees`, so none is a dataclass."""

    description = "a value"


class Number(Symbolic):
    """`weak`: a Python number, which takes on the dtype of a NumPy value that it meets."""

    description = "a number"

    def __init__(self, value: Value, weak: bool) -> None:
        self.value, self.weak = value, weak
        self.literal: Any = None  # In a loop: the constant that it was on entry.
        self.is_array = False  # A 0-d array, which unlike a number can be changed in place.
        self.viewed: tuple[Cell, Value] | None = None  # For `a[i, ...]`: `a`, as it was then.


next_age = itertools.count().__next__


@dataclass(eq=False)
class Cell:
    """The memory of one NumPy array. A `State` says which IR value it holds."""

    dtype: DType
    rank: int
    name: str = ""
    initial: Value | None = None  # For an array from outside the function.
    is_written: bool = False  # On any path, through any name.
    is_read_only: bool = False
    window: Window | None = None  # If set, the elements are really those of another array.
    windows: list[Cell] = field(default_factory=list)  # Those that show this one.
    # NumPy keeps it in row-major order if it does so with each of these. None: it may not.
    laid_out_like: list[Array] | None = None
    age: int = field(default_factory=next_age)

    @property
    def owner(self) -> Cell:
        return self if self.window is None else self.window.base.cell.owner


class Array(Symbolic):
    description = "an array"

    def __init__(self, cell: Cell, view: View | None = None) -> None:
        self.cell, self.view = cell, view or View.whole(cell.rank)
        self.dtype, self.rank = cell.dtype, len(self.view.axes)


class Window(NamedTuple):
    """Element `index` is element `offset + dot(index, strides)` of `base` in row-major order."""

    base: Array
    offset: Value
    strides: tuple[Value, ...]


class Closure(Symbolic):
    description = "an inner function"

    def __init__(self, definition: Definition, frame: Frame, defaults: dict[str, Any]) -> None:
        self.definition, self.frame, self.defaults = definition, frame, defaults


class Method(Symbolic):
    description = "a method"

    def __init__(self, function: Any, instance: Any) -> None:
        self.function, self.instance = function, instance


class Range(Symbolic):
    description = "a range"

    def __init__(self, start: Value, stop: Value, step: Value) -> None:
        self.start, self.stop, self.step = start, stop, step


class Elements(Symbolic):
    """What a loop can run over. `at` takes a position as an IR value."""

    description = "an iterator"

    def __init__(self, count: Value, at: Callable[[Value], Any], most: int | None = None) -> None:
        self.count, self.at = count, at
        self.most = most  # If set, positions must be constants, and stay below this.
        self.as_range: Range | None = None  # The same items, where they are consecutive integers.
        self.made_in: object = None  # For an iterator that can still be used: its loop.


class Text(Symbolic):
    """A formatted string with run-time numbers in it: `template.format(*values)`."""

    description = "a string made from run-time values"

    def __init__(self, template: str, values: list[Value]) -> None:
        self.template, self.values = template, values


class Raised(Symbolic):
    description = "an exception"

    def __init__(self, kind: type[BaseException], arguments: list[Any]) -> None:
        self.kind, self.arguments = kind, arguments


class Marker(Symbolic):
    def __init__(self, description: str) -> None:
        self.description = description


UNBOUND = Marker("no value")
UNUSED = Marker("a value that this path never reads")


class Maybe(Symbolic):
    """`value` where `present` holds, and else `otherwise`: None or UNBOUND."""

    def __init__(self, present: Value, value: Any, otherwise: Any) -> None:
        self.present, self.value, self.otherwise = present, value, otherwise


class Conflict(Symbolic):
    """Paths disagree on what this is. That is refused only if it is ever used."""

    def __init__(self, description: str) -> None:
        self.description = description


_IMMUTABLE = (
    *(NoneType, EllipsisType, numbers.Number, str, bytes, range, frozenset, enum.Enum),
    *(type, ModuleType, np.generic, np.dtype, np.ufunc),
)
_WEAK_DTYPES = {bool: BOOL, int: INT, float: FLOAT}


def is_supported(dtype: DType) -> bool:
    return dtype.kind in "biu" or (dtype.kind == "f" and dtype.itemsize in (4, 8))


def number_type(thing: Any) -> tuple[DType, bool] | None:
    """The dtype and weakness of a scalar; None for anything else."""
    if isinstance(thing, Number):
        return thing.value.dtype, thing.weak
    if isinstance(thing, np.generic):
        return (thing.dtype, False) if is_supported(thing.dtype) else None
    return (_WEAK_DTYPES[type(thing)], True) if type(thing) in _WEAK_DTYPES else None


def promoted(types: list[tuple[DType, bool]]) -> tuple[DType, bool]:
    """NumPy's rule, in which a Python number only counts by its kind."""
    dtype = np.result_type(*(each.type(0).item() if weak else each for each, weak in types))
    return dtype, all(weak for _, weak in types)


def type_for_any(numbers: list[Any], is_loop: bool = False) -> tuple[DType, bool]:
    """A type for what is one of `numbers`, of which in a loop the last follows the others.

    It is NumPy's promotion, except that a Python number is not squeezed into a narrow dtype: it
    holds every narrow value, and takes that dtype again on meeting one.
    """
    kinds = [kind for kind in map(number_type, numbers) if kind]
    dtype, weak = promoted(kinds)
    starts = [getattr(x, "literal", x) for x, kind in zip(numbers, kinds, strict=True) if kind[1]]
    # What every pass leaves in float32 is a float32 computation from the start.
    is_replaced = is_loop and not kinds[-1][1] and dtype.kind == "f"
    if dtype in (BOOL, INT, FLOAT) or all(
        is_replaced if x is None else _fits(x, dtype) for x in starts
    ):
        return dtype, weak
    return FLOAT if dtype.kind == "f" else INT, True


def _fits(constant: float, dtype: DType) -> bool:
    if dtype.kind != "f":
        return constant == 0
    size, limits = abs(constant), np.finfo(dtype)
    return not 0 < size < np.inf or float(limits.tiny) <= size <= float(limits.max)


def number(value: Value, weak: bool) -> Any:
    """A scalar: as a Python object if it is constant, so that it can steer the translation."""
    if isinstance(value, Const):
        return value.number if weak else value.dtype.type(value.number)
    return Number(value, weak)


def is_static(thing: Any) -> bool:
    """Whether it is known when compiling, and cannot change behind the compiler's back."""
    parts = [thing.start, thing.stop, thing.step] if isinstance(thing, slice) else leaves(thing)
    return all(
        isinstance(each, _IMMUTABLE)
        or (isinstance(each, slice) and is_static(each))
        or inspect.isroutine(each)
        or _is_numba_type(each)
        for each in parts
    )


def _is_numba_type(thing: Any) -> bool:
    return type(thing).__module__.startswith("numba.core.types")


def describe(thing: Any) -> str:
    if isinstance(thing, Array):
        return f"a {thing.rank}-D {thing.dtype} array"
    if (scalar := number_type(thing)) is not None:
        return {"b": "a bool", "f": "a float"}.get(scalar[0].kind, "an integer")
    if isinstance(thing, Symbolic):
        return thing.description
    if isinstance(thing, tuple | list):
        return f"a {type(thing).__name__} of {len(thing)}"
    return "None" if thing is None else f"an object of type {type(thing).__name__}"
