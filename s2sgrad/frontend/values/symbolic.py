"""The abstract values, which stand for whatever is not a constant during partial evaluation."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Record
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.reading.syntax import Definition
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.nodes import Const, DType, Value
from s2sgrad.signature.call import Getter
from s2sgrad.signature.placeholders import Foreign, Symbolic, next_age


class TypeCode(enum.IntEnum):
    """The Python type of a number at run time. An array of several has the least of their codes."""

    FLOAT = 0
    INTEGER = 1
    BOOL = 2
    NUMPY_BOOL = 3


class Number(Symbolic):
    """A run-time scalar. A `weak` one is Python's own, and adopts a NumPy operand's dtype."""

    description = "a number"

    def __init__(self, value: Value, weak: bool) -> None:
        self.value, self.weak = value, weak
        self.literal: Any = None  # In a loop: the constant that it was on entry.
        self.may_be_int = False  # A float here, which in Python is an integer on some paths.
        # If its type in Python depends on the path, and is known: the `TypeCode` that it has now.
        self.type_code: Value | None = None
        self.may_be_boolean = False  # Whether that code may be NumPy's boolean.
        # A 0-d array can be changed in place. These are the ids of those that this one may be.
        self.identities: frozenset[int] = frozenset()

    @property
    def is_array(self) -> bool:
        return bool(self.identities)


class Element(Number):
    """A 0-d array that is changed in place. Its value is that of `home` when it is asked for."""

    def __init__(self, home: Array, read: Callable[[Array], Value]) -> None:
        self.home, self._read = home, read
        super().__init__(read(home), weak=False)
        self.identities = frozenset([self.age])

    @property
    def value(self) -> Value:
        return self._read(self.home)

    @value.setter
    def value(self, value: Value) -> None:
        assert value is self.value, "only a write to `home` changes it"


@dataclass(eq=False)
class Cell:
    """The memory of one NumPy array. A `State` says which IR value it holds."""

    dtype: DType
    rank: int
    name: str = ""
    initial: Value | None = None  # For an array from outside the function.
    is_lasting: bool = False  # Whether it is a global, which outlives the call.
    is_written: bool = False  # On any path, through any name.
    is_overwritten: bool = False  # Whether one write may replace all its elements.
    is_replaced: bool = False  # Whether one does, on every path.
    is_read_only: bool = False
    is_swapped: bool = False  # With its bytes in the other order, any conversion copies it.
    # For an array that NumPy may give as a view: its place in the base, and for a reshape
    # (else None) whether it is a view only of contiguous memory.
    source: tuple[Window, bool | None] | None = None
    window: Window | None = None  # If set, the elements are really those of another array.
    windows: list[Cell] = field(default_factory=list)  # The cells that are windows on this one.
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
        self.is_whole_view = False  # Like `x[:]`: it shows all of an array, but is another object.


def viewed(cell: Cell, view: View) -> Array:
    """Returns a view of `cell` that `is` tells apart from the array, even if it shows all of it."""
    array = Array(cell, view)
    array.is_whole_view = view == View.whole(cell.rank)
    return array


class Window(NamedTuple):
    """Element `index` is element `offset + dot(index, strides)` of `base` in row-major order."""

    base: Array
    offset: Value
    strides: tuple[Value, ...]


class Closure(Symbolic):
    description = "an inner function"

    def __init__(self, definition: Definition, frame: Frame, defaults: dict[str, Any]) -> None:
        self.definition, self.frame, self.defaults = definition, frame, defaults


class Partial(Symbolic):
    """A function with some arguments bound."""

    description = "a function"

    def __init__(self, function: Any, /, *arguments: Any, **keywords: Any) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords


class Method(Partial):
    """A function of a class, bound to its one argument."""


class Object(Symbolic):
    """A list, a dict or an instance. A `State` says what it holds."""

    def __init__(self, kind: type, factory: Any = None) -> None:
        self.kind, self.factory = kind, factory  # A `defaultdict` has a factory.
        self.name, self.description = "", f"an object of type {kind.__name__}"
        # For one from outside the function: how a call finds it, and what it holds at entry.
        self.fetch: Getter | None = None
        self.initial: Callable[[], Any] = dict


@dataclass(frozen=True, eq=False)
class Member(Record):
    """The contents of an item of a long list: each attribute is at `place` in a list of its own."""

    pools: dict[Any, Object]
    place: Any


@dataclass(frozen=True, eq=False)
class Namespace(Record):
    """The contents of `instance.__dict__`."""

    instance: Object


class DictView(Symbolic):
    description = "a view of a dict"

    def __init__(self, mapping: Any, part: str) -> None:
        self.mapping, self.part = mapping, part  # "keys", "values" or "items".


class ComputedKey(Symbolic):
    """Stands among the keys of a dict for one that is no constant."""

    description = "a computed key of a dict"

    def __init__(self, obj: Any) -> None:
        self.obj = obj


class Buffer(Symbolic):
    """An array that no name can refer to, and that therefore needs no cell."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Returned(Foreign):
    """A foreign object that Python returned at run time. `handle` is its index in the call.

    The handle is a float, so that what is computed from the object depends on the call's arguments.
    """

    def __init__(self, kind: type, handle: Any) -> None:
        super().__init__(kind, self._not_yet)
        self.handle = handle

    def _not_yet(self, call: Any) -> Any:
        raise UnsupportedError(
            f"this use of {self.description}, from an unknown function, is not supported",
            "Make the object outside the function, and pass it in.",
        )


