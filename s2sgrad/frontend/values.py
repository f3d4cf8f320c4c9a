"""What an expression evaluates to, when it is not simply a Python object."""

from __future__ import annotations

import enum
import functools
import inspect
import itertools
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from types import EllipsisType, FunctionType, GeneratorType, ModuleType, NoneType, UnionType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeGuard

import numpy as np

from s2sgrad.core.markers import Wrapper
from s2sgrad.core.records import Complex, Record, Sparse, Stream
from s2sgrad.core.trees import MAPPINGS, leaves
from s2sgrad.frontend.views import View
from s2sgrad.ir.nodes import BOOL, FLOAT, INT, Const, DType, Value

if TYPE_CHECKING:
    from s2sgrad.frontend.arguments import Getter
    from s2sgrad.frontend.context import Frame
    from s2sgrad.frontend.syntax import Definition


next_age = itertools.count().__next__


class Symbolic:
    """The base of all these. They are leaves to `core.trees`, so none is a dataclass."""

    description = "a value"
    age: int

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Self:
        thing = super().__new__(cls)
        thing.age = next_age()
        return thing


class Number(Symbolic):
    """`weak`: a Python number, which takes on the dtype of a NumPy value that it meets."""

    description = "a number"

    def __init__(self, value: Value, weak: bool) -> None:
        self.value, self.weak = value, weak
        self.literal: Any = None  # In a loop: the constant that it was on entry.
        self.may_be_int = False  # A float here, which in Python is an integer on some paths.
        self.is_array = False  # A 0-d array, which unlike a number can be changed in place.
        self.viewed: tuple[Cell, Value] | None = None  # For `a[i, ...]`: `a`, as it was then.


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


class Partial(Symbolic):
    """A bound method, or a `functools.partial`."""

    description = "a function"

    def __init__(self, function: Any, /, *arguments: Any, **keywords: Any) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords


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


class Buffer(Symbolic):
    """An array that no name can refer to, and that therefore needs no cell."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Foreign(Symbolic):
    """An object from outside that only Python can work with."""

    def __init__(self, kind: type, fetch: Getter, name: str = "") -> None:
        self.kind, self.fetch = kind, fetch
        self.description = f"an object of type {kind.__name__}"
        self.name = name or self.description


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
    """What a loop can run over. `at` takes a position as an IR value."""

    def __init__(self, count: Value, at: Callable[[Value], Any], most: int | None = None) -> None:
        self.count, self.at = count, at
        self.most = most  # If set, positions must be constants, and stay below this.
        self.as_range: Range | None = None  # The same items, where they are consecutive integers.
        self.checks: list[Callable[[], None]] = []  # That each list still has its length.


class Indexed(Symbolic):
    """For the library: elements as a sequence, whose items are read only when it is indexed."""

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


class Output(Symbolic):
    """Stands for a number or an array in a tree of results."""

    def __init__(self, position: int, weak: bool = False) -> None:
        self.position, self.weak = position, weak


class Marker(Symbolic):
    def __init__(self, description: str) -> None:
        self.description = description


UNBOUND = Marker("no value")
UNUSED = Marker("a value that this path never reads")
SPOILED = Marker("the contents of an object whose twin has been changed")


class Maybe(Symbolic):
    """`value` where `present` holds, and else `otherwise`: None, UNBOUND or a Python number."""

    def __init__(self, present: Value, value: Any, otherwise: Any) -> None:
        self.present, self.value, self.otherwise = present, value, otherwise


class OneOf(Symbolic):
    """A string, a function or another constant that differs between paths: `options[tag]`."""

    description = "a constant that differs between paths"

    def __init__(self, tag: Value, options: dict[int, Any]) -> None:
        self.tag, self.options = tag, options


class Conflict(Symbolic):
    """Paths disagree on what this is. That is refused only if it is ever used."""

    def __init__(self, description: str, causes: tuple[Value, ...] = ()) -> None:
        self.description = description
        self.causes = causes  # Conditions and loop counters that, as constants, might settle it.


_IMMUTABLE = (
    *(NoneType, EllipsisType, numbers.Number, str, bytes, range, frozenset, enum.Enum),
    *(type, ModuleType, UnionType, np.generic, np.dtype, np.ufunc, np.finfo, np.iinfo, Wrapper),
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


def number(value: Value, weak: bool, *, may_be_int: bool = False) -> Any:
    """A scalar: as a Python object if it is constant, so that it can steer the translation."""
    if isinstance(value, Const):
        return value.number if weak else value.dtype.type(value.number)
    scalar = Number(value, weak)
    scalar.may_be_int = may_be_int
    return scalar


def may_be_int(thing: Any) -> bool:
    kind = number_type(thing)
    return kind is not None and (kind[0].kind != "f" or getattr(thing, "may_be_int", False))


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
    if isinstance(thing, Complex):
        return "a complex array" if isinstance(thing.real, Array) else "a complex number"
    if isinstance(thing, tuple | list):
        return f"a {type(thing).__name__} of {len(thing)}"
    return "None" if thing is None else f"an object of type {type(thing).__name__}"


def is_list(thing: Any) -> TypeGuard[Object]:
    return isinstance(thing, Object) and thing.kind is list


def is_dict(thing: Any) -> TypeGuard[Object]:
    return isinstance(thing, Object) and thing.kind in MAPPINGS


def class_of(thing: Any) -> type:
    """What `type(thing)` would be."""
    if isinstance(thing, Array) or (isinstance(thing, Number) and thing.is_array):
        return np.ndarray
    if isinstance(thing, Object | Foreign | Raised | Sparse | Stream):
        return thing.kind
    if isinstance(thing, Complex):
        part = class_of(thing.real)
        wider: dict[type, type] = {
            float: complex,
            np.float32: np.complex64,
            np.float64: np.complex128,
        }
        return wider.get(part, part)
    if isinstance(thing, Number):
        example = thing.value.dtype.type(0)
        return type(example.item() if thing.weak else example)
    stand_ins = {Range: range, Text: str, Closure: FunctionType, Partial: functools.partial}
    return GeneratorType if isinstance(thing, Iterator) else stand_ins.get(type(thing), type(thing))


def is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Number) and isinstance(b, Number):
        return a.value is b.value and a.weak == b.weak
    if isinstance(a, Closure) and isinstance(b, Closure) and not (a.defaults or b.defaults):
        return a.definition is b.definition and a.frame is b.frame
    is_plain = type(a) is type(b) and (number_type(a) is not None or isinstance(a, str))
    are_dtypes = isinstance(a, np.dtype) and isinstance(b, np.dtype)
    return a is b or ((is_plain or are_dtypes) and repr(a) == repr(b))


def as_number(thing: Any) -> Any:
    """The value of an `IntEnum` or its like. Anything else as it is."""
    return thing.value if isinstance(thing, enum.Enum) and isinstance(thing, int | float) else thing
