"""Merges the states at the ends of a branch's arms, or at a loop's entry and back edge."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from s2sgrad.core.records import Complex, Table
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import assemble, children, leaves
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.merging.objects import ObjectMerge, Sources
from s2sgrad.frontend.merging.phis import Edge, Key, Phi
from s2sgrad.frontend.objects.dynamic_lists import Cause, Kind, Rows, joined, kinds_in, spread
from s2sgrad.frontend.values.classify import (
    class_of,
    is_same,
    may_be_boolean,
    may_be_int,
    number_type,
    type_code,
    type_codes,
    type_for_any,
)
from s2sgrad.frontend.values.symbolic import (
    UNBOUND,
    UNUSED,
    Array,
    Buffer,
    Closure,
    ComputedKey,
    Conflict,
    DictView,
    Element,
    Indexed,
    Iterator,
    Marker,
    Maybe,
    Number,
    Object,
    OneOf,
    Partial,
    Range,
    Returned,
    Text,
    bounds_of,
    number,
)
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.facts import INT_MAX, INT_MIN
from s2sgrad.ir.nodes import BOOL, FALSE, INT, TRUE, DType, Value, const
from s2sgrad.primitives.indexing import decode, encode
from s2sgrad.signature.placeholders import Foreign, Symbolic


def merged(
    cx: Context, base: State, edges: list[Edge], joins: dict[Key, Any], cause: Value, since: int
) -> Merge:
    """Merges the edges. Lists that differ in length are first made dynamic on each edge."""
    outside = cx.state
    while True:
        merge = Merge(cx, base, edges, joins, cause, since)
        if not any([_even_out(cx, edges, sources, cause) for sources in merge.uneven]):  # noqa: C419
            cx.state = outside
            return merge


def _even_out(cx: Context, edges: list[Edge], sources: Sources, cause: Value) -> bool:
    lists = [(edge, each) for edge, each in zip(edges, sources, strict=True) if each is not None]
    kinds = []
    for edge, container in lists:
        cx.state = edge.state
        kinds += kinds_in(cx, cx.state.held_by(container))
    if (kind := joined(kinds)) is None:
        return False
    for edge, container in lists:
        held = edge.state.held_by(container)
        if not (isinstance(held, Rows) and held.kind == kind):
            cx.state = edge.state.copy()
            with cx.b.inside(edge.scope):
                spread(cx, container, kind, cause)
            edge.state = cx.state
    return True


class Merge(ObjectMerge):
    """A template of the merged state, which holds a `Phi` for each value that differs.

    `base` is the state before the region, and `joins` keeps the cells that earlier rounds made.
    `cause` is the region's condition or counter. What was made inside has an age from `since` on.
    """

    def __init__(
        self,
        cx: Context,
        base: State,
        edges: list[Edge],
        joins: dict[Key, Any],
        cause: Value,
        since: int,
    ) -> None:
        super().__init__(cx.b, base, edges, joins)
        self.since, self.frames, self.tag_of = since, cx.frames, cx.tag_of
        self.cause, self.chooses_objects = cause, cx.strategy.chooses_objects
        self.is_loop = (
            cause in cx.specializer.loops and cx.specializer.loops[cause].counter is cause
        )
        for variable in dict.fromkeys(key for state in self.states for key in state.variables):
            frame, name = variable if isinstance(variable, tuple) else (None, "")
            # A call that began and ended inside the region is no longer of any concern.
            if frame is None or variable in base.variables or frame in cx.frames:
                objs = [state.variables.get(variable, UNBOUND) for state in self.states]
                value = self.merge_values((variable,), name.strip("<>"), objs)
                self.template.variables[variable] = value
        self.merge_objects()
        self.merge_memory()

    def state(self, values: Mapping[Key, Value]) -> State:
        """Returns the merged state, with each phi replaced by its entry in `values`."""

        def filled(value: Any) -> Any:
            return values[value.key].called(value.name) if isinstance(value, Phi) else value

        def resolved(each: Any) -> Any:
            if isinstance(each, Number | Buffer):
                if isinstance(each, Element) or not isinstance(each.value, Phi):
                    return each
                scalar = copy.copy(each)
                scalar.value = filled(each.value)
                if isinstance(scalar, Number):
                    scalar.type_code = filled(scalar.type_code)
                return scalar
            if isinstance(each, Returned):
                handle = resolved(each.handle)
                return each if handle is each.handle else Returned(each.kind, handle)
            if isinstance(each, OneOf):
                return OneOf(filled(each.tag), each.options) if isinstance(each.tag, Phi) else each
            if isinstance(each, Maybe):
                present, value = filled(each.present), resolved(each.value)
                is_unchanged = present is each.present and value is each.value
                return each if is_unchanged else Maybe(present, value, each.otherwise)
            if isinstance(each, Array):
                axes, operands = encode(each.view.selectors)
                selectors = tuple(decode(axes, [filled(operand) for operand in operands]))
                is_unchanged = selectors == each.view.selectors
                return each if is_unchanged else Array(each.cell, View(selectors, each.view.axes))
            if isinstance(each, slice | Range):
                bounds = resolved(old := bounds_of(each))
                return each if bounds is old else _with_bounds(each, bounds)
            items = children(each) or {}
            new = [resolved(item) for item in items.values()]
            is_unchanged = all(a is b for a, b in zip(new, items.values(), strict=True))
            return each if is_unchanged else assemble(each, items, new)

        state = self.template.copy()
        state.variables = {key: resolved(each) for key, each in state.variables.items()}
        state.objects |= {each: resolved(state.objects[each]) for each in self.merged}
        state.memory = {cell: filled(each) for cell, each in state.memory.items()}
        state.aliases = {pair: filled(each) for pair, each in state.aliases.items()}
        if state.links is not None:
            state.links = {
                cell: [(filled(flag), resolved(other)) for flag, other in links]
                for cell, links in state.links.items()
            }
        return state

    def merge_values(self, key: Key, name: str, objs: list[Any]) -> Any:
        """Returns one abstract value that stands for `objs[k]` on each edge `k`."""
        present = [each for each in objs if each is not UNUSED]
        if not present:
            return UNUSED
        first = present[0]
        is_unanimous = all(is_same(first, each) for each in present)
        if is_unanimous and len(present) == len(objs):
            return first
        if is_unanimous and all(map(self.is_constant, leaves(first))):
            return self.decide(key, first, id(type(first)))
        for each in present:
            if isinstance(each, Conflict):
                conflict = Conflict(each.description, self.causes(each.causes), each.remedy)
                return self.decide(key, conflict, Conflict)
        if any(isinstance(each, Element) for each in present):
            return self.undecided(key, "a 0-d array that is changed in place, on only some paths")
        if isinstance(first, Kind | Cause):
            return first
        absences = [each.otherwise if isinstance(each, Maybe) else each for each in present]
        for otherwise in (UNBOUND, None, *self.starting_values(present)):
            if any(is_same(each, otherwise) for each in absences):
                return self.maybe(key, name, objs, otherwise)
        if any(isinstance(each, Complex) for each in present) and any(map(number_type, present)):
            promoted = [Complex(each, 0.0) if number_type(each) else each for each in objs]
            return self.merge_values(key, name, promoted)
        tables = [each for each in present if isinstance(each, Table)]
        if tables and any(_may_stand_for(each, tables[0]) for each in present):
            return self.merge_values(key, name, [_as_table(each, tables[0]) for each in objs])
        if all(map(number_type, present)):
            return self.number(key, name, objs, *type_for_any(present, self.is_loop))
        sources = [None if each is UNUSED else each for each in objs]
        if all(isinstance(each, Array) for each in present):
            return self.array(key, name, sources)
        if all(isinstance(each, Returned) and each.kind is class_of(first) for each in present):
            handles = [each if each is UNUSED else each.handle for each in objs]
            return Returned(first.kind, self.merge_values((*key, Returned), name, handles))
        are_chosen = self.chooses_objects and not is_unanimous and all(map(self.is_option, present))
        if all(isinstance(each, Object) for each in present) and not are_chosen:
            return self.object(key, name, tuple(sources))
        if isinstance(first, Buffer):
            return self.buffer(key, name, sources)
        if all(map(self.is_option, present)):
            return self.one_of(key, name, objs)
        if {class_of(each) for each in present} in ({slice}, {range}):
            bounds = [each if each is UNUSED else bounds_of(each) for each in objs]
            return _with_bounds(first, self.merge_values((*key, slice), name, bounds))
        parts = [children(each) for each in present]
        if any(
            isinstance(x, ComputedKey) and x.age >= self.since for each in parts for x in each or ()
        ):
            return self.conflict(key, present)
        if parts[0] is not None and all(
            type(each) is type(first) and list(items or ()) == list(parts[0])
            for each, items in zip(present, parts, strict=True)
        ):
            rows = [children(each) or {} for each in objs]
            items = [
                self.merge_values(
                    (*key, k),
                    name if isinstance(first, Rows) and k != "count" else f"{name}_{k}",
                    [row.get(k, UNUSED) for row in rows],
                )
                for k in parts[0]
            ]
            return assemble(first, parts[0], items)
        return self.conflict(key, present)

    def is_constant(self, obj: Any) -> bool:
        """Whether `obj` is still valid after the region, with no phi."""
        if isinstance(obj, Closure) and obj.frame in self.frames and is_static(obj.defaults):
            return True
        if isinstance(obj, Partial) and obj.age >= self.since:
            return all(map(self.is_constant, leaves([obj.function, obj.arguments, obj.keywords])))
        if isinstance(obj, slice):
            return all(
                self.is_visible(x.value) if isinstance(x, Number) else self.is_constant(x)
                for x in bounds_of(obj)
            )
        if isinstance(obj, Object):
            return self.outlives(obj)
        if isinstance(
            obj, Closure | Partial | Iterator | Range | Text | DictView | Indexed | Returned
        ):
            return obj.age < self.since
        return isinstance(obj, Foreign | Marker) or not isinstance(obj, Symbolic)

    def is_option(self, obj: Any) -> bool:
        if isinstance(obj, OneOf):
            return all(map(self.is_constant, obj.options.values()))
        return self.is_constant(obj) and not number_type(obj) and children(obj) is None

    def one_of(self, key: Key, name: str, objs: list[Any]) -> OneOf:
        tags: list[Value | None] = []
        options: dict[int, Any] = {}
        for each in objs:
            if each is UNUSED or isinstance(each, OneOf):
                tags.append(getattr(each, "tag", None))
                options |= getattr(each, "options", {})
                continue
            tags.append(const(self.tag_of(each)))
            options[self.tag_of(each)] = each
        self.decisions[key] = frozenset(options)
        return OneOf(self.scalar((*key, OneOf), name, tags, INT), options)

    def causes(self, earlier: tuple[Value, ...]) -> tuple[Value, ...]:
        return (*earlier, self.cause) if self.is_loop and self.cause not in earlier else earlier

    def starting_values(self, objs: list[Any]) -> list[Any]:
        """Finds the 0 of `total = 0`, where only some arms do `total += row`. Loops are peeled."""
        starts = [each.otherwise for each in objs if isinstance(each, Maybe)]
        if not self.is_loop and any(isinstance(each, Array) for each in objs):
            starts += objs
        return [each for each in starts if type(each) in (int, float)][:1]

    def buffer(self, key: Key, name: str, buffers: list[Buffer | None]) -> Buffer:
        values = [None if each is None else each.value for each in buffers]
        first, *others = (each for each in values if each is not None)
        (size,) = first.shape
        is_steady = self.is_visible(size) and all(each.shape[0] is size for each in others)
        return Buffer(
            self.phi(Phi(key, first.dtype, [size if is_steady else None], name, values.__getitem__))
        )

    def maybe(self, key: Key, name: str, objs: list[Any], otherwise: Any) -> Any:
        flags: list[Value | None] = []
        values = []
        for each in objs:
            if isinstance(each, Maybe) and is_same(each.otherwise, otherwise):
                flags.append(each.present)
                values.append(each.value)
            else:
                is_absent = is_same(each, otherwise)
                flags.append(None if each is UNUSED else FALSE if is_absent else TRUE)
                values.append(UNUSED if is_absent else each)
        present = self.scalar((*key, otherwise), f"has_{name}", flags, BOOL)
        if present is FALSE:
            return otherwise
        return Maybe(present, self.merge_values((*key, Maybe), name, values), otherwise)

    def number(self, key: Key, name: str, objs: list[Any], dtype: DType, weak: bool) -> Any:
        is_huge = any(type(each) is int and not INT_MIN <= each <= INT_MAX for each in objs)
        if is_huge and dtype.kind != "f":
            return self.decide(key, Conflict("an integer beyond 64 bits on one path"), Conflict)
        values = [None if each is UNUSED else _as_value(each, dtype) for each in objs]
        has_integers = any(map(may_be_int, objs))
        self.decisions[key] = dtype, weak, has_integers
        first, *later = (each for each in objs if each is not UNUSED)
        has_codes = type_codes([first, *later]) is not None
        # `1` and `1.0` are one value, but still need a phi for their types.
        merged = self.scalar((*key, Number), name, values, dtype, always=has_codes)
        result = number(merged, weak, may_be_int=has_integers)
        if isinstance(result, Number):
            literal = getattr(first, "literal", first)
            if all(getattr(each, "literal", None) is literal for each in later):
                result.literal = literal
            result.identities = frozenset().union(*(getattr(x, "identities", ()) for x in objs))
            if has_codes:
                codes = [None if each is UNUSED else type_code(each) for each in objs]
                result.type_code = self.scalar((*key, type), f"{name}_type", codes, INT)
                result.may_be_boolean = any(map(may_be_boolean, objs))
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
        array = Array(cell, self.view(key, name, views))
        array.is_whole_view = any(each.is_whole_view for each in present)
        return self.decide(key, array, cell)


def _as_value(obj: Any, dtype: DType) -> Value:
    return obj.value if isinstance(obj, Number) else const(obj, dtype)


def _with_bounds(like: slice | range | Range, bounds: tuple[Any, ...]) -> slice | Range:
    if isinstance(like, slice):
        return slice(*bounds)
    return Range(*(_as_value(x, INT) for x in bounds))


def _may_stand_for(obj: Any, table: Table) -> bool:
    """Whether `obj` is an array that can merge with `table`, whose labels hold on every path."""
    labels = table.all_labels
    are_fixed = all(x.positions is None and isinstance(x.index, Foreign) for x in labels)
    return isinstance(obj, Array) and obj.rank == len(labels) and are_fixed


def _as_table(obj: Any, like: Table) -> Any:
    is_array = _may_stand_for(obj, like)
    return Table(like.pandas_class, obj, like.all_labels, False) if is_array else obj
