"""Translates a function that calls itself to a RECURSIVE region, one for each signature.

An array is passed as its whole root and the integers of its view, so a slice costs O(1), and it
comes back if it is written to. What the function returns is found by fixed-point iteration: at
first a recursive call is taken never to return.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.stack import recursion_limit
from s2sgrad.core.trees import leaves, map_leaves, named_leaves, outline, with_leaves
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.arrays.operands import operand
from s2sgrad.frontend.context import Context, Unreachable
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.values.classify import describe, is_dict, is_list, number_type
from s2sgrad.frontend.values.symbolic import Array, Cell, Element, Number
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.nodes import INT, ZERO, Type, Value
from s2sgrad.ir.regions import RECURSE, RECURSIVE, Label
from s2sgrad.primitives.indexing import decode, encode
from s2sgrad.signature.placeholders import Symbolic

MOST_ROUNDS = 8
# Compiled frames live on the thread's stack, which a higher limit could overrun.
DEEPEST_RECURSION = 10_000

Run = Callable[[Context, Frame, dict[str, Any]], Any]


def signature(cx: Context, arguments: dict[str, Any]) -> Hashable:
    """The specialisation key of a call. Calls with equal keys can share one body."""
    arguments = _by_value(cx, arguments)
    cells = _cells(arguments)

    def kind(obj: Any) -> Hashable:
        if isinstance(obj, Array):
            kinds, order = obj.view.form
            return cells.index(obj.cell), obj.dtype, kinds.replace(":", "s"), order
        return number_type(obj) or (obj if isinstance(obj, str) else id(obj))

    return outline(arguments, kind)


def _by_value(cx: Context, tree: Any) -> Any:
    """Replaces local dicts and lists of known length by Python's own, which cannot be changed."""

    def opened(obj: Any) -> Any:
        held = cx.state.held_by(obj) if is_list(obj) or is_dict(obj) else None
        return _by_value(cx, held) if isinstance(held, list | dict) and obj.fetch is None else obj

    return map_leaves(opened, tree)


def _cells(arguments: dict[str, Any]) -> list[Cell]:
    return list(dict.fromkeys(each.cell for each in leaves(arguments) if isinstance(each, Array)))


def _flatten(cx: Context, arguments: dict[str, Any]) -> list[Value]:
    values = [cx.read(Array(cell)) for cell in _cells(arguments)]
    for obj in leaves(arguments):
        if isinstance(obj, Array):
            values += encode(obj.view.spanned(cx.state.root(obj.cell)).selectors)[1]
        elif isinstance(obj, Element):
            raise UnsupportedError(
                "a recursive function may change this 0-d array", "Use a number."
            )
        elif number_type(obj):
            values.append(operand(cx, obj))
    return values


class _Argument:
    """Stands in a result for an array that was passed in, by its position among the arguments."""

    def __init__(self, place: int) -> None:
        self.place = place

    def __repr__(self) -> str:
        return f"argument {self.place}"


@dataclass
class _Summary:
    """What a call does, as its caller sees it."""

    result: Any  # A tree, with an example for each number and array.
    written: list[int]  # Positions among the cells of the arguments.
    shares: bool  # Whether an array in the result may overlap one from before the call.

    def key(self) -> Hashable:
        def kind(obj: Any) -> Hashable:
            is_array = isinstance(obj, Array)
            return (obj.dtype, obj.rank) if is_array else number_type(obj) or repr(obj)

        return outline(self.result, kind), tuple(self.written), self.shares


