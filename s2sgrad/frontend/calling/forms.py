"""Takes abstract values apart into IR values and a static form, and puts them together again.

    (x[i], {"rate": 0.5})    ->    values: x, i, 0.5
                                   form: a tuple of a row of array 0, and a dict with a float

Calls whose arguments have equal forms can share one callee. An array is passed as its whole root
and the integers of its view, so a slice costs O(1).
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from s2sgrad.core.static import is_static, static_key
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.outlines import NotOutlinable
from s2sgrad.frontend.reading.syntax import Definition
from s2sgrad.frontend.values.classify import is_constant_nan, number_type
from s2sgrad.frontend.values.symbolic import (
    Array,
    Cell,
    Closure,
    ComputedKey,
    Number,
    Object,
    Partial,
    Returned,
)
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.facts import INT_MAX
from s2sgrad.ir.nodes import INT, Const, Value, const
from s2sgrad.primitives.indexing import Span
from s2sgrad.signature.placeholders import Foreign, Symbolic


@dataclass(frozen=True)
class _Static:
    key: Hashable
    obj: Any = field(compare=False)


class _Number(NamedTuple):
    weak: bool
    may_be_int: bool
    has_type_code: bool
    may_be_boolean: bool


class _Array(NamedTuple):
    cell: int
    # For each axis of the root: None, "index", or the length and step of a span if constant.
    selectors: tuple[Any, ...]
    axes: tuple[int | None, ...]
    is_whole_view: bool


@dataclass(frozen=True)
class _Tree:
    kind: type
    keys: tuple[_Static, ...]
    items: tuple[Any, ...]
    is_object: bool = False
    factory: Any = None


@dataclass(frozen=True)
class _Seen:
    """A list, a dict or an instance that has come before."""

    place: int


class CallForm(NamedTuple):
    arguments: Any
    variables: tuple[tuple[tuple[Frame, str], Any], ...]  # Of the functions around the callee.


def _static(obj: Any) -> _Static:
    return _Static(static_key(obj), obj)


class Flattener:
    """`cells` and `objects` are those that it has met, and `scalars` all values but arrays."""

    def __init__(
        self, cx: Context, cells: Sequence[Cell] = (), objects: Sequence[Object] = ()
    ) -> None:
        self.cx, self.cells, self.objects = cx, list(cells), list(objects)
        self.scalars: list[Value] = []
        self.names: list[str] = []  # Of the scalars.
        self.labels: dict[Cell, str] = {}  # The first name under which it met each.
        self.lengths: list[int] = []  # The positions of those that are the length of a slice.
        self.integers: list[int] = []  # And of those that are Python's integers.
        self.met: list[Cell | int] = []  # The cells, and the places of the scalars, as they came.
        self.is_result = False  # Constant numbers then stay constants, and closures cannot leave.
        self._closures: list[tuple[Definition, Frame | None]] = []

    def call(self, frame: Frame, arguments: dict[str, Any]) -> "CallForm":
        """The variables that inner functions read are passed like further arguments."""
        self._closures.append((frame.definition, frame.enclosing))
        form, enclosed = self(arguments, ""), dict[tuple[Frame, str], Any]()
        # The list grows as it is walked.
        for definition, scope in self._closures:
            if scope and definition.has_nonlocals:
                raise NotOutlinable
            for name in definition.free_names if scope else ():
                key = scope and scope.owner_of(name), name
                if key[0] and key in self.cx.state.variables and key not in enclosed:
                    enclosed[key[0], name] = self(self.cx.state.variables[key], name)
        return CallForm(form, tuple(enclosed.items()))

    def __call__(self, obj: Any, name: str) -> Any:
        """Gives the form, or raises `NotOutlinable`."""
        if isinstance(obj, Array):
            return self._array(obj, name)
        if isinstance(obj, Number):
            return self._number(obj, name)
        if isinstance(obj, Object):
            return self._object(obj, name)
        if isinstance(obj, Partial):
            return self._tree(
                type(obj), dict(enumerate([obj.function, obj.arguments, obj.keywords])), name
            )
        if isinstance(obj, Closure) and is_static(obj.defaults) and not self.is_result:
            if (obj.definition, obj.frame) not in self._closures:
                self._closures.append((obj.definition, obj.frame))
            return _Static((obj.definition, obj.frame, static_key((*obj.defaults.items(),))), obj)
        if (items := children(obj)) is not None:
            return self._tree(type(obj), items, name)
        kind = number_type(obj)
        if is_constant_nan(obj):
            raise NotOutlinable
        if kind and not self.is_result and kind[0].kind != "b" and not abs(obj) > INT_MAX:
            return self._number(Number(const(obj, kind[0]), kind[1]), name)
        is_fixed = isinstance(obj, Foreign) and not isinstance(obj, Returned)
        if (isinstance(obj, Symbolic) and not is_fixed) or (
            isinstance(obj, slice) and not is_static(obj)
        ):
            raise NotOutlinable
        return _static(obj)

    def in_order(self, arrays: Sequence[Value], scalars: Sequence[Value]) -> list[Value]:
        """Values that stand for its cells and its scalars, in the order of the source."""
        return [
            arrays[self.cells.index(x)] if isinstance(x, Cell) else scalars[x] for x in self.met
        ]

    def _add(self, value: Value, name: str) -> None:
        self.met.append(len(self.scalars))
        self.scalars.append(value)
        self.names.append(name)

    def _number(self, number: Number, name: str) -> _Number:
        if number.is_array:
            raise NotOutlinable
        self.integers += [len(self.scalars)] * (number.weak and number.value.dtype == INT)
        self._add(number.value, name)
        if number.type_code is not None:
            self._add(number.type_code, f"{name}_type")
        has_code = number.type_code is not None
        return _Number(number.weak, number.may_be_int, has_code, number.may_be_boolean)

    def _array(self, array: Array, name: str) -> _Array:
        cell = array.cell
        if cell.window is not None or cell.is_swapped or cell in self.cx.copies.widened:
            raise NotOutlinable
        if cell not in self.cells:
            self.cells.append(cell)
            self.labels[cell] = name
            self.met.append(cell)
        selectors: list[Any] = []
        for each in array.view.selectors:
            if isinstance(each, Span):
                self._add(each.start, f"{name}_start")
                fixed = [x.number if isinstance(x, Const) else None for x in each[1:]]
                if fixed[0] is None:
                    self.lengths.append(len(self.scalars))
                    self._add(each.length, f"{name}_length")
                if fixed[1] is None:
                    self._add(each.step, f"{name}_step")
                selectors.append(tuple(fixed))
            else:
                if each is not None:
                    self._add(each, f"{name}_at")
                selectors.append(None if each is None else "index")
        return _Array(
            self.cells.index(cell), tuple(selectors), array.view.axes, array.is_whole_view
        )

    def _object(self, obj: Object, name: str) -> Any:
        if obj in self.objects:
            return _Seen(self.objects.index(obj))
        # A global's contents are captured only as they are used.
        if any(obj is each for _, each in self.cx.inputs.objects.values()):
            return _static(obj)
        held = self.cx.state.held_by(obj)
        if not isinstance(held, list | dict):
            raise NotOutlinable
        self.cx.outlines.note_read(obj)
        self.objects.append(obj)
        tree = self._tree(obj.kind, children(held) or {}, name)
        return _Tree(tree.kind, tree.keys, tree.items, True, obj.factory)

    def _tree(self, kind: type, items: dict[Any, Any], name: str) -> _Tree:
        if ComputedKey in map(type, items):
            raise NotOutlinable
        forms = [self(each, f"{name}_{key}" if name else str(key)) for key, each in items.items()]
        return _Tree(kind, tuple(map(_static, items)), tuple(forms))


class Assembler:
    """The inverse of a `Flattener`, on other cells, objects and scalars."""

    def __init__(
        self,
        cx: Context,
        cells: Sequence[Cell],
        scalars: Sequence[Value],
        objects: Sequence[Object] = (),
    ) -> None:
        self.cx, self.cells, self.objects = cx, cells, list(objects)
        self._scalars: Iterator[Value] = iter(scalars)

    def __call__(self, form: Any) -> Any:
        if isinstance(form, _Static):
            return form.obj
        if isinstance(form, _Seen):
            return self.objects[form.place]
        if isinstance(form, _Number):
            number = Number(next(self._scalars), form.weak)
            number.may_be_int, number.may_be_boolean = form.may_be_int, form.may_be_boolean
            number.type_code = next(self._scalars) if form.has_type_code else None
            return number
        if isinstance(form, _Array):
            selectors = tuple(map(self._selector, form.selectors))
            array = Array(self.cells[form.cell], View(selectors, form.axes))
            array.is_whole_view = form.is_whole_view
            return array
        keys = [each.obj for each in form.keys]
        if form.is_object:
            self.objects.append(obj := self.cx.new(form.kind, None, form.factory))
            items = list(map(self, form.items))
            contents = items if form.kind is list else dict(zip(keys, items, strict=True))
            self.cx.state.objects[obj] = contents
            return obj
        items = list(map(self, form.items))
        if issubclass(form.kind, Partial):
            return form.kind(items[0], *items[1], **items[2])
        return assemble(form.kind, keys, items)

    def _selector(self, form: Any) -> Any:
        if not isinstance(form, tuple):
            return form and next(self._scalars)
        return Span(
            next(self._scalars), *(next(self._scalars) if x is None else const(x) for x in form)
        )
