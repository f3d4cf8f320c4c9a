"""One state that describes several: the ends of a branch, or the entry and the end of a loop.

Whatever differs between them becomes a `Hole`, which the region turns into a channel.
"""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from s2sgrad.core.trees import assemble, children, leaves
from s2sgrad.frontend.state import State
from s2sgrad.frontend.values import (
    UNBOUND,
    UNUSED,
    Array,
    Cell,
    Conflict,
    Maybe,
    Number,
    Symbolic,
    describe,
    number,
    number_type,
    type_for_any,
)
from s2sgrad.frontend.views import View
from s2sgrad.ir.builder import Builder, Sizes
from s2sgrad.ir.facts import INT_MAX, INT_MIN, Facts
from s2sgrad.ir.nodes import BOOL, FALSE, TRUE, Const, DType, Type, Value, const, known
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.indexing import decode, encode

Key = tuple[Hashable, ...]


@dataclass
class Edge:
    state: State
    facts: Facts


class Hole(Value):
    """`feed(k)` emits its value on edge `k`, or gives None if that edge has none."""

    def __init__(
        self, key: Key, dtype: DType, sizes: Sizes, name: str, feed: Callable[[int], Value | None]
    ) -> None:
        super().__init__(dtype, name=name)
        self.key, self.sizes, self.feed = key, tuple(sizes), feed
        self.kind = Type(dtype, tuple(None if size is None else known(size) for size in sizes))