class Super(Symbolic):
    description = "super()"

    def __init__(self, after: type, instance: Any) -> None:
        self.after, self.instance = after, instance


class Range(Symbolic):
    description = "a range"

    def __init__(self, start: Value, stop: Value, step: Value) -> None:
        self.start, self.stop, self.step = start, stop, step


class Iterator(Symbolic):
    description = "an iterator"
    made_in: object = None  # While it can still be used: the loop in which it was made.


class Elements(Iterator):
    """An iterable with random access: `at` gives the item at a position, which is an IR value."""

    def __init__(self, count: Value, at: Callable[[Value], Any], most: int | None = None) -> None:
        self.count, self.at = count, at
        self.most = most  # If set, positions must be constants, and stay below this.
        # If set, positions may vary after all, where each of these sequences has like items.
        self.choices: list[Sequence[Any]] | None = None
        self.as_range: Range | None = None  # The same items, where they are consecutive integers.
        self.checks: list[Callable[[], None]] = []  # Each checks that the source is unchanged.
        self.snapshots: int | None = None  # From `checkpoint`. Zero leaves their number open.


class Indexed(Symbolic):
    """`Elements` as a lazy sequence, which the library can index."""

    def __init__(self, source: Elements) -> None:
        self.source = source


class Generator(Iterator):
    """A call that has yet to run. The loop over it becomes the body of each `yield`."""

    def __init__(self, frame: Frame, arguments: dict[str, Any]) -> None:
        self.frame, self.arguments = frame, arguments


class Text(Symbolic):
    """A string made from run-time values: `template` is a tree of outputs into `values`."""

    description = "a string made from run-time values"

    def __init__(self, template: Any, values: list[Value]) -> None:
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
INVALIDATED = Marker("the contents of an object that may alias one that has been changed")


class Maybe(Symbolic):
    """`value` where `present` holds, and else `otherwise`: None, UNBOUND or a Python number."""

    def __init__(self, present: Value, value: Any, otherwise: Any) -> None:
        self.present, self.value, self.otherwise = present, value, otherwise
        self.cases = value, otherwise


class OneOf(Symbolic):
    """A string, a function or another constant that differs between paths: `options[tag]`."""

    description = "a constant that differs between paths"

    def __init__(self, tag: Value, options: dict[int, Any]) -> None:
        self.tag, self.options = tag, options


class Conflict(Symbolic):
    """A value whose type differs between merged paths. It is refused only if it is used."""

    def __init__(self, description: str, causes: tuple[Value, ...] = (), remedy: str = "") -> None:
        self.description, self.remedy = description, remedy
        self.causes = causes  # Conditions and loop counters that, as constants, might resolve it.


def number(value: Value, weak: bool, *, may_be_int: bool = False) -> Any:
    """Wraps an IR scalar. A constant becomes a Python object, so that it can be folded."""
    if isinstance(value, Const):
        return value.number if weak else value.dtype.type(value.number)
    scalar = Number(value, weak)
    scalar.may_be_int = may_be_int
    return scalar


def bounds_of(obj: slice | range | Range) -> tuple[Any, ...]:
    """Start, stop and step, as the user's code sees them."""
    if isinstance(obj, Range):
        return tuple(number(x, weak=True) for x in (obj.start, obj.stop, obj.step))
    return obj.start, obj.stop, obj.step