class Recursion:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.label = frame, Label(frame.definition.name)
        self.summary: _Summary | None = None
        self.depth: Value = ZERO
        self.passed_together: set[frozenset[int]] = set()  # Argument cells that may overlap.
        self.enclosing: list[Cell] = []  # Arrays that it writes to without being passed them.

    def begin(self, cx: Context, arguments: dict[str, Any], run: Run) -> Any:
        b, before, self.frame.recursion = cx.b, cx.state, self
        arguments = _by_value(cx, arguments)
        self._operands(cx, arguments)
        for _ in range(MOST_ROUNDS):
            assumed, scope = self._assumptions(), b.scope(repeats=True)
            cx.state = before.copy()
            with b.inside(scope):
                scope.block.yields = self._body(cx, arguments, run, before)
            cx.state = before
            if self._assumptions() == assumed:
                break
        else:
            raise UnsupportedError(
                f"the result of {self.label} never reaches one fixed type",
                "Return the same kind of value from every call.",
            )
        operands, types = self._operands(cx, arguments), self._types(arguments)
        results = b.region(RECURSIVE, operands, [scope], types, label=self.label).results
        return self._receive(cx, arguments, results)

    def call_again(self, cx: Context, arguments: dict[str, Any]) -> Any:
        arguments = _by_value(cx, arguments)
        operands = self._operands(cx, arguments)
        call = cx.b.region(RECURSE, operands, [], self._types(arguments), label=self.label)
        return self._receive(cx, arguments, call.results)

    def _assumptions(self) -> Hashable:
        return (
            self.summary and self.summary.key(),
            frozenset(self.passed_together),
            len(self.enclosing),
        )

    def _operands(self, cx: Context, arguments: dict[str, Any]) -> list[Value]:
        cells = _cells(arguments)
        if not set(self.enclosing).isdisjoint(cells):
            raise self._side_effect()
        for k, cell in enumerate(cells):
            overlapping = cx.state.overlapping(cell)
            self.passed_together |= {frozenset((j, k)) for j in range(k) if cells[j] in overlapping}
        depths = [frame.recursion.depth for frame in cx.frames if frame.recursion is not None]
        enclosing = [cx.state.root(cell) for cell in self.enclosing]
        return [depths[-1] + 1 if depths else ZERO, *enclosing, *_flatten(cx, arguments)]

    def _body(self, cx: Context, arguments: dict[str, Any], run: Run, before: State) -> list[Value]:
        self.depth = cx.b.parameter(Type(INT), "depth")
        for cell in self.enclosing:
            cx.state.memory[cell] = cx.b.parameter(_type_of(cell), cell.name)
        outer = _cells(arguments)
        inner, own = self._parameters(cx, arguments)
        for k, cell in enumerate(outer):
            # The caller's own name for an array does not follow writes made through the parameter.
            if self.summary is not None and k in self.summary.written:
                cx.state.memory.update(dict.fromkeys(before.overlapping(cell)))
        for j, k in self.passed_together:
            cx.state.add_overlap(own[j], {own[k]})
        start = cx.state.copy()
        try:
            limit = min(recursion_limit.users(), DEEPEST_RECURSION)
            cx.require(self.depth < limit, RecursionError, "maximum recursion depth exceeded")
            result = _by_value(cx, map_leaves(cx.definite, run(cx, self.frame, inner)))
        except Unreachable:
            self.summary = None
            return []
        self._check_effects(cx, start, own, result)
        finals = [cx.read(Array(cell)) for cell in own]
        written = [k for k, cell in enumerate(own) if finals[k] is not start.root(cell)]
        given = [each if isinstance(each, Array) else None for each in leaves(inner)]
        result = map_leaves(
            lambda x: _Argument(given.index(x)) if isinstance(x, Array) and x in given else x,
            result,
        )
        older = {*start.memory, *cx.inputs.cells.values()}
        returned = [each.cell for each in leaves(result) if isinstance(each, Array)]
        shares = any(older & cx.state.overlapping(cell) for cell in returned)
        self.summary = _Summary(result, written, shares or len(set(returned)) < len(returned))
        values = [operand(cx, each) for each in leaves(result) if _is_numeric(each)]
        return values + [finals[k] for k in written] + [cx.state.root(c) for c in self.enclosing]

    def _parameters(
        self, cx: Context, arguments: dict[str, Any]
    ) -> tuple[dict[str, Any], list[Cell]]:
        b, cells = cx.b, {}
        for cell in _cells(arguments):
            root = b.parameter(_type_of(cell), cell.name)
            cells[cell] = cx.state.allocate(root).cell

        def inner(name: str, obj: Any) -> Any:
            if isinstance(obj, Array):
                root = cx.state.root(cells[obj.cell])
                axes, operands = encode(obj.view.spanned(root).selectors)
                parameters = [b.parameter(Type(INT), f"{name}_at") for _ in operands]
                return Array(cells[obj.cell], View(tuple(decode(axes, parameters)), obj.view.axes))
            kind = number_type(obj)
            return obj if kind is None else Number(b.parameter(Type(kind[0]), name), kind[1])

        objs = [inner(*pair) for pair in named_leaves(arguments, "")]
        return with_leaves(arguments, objs), list(cells.values())

    def _check_effects(self, cx: Context, start: State, own: list[Cell], result: Any) -> None:
        outer = [
            x for x in dict.fromkeys([*start.memory, *cx.inputs.cells.values()]) if x not in own
        ]
        changed = [cell for cell in outer if cx.state.stored(cell) is not start.stored(cell)]
        self.enclosing += [cell for cell in changed if cell not in self.enclosing]
        is_aliased = any(start.overlapping(cell) != {cell} for cell in changed)
        is_rebound = any(
            cx.state.variables.get(key) is not old for key, old in start.variables.items()
        )
        older = [x for x in cx.state.objects if x in start.objects or x.fetch is not None]
        is_changed = any(cx.state.objects[each] is not start.held_by(each) for each in older)
        if is_aliased or is_rebound or is_changed:
            raise self._side_effect()
        for obj in leaves(result):
            if isinstance(obj, Symbolic) and not _is_numeric(obj):
                raise UnsupportedError(
                    f"the recursive function {self.label} returns {describe(obj)}",
                    "Return numbers, arrays and tuples of them.",
                )

    def _side_effect(self) -> UnsupportedError:
        return UnsupportedError(
            f"the recursive function {self.label} changes an outer variable or object, or an "
            "outer array that it may also know by another name",
            "Pass the array as an argument only, or return the new value.",
        )

    def _types(self, arguments: dict[str, Any]) -> list[Type]:
        if self.summary is None:
            return []
        results = filter(_is_numeric, leaves(self.summary.result))
        types = [_type_of(x) if isinstance(x, Array) else Type(_kind(x)[0]) for x in results]
        return types + [_type_of(cell) for cell in self._written(self.summary, arguments)]

    def _written(self, summary: _Summary, arguments: dict[str, Any]) -> list[Cell]:
        return [_cells(arguments)[k] for k in summary.written] + self.enclosing

    def _receive(self, cx: Context, arguments: dict[str, Any], results: list[Value]) -> Any:
        if self.summary is None:
            # The call never returns: it raises, if only for its depth.
            cx.fail(RecursionError, "maximum recursion depth exceeded")
        written = self._written(self.summary, arguments)
        for cell, value in zip(written, results[len(results) - len(written) :], strict=True):
            cx.state.write(cx.b, Array(cell), value)
        values, shares = iter(results), self.summary.shares

        def received(example: Any) -> Any:
            if isinstance(example, _Argument):
                return leaves(arguments)[example.place]
            if not _is_numeric(example):
                return example
            obj = cx.wrap(next(values), weak=not isinstance(example, Array) and _kind(example)[1])
            if isinstance(obj, Array) and shares:
                everything = {*cx.state.memory, *cx.inputs.cells.values()}
                cx.state.add_overlap(
                    obj.cell, {cell for cell in everything if cell.dtype == obj.dtype}
                )
            return obj

        return cx.thawed(map_leaves(received, self.summary.result))


def _type_of(array: Cell | Array) -> Type:
    return Type(array.dtype, (None,) * array.rank)


def _is_numeric(obj: Any) -> bool:
    return isinstance(obj, Array) or number_type(obj) is not None


def _kind(scalar: Any) -> tuple[Any, bool]:
    kind = number_type(scalar)
    assert kind is not None
    return kind