class Merge:
    """`base` is the state before the region; `joins` keeps the cells that earlier merges made."""

    def __init__(self, b: Builder, base: State, edges: list[Edge], joins: dict[Key, Cell]) -> None:
        self.b, self.base, self.edges, self.joins = b, base, edges, joins
        self.states = [edge.state for edge in edges]
        self.holes: dict[Key, Hole] = {}
        self.decisions: dict[Key, Hashable] = {}  # A loop has settled once these repeat.
        self.sources: dict[Cell, list[Array | None]] = {}  # Of each new cell, on each edge.
        self.snapshots: set[Cell] = set()  # New cells that hold a copy, not the array itself.
        self.template = State()
        for variable in dict.fromkeys(key for state in self.states for key in state.variables):
            things = [state.variables.get(variable, UNBOUND) for state in self.states]
            name = str(variable[-1]).strip("<>") if isinstance(variable, tuple) else ""
            self.template.variables[variable] = self.thing((variable,), name, things)
        self.merge_memory()

    def feed(self, edge: int, keys: Sequence[Key]) -> list[Value]:
        holes = [self.holes[key] for key in keys]
        values = [(hole, hole.feed(edge)) for hole in holes]
        return [self.b.placeholder(hole.kind) if value is None else value for hole, value in values]

    def state(self, values: Mapping[Key, Value]) -> State:
        """The merged state, with its holes filled."""

        def filled(value: Any) -> Any:
            return values[value.key].called(value.name) if isinstance(value, Hole) else value

        def thing(each: Any) -> Any:
            if isinstance(each, Number):
                if not isinstance(each.value, Hole):
                    return each
                scalar = copy.copy(each)
                scalar.value = filled(each.value)
                return scalar
            if isinstance(each, Maybe):
                present, value = filled(each.present), thing(each.value)
                is_same = present is each.present and value is each.value
                return each if is_same else Maybe(present, value, each.otherwise)
            if isinstance(each, Array):
                axes, operands = encode(each.view.selectors)
                selectors = tuple(decode(axes, [filled(operand) for operand in operands]))
                is_same = selectors == each.view.selectors
                return each if is_same else Array(each.cell, View(selectors, each.view.axes))
            items = children(each) or {}
            new = [thing(item) for item in items.values()]
            is_same = all(a is b for a, b in zip(new, items.values(), strict=True))
            return each if is_same else assemble(type(each), items, new)

        state = self.template.copy()
        state.variables = {key: thing(each) for key, each in state.variables.items()}
        state.memory = {cell: filled(each) for cell, each in state.memory.items()}
        state.aliases = {pair: filled(each) for pair, each in state.aliases.items()}
        return state

    # Variables

    def thing(self, key: Key, name: str, things: list[Any]) -> Any:
        present = [each for each in things if each is not UNUSED]
        if not present:
            return UNUSED
        first = present[0]
        is_unanimous = all(_is_same(first, each) for each in present)
        if is_unanimous and len(present) == len(things):
            return first
        if is_unanimous and (
            first is UNBOUND or not any(isinstance(x, Symbolic) for x in leaves(first))
        ):
            return self.decide(key, first, id(type(first)))
        for each in present:
            if isinstance(each, Conflict):
                return self.decide(key, each, Conflict)
        for otherwise in (UNBOUND, None):
            if any(_stands_for(each, otherwise) for each in present):
                return self.maybe(key, name, things, otherwise)
        if all(map(number_type, present)):
            return self.number(
                key, name, things, *type_for_any(present, is_loop=len(self.edges) > 2)
            )
        if all(isinstance(each, Array) for each in present):
            return self.array(key, name, [None if each is UNUSED else each for each in things])
        parts = [children(each) for each in present]
        if parts[0] is not None and all(
            type(each) is type(first) and list(items or ()) == list(parts[0])
            for each, items in zip(present, parts, strict=True)
        ):
            rows = [children(each) or {} for each in things]
            items = [
                self.thing((*key, k), f"{name}_{k}", [row.get(k, UNUSED) for row in rows])
                for k in parts[0]
            ]
            return assemble(type(first), parts[0], items)
        return self.conflict(key, present)

    def decide(self, key: Key, thing: Any, decision: Hashable) -> Any:
        self.decisions[key] = decision
        return thing

    def conflict(self, key: Key, things: list[Any]) -> Any:
        kinds = list(dict.fromkeys(map(describe, things)))
        text = f"{kinds[0]} on one path and {kinds[1] if kinds[1:] else 'another'} on another"
        return self.decide(key, Conflict(text), Conflict)

    def maybe(self, key: Key, name: str, things: list[Any], otherwise: Any) -> Any:
        flags: list[Value | None] = []
        values = []
        for each in things:
            if isinstance(each, Maybe) and each.otherwise is otherwise:
                flags.append(each.present)
                values.append(each.value)
            else:
                flags.append(None if each is UNUSED else FALSE if each is otherwise else TRUE)
                values.append(UNUSED if each is otherwise else each)
        present = self.scalar((*key, otherwise), f"has_{name}", flags, BOOL)
        if present is FALSE:
            return otherwise
        return Maybe(present, self.thing((*key, Maybe), name, values), otherwise)

    def number(self, key: Key, name: str, things: list[Any], dtype: DType, weak: bool) -> Any:
        is_huge = any(type(each) is int and not INT_MIN <= each <= INT_MAX for each in things)
        if is_huge and dtype.kind != "f":
            return self.decide(key, Conflict("an integer beyond 64 bits on one path"), Conflict)
        values = [
            None
            if each is UNUSED
            else each.value
            if isinstance(each, Number)
            else const(each, dtype)
            for each in things
        ]
        self.decisions[key] = dtype, weak
        merged = self.scalar((*key, Number), name, values, dtype)
        result = number(merged, weak)
        if isinstance(result, Number):
            first, *later = (each for each in things if each is not UNUSED)
            if all(
                getattr(each, "literal", None) is getattr(first, "literal", first) for each in later
            ):
                result.literal = getattr(first, "literal", first)
            result.is_array = any(getattr(each, "is_array", False) for each in things)
        return result

    def scalar(self, key: Key, name: str, values: Sequence[Value | None], dtype: DType) -> Value:
        present = [each for each in values if each is not None]
        if all(each is present[0] for each in present) and self.is_visible(present[0]):
            return present[0]

        def feed(edge: int) -> Value | None:
            value = values[edge]
            return None if value is None else convert(value, dtype=dtype)

        return self.hole(Hole(key, dtype, (), name, feed))

    def hole(self, hole: Hole) -> Hole:
        self.holes[hole.key] = hole
        self.decisions[hole.key] = hole.dtype, hole.sizes
        return hole

    def is_visible(self, value: Value) -> bool:
        return isinstance(value, Const) or any(
            value.block is scope.block for scope in self.b.scopes
        )

    def survives(self, cell: Cell) -> bool:
        return cell in self.base.memory or cell.initial is not None

    # Arrays

    def array(self, key: Key, name: str, arrays: list[Array | None]) -> Any:
        present = [each for each in arrays if each is not None]
        first = present[0]
        if any((each.dtype, each.rank) != (first.dtype, first.rank) for each in present):
            return self.conflict(key, present)
        views = [None if each is None else each.view for each in arrays]
        if len({view.form for view in views if view}) > 1:
            roots = [
                None if each is None else state.stored(each.cell)
                for each, state in zip(arrays, self.states, strict=True)
            ]
            views = [
                v if v is None or r is None else v.spanned(r)
                for v, r in zip(views, roots, strict=True)
            ]
        if len({view.form for view in views if view}) > 1:
            cell = self.join((*key, "copy"), name, first.dtype, first.rank, arrays)
            self.snapshots.add(cell)
            return Array(cell)
        cell = first.cell
        if not self.survives(cell) or any(each.cell is not cell for each in present):
            wholes = [each and Array(each.cell) for each in arrays]
            cell = self.join(key, name, cell.dtype, cell.rank, wholes)
        axes, order = next(view.form for view in views if view)
        rows = [None if view is None else encode(view.selectors)[1] for view in views]
        operands = [
            self.scalar(
                (*key, axes, k), f"{name}_at", [row[k] if row else None for row in rows], each.dtype
            )
            for k, each in enumerate(next(row for row in rows if row is not None))
        ]
        return self.decide(key, Array(cell, View(tuple(decode(axes, operands)), order)), cell)

    def join(
        self, key: Key, name: str, dtype: DType, rank: int, arrays: list[Array | None]
    ) -> Cell:
        def identity(each: Array | None) -> Hashable:
            return each and (each.cell, each.view)

        for cell, sources in self.sources.items():
            if list(map(identity, sources)) == list(map(identity, arrays)):
                return cell
        cell = self.joins.setdefault((*key, dtype, rank), Cell(dtype, rank, name))
        self.sources[cell] = arrays
        return cell

    def merge_memory(self) -> None:
        kept = [
            c for c in dict.fromkeys(c for s in self.states for c in s.memory) if self.survives(c)
        ]
        related = [cell for state in self.states for pair in state.aliases for cell in pair]
        related += [cell for state in self.states for tie in state.ties for cell in tie]
        related += [each.cell for sources in self.sources.values() for each in sources if each]
        related = [cell for cell in dict.fromkeys(related) if self.survives(cell)]
        moved = {
            cell for cell in related if all(self.is_held(cell, k) for k in range(len(self.states)))
        }
        for cell in dict.fromkeys(kept + related):
            is_owed = [cell not in moved and self.is_owed(cell, k) for k in range(len(self.states))]
            self.contents(cell, [Array(cell)] * len(self.states), is_owed)
        for cell, sources in self.sources.items():
            self.contents(cell, sources, [True] * len(sources))
        self.relate(sorted([*related, *self.sources], key=lambda cell: cell.age))
        younger = {cell for _, cell in self.template.aliases}
        self.template.moved = frozenset(cell for cell in moved if self.template.stand_ins(cell))
        self.template.dirty = frozenset(filter(self.is_dirty, younger))
        self.decisions["sets",] = self.template.moved, self.template.dirty, self.template.ties

    def source(self, cell: Cell, edge: int) -> Cell | None:
        """What a cell of the merged state is on one edge."""
        if cell not in self.sources:
            return cell
        array = self.sources[cell][edge]
        return None if array is None else array.cell

    def is_held(self, cell: Cell, edge: int) -> bool:
        """Whether some younger cell of the merged state is certain to be this array."""
        joined = (new for new in self.sources if new not in self.snapshots)
        if any(self.source(new, edge) is cell for new in joined):
            return True
        state = self.states[edge]
        return cell in state.moved and all(self.lives_on(c, edge) for c in state.stand_ins(cell))

    def lives_on(self, cell: Cell, edge: int) -> bool:
        return self.survives(cell) or self.is_held(cell, edge)

    def is_owed(self, cell: Cell, edge: int) -> bool:
        """Whether a stand-in that is about to vanish may hold the latest contents of `cell`."""
        state = self.states[edge]
        return any(c in state.dirty and not self.lives_on(c, edge) for c in state.stand_ins(cell))

    def is_dirty(self, cell: Cell) -> bool:
        sources = [(self.source(cell, k), state) for k, state in enumerate(self.states)]
        is_new = cell in self.sources
        return any(c and (c in s.dirty or (is_new and s.is_outdated(c))) for c, s in sources)

    def contents(self, cell: Cell, arrays: list[Array | None], reads: list[bool]) -> None:
        """`reads`: on which edges the contents are looked for among the stand-ins too."""
        present = [(k, each) for k, each in enumerate(arrays) if each is not None]
        roots = [self.states[k].stored(each.cell) for k, each in present]
        if None in roots:
            self.template.memory[cell] = self.decide((cell,), None, "spoiled")
            return
        if not any(reads) and all(root is roots[0] for root in roots):
            self.template.memory[cell] = roots[0]
            return
        shapes = [(self.edges[k].facts, self.states[k].shape(each)) for k, each in present]

        def steady(axis: int, size: Value) -> Value | None:
            is_usable = self.is_visible(size) if arrays[0] is not None else isinstance(size, Const)
            is_equal = is_usable and all(facts.equal(shape[axis], size) for facts, shape in shapes)
            return size if is_equal else None

        def feed(edge: int) -> Value | None:
            array, state = arrays[edge], self.states[edge]
            if array is None:
                return None
            return state.read(self.b, array) if reads[edge] else state.root(array.cell)

        sizes = [steady(axis, size) for axis, size in enumerate(shapes[0][1])]
        self.template.memory[cell] = self.hole(Hole((cell,), cell.dtype, sizes, cell.name, feed))

    def relate(self, cells: list[Cell]) -> None:
        for older, younger in combinations(cells, 2):
            flags: list[Value | None] = []
            for k, state in enumerate(self.states):
                a, b = self.source(older, k), self.source(younger, k)
                if a is None or b is None:
                    flags.append(FALSE)
                    continue
                is_copy = not self.snapshots.isdisjoint((older, younger))
                if b in (state.overlapping(a) if is_copy else state.tied_to(a)):
                    self.template.tie(older, {younger})
                flags.append(FALSE if is_copy else state.same(a, b))
            if any(flag is not FALSE for flag in flags):
                name = f"{younger.name}_is_{older.name}"
                flag = self.scalar((older, younger), name, flags, BOOL)
                self.template.aliases[older, younger] = self.decide((younger, older), flag, True)


def _stands_for(thing: Any, otherwise: Any) -> bool:
    return thing is otherwise or (isinstance(thing, Maybe) and thing.otherwise is otherwise)


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Number) and isinstance(b, Number):
        return a.value is b.value and a.weak == b.weak
    is_plain = type(a) is type(b) and (number_type(a) is not None or isinstance(a, str))
    return a is b or (is_plain and repr(a) == repr(b))
