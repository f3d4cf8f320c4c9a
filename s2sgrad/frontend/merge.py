"""One state that describes several: the ends of a branch, or the entry and the end of a loop."""

import copy
from collections.abc import Mapping
from typing import Any

from s2sgrad.core.trees import assemble, children, leaves
from s2sgrad.frontend.holes import Edge, Hole, Key
from s2sgrad.frontend.merge_memory import MemoryMerge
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
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.facts import INT_MAX, INT_MIN
from s2sgrad.ir.nodes import BOOL, FALSE, TRUE, DType, Value, const
from s2sgrad.primitives.indexing import decode, encode


class Merge(MemoryMerge):
    """`base` is the state before the region; `joins` keeps the cells that earlier merges made."""

    def __init__(self, b: Builder, base: State, edges: list[Edge], joins: dict[Key, Cell]) -> None:
        super().__init__(b, base, edges, joins)
        for variable in dict.fromkeys(key for state in self.states for key in state.variables):
            things = [state.variables.get(variable, UNBOUND) for state in self.states]
            name = str(variable[-1]).strip("<>") if isinstance(variable, tuple) else ""
            self.template.variables[variable] = self.thing((variable,), name, things)
        self.merge_memory()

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
        if state.links is not None:
            state.links = {
                cell: [(filled(flag), thing(other)) for flag, other in links]
                for cell, links in state.links.items()
            }
        return state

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
        is_one_cell = self.survives(first.cell) and all(x.cell is first.cell for x in present)
        has_windows = not is_one_cell and any(each.cell.window for each in present)
        if has_windows or len({view.form for view in views if view}) > 1:
            cell = self.join((*key, "copy"), name, first.dtype, first.rank, arrays)
            self.snapshots.add(cell)
            return Array(cell)
        cell = first.cell
        if not is_one_cell:
            wholes = [each and Array(each.cell) for each in arrays]
            cell = self.join(key, name, cell.dtype, cell.rank, wholes)
        return self.decide(key, Array(cell, self.view(key, name, views)), cell)


def _stands_for(thing: Any, otherwise: Any) -> bool:
    return thing is otherwise or (isinstance(thing, Maybe) and thing.otherwise is otherwise)


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Number) and isinstance(b, Number):
        return a.value is b.value and a.weak == b.weak
    is_plain = type(a) is type(b) and (number_type(a) is not None or isinstance(a, str))
    return a is b or (is_plain and repr(a) == repr(b))
