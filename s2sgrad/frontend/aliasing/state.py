"""Variables and array memory at one point of the program, and what may alias what.

Where control flow meets, a variable may refer to different arrays on different paths. It then gets
a cell of its own, and `aliases` holds a run-time flag for each older cell that might be the same
array. While the flag is set the younger cell stands in for the older one. So swapped buffers are
plain loop-carried values, and the flags are dead code unless an old name is used again.

`verifier` checks these invariants:

1. A cell holds a value of its own dtype and rank that is in scope, or None once it is invalidated.
2. An alias pairs an older cell with a younger one of the same type, and neither is a window. Its
   flag is a boolean in scope. Two cells that are surely one array have the same other aliases.
3. A link has such a flag, and leads to a view of the cell's rank.
4. Each dirty cell stands in for some cell, and each moved cell has a stand-in.
5. Cells that may overlap are two owners of memory. Objects that may alias are of one class,
   or else one is a list: a dynamic list's pool stands for the objects that were copied into it.
6. Each array and object that a variable leads to has contents, and each view is in scope.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.values.picks import Pick
from s2sgrad.frontend.values.symbolic import Array, Cell, Object
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import closure
from s2sgrad.ir.nodes import FALSE, TRUE, Value
from s2sgrad.primitives.indexing import unraveled

Link = tuple[Value, Array]


class InvalidatedError(UnsupportedError):
    """An array is used after a write to one that may overlap it."""


@dataclass
class State:
    variables: dict[Hashable, Any] = field(default_factory=dict)
    memory: dict[Cell, Value | None] = field(default_factory=dict)  # None: see `may_overlap`.
    aliases: dict[tuple[Cell, Cell], Value] = field(default_factory=dict)  # Older, younger.
    dirty: frozenset[Cell] = frozenset()  # Stand-ins that have been written to.
    moved: frozenset[Cell] = frozenset()  # Cells for which some stand-in's flag is always set.
    # Cells that may overlap in a way that is not tracked. A write to one invalidates the other.
    may_overlap: frozenset[frozenset[Cell]] = frozenset()
    # A name that is a row on one path and a whole array on another holds an overlapping copy.
    # With links, it instead stands for each other array while a run-time flag is set.
    links: dict[Cell, list[Link]] | None = None
    objects: dict[Object, Any] = field(default_factory=dict)
    # Objects that may be one. A change to either invalidates the other.
    may_alias: frozenset[frozenset[Object]] = frozenset()

    def copy(self) -> State:
        variables, memory = dict(self.variables), dict(self.memory)
        return replace(self, variables=variables, memory=memory, objects=dict(self.objects))

    def held_by(self, container: Object) -> Any:
        return self.objects[container] if container in self.objects else container.initial()

    def aliases_of(self, container: Object) -> set[Object]:
        pairs = [pair for pair in self.may_alias if container in pair]
        return {other for pair in pairs for other in pair - {container} or pair}

    def add_aliases(self, container: Object, others: Iterable[Object]) -> None:
        self.may_alias |= {frozenset((container, other)) for other in others}

    def allocate(self, value: Value) -> Array:
        cell = Cell(value.dtype, value.rank)
        self.memory[cell] = value
        return Array(cell)

    def stored(self, cell: Cell) -> Value | None:
        return self.memory.get(cell, cell.initial)

    def root(self, cell: Cell) -> Value:
        value = self.stored(cell)
        if value is None:
            raise InvalidatedError(
                f"{cell.name or 'this array'} may share memory with an array that has been written "
                "to: as a reshape, an item of a list, a view that differs between paths, or "
                "the scratch of a solver's function",
                "Take a .copy() where the two part ways, or write and read through the same one.",
            )
        return value

    def shape(self, array: Array) -> list[Value]:
        return array.view.shape(self.root(array.cell))

    def stand_ins(self, cell: Cell) -> list[Cell]:
        """The younger cells that may be this array. The first whose flag is set has the data."""
        younger = [b for a, b in self.aliases if a is cell]
        return sorted(younger, key=lambda each: -each.age)

    def is_outdated(self, cell: Cell) -> bool:
        return not self.dirty.isdisjoint(self.stand_ins(cell))

    def same(self, a: Cell, b: Cell) -> Value:
        return TRUE if a is b else self.aliases.get((a, b), self.aliases.get((b, a), FALSE))

    def may_overlap_with(self, cell: Cell) -> set[Cell]:
        return {other for pair in self.may_overlap if cell in pair for other in pair} - {cell}

    def links_of(self, array: Array) -> list[Link]:
        links = (self.links or {}).get(array.cell, [])
        return [(flag, Array(other.cell, other.view.then(array.view))) for flag, other in links]

    def overlapping(self, cell: Cell, *, through_links: bool = True) -> set[Cell]:
        """Every cell that may share memory with `cell`, itself included."""
        links = self.links if through_links and self.links else {}
        pairs = [{a, other.cell} for a, each in links.items() for _, other in each]

        def neighbours(one: Cell) -> set[Cell]:
            aliases = [pair for pair in (*self.aliases, *pairs) if one in pair]
            return self.may_overlap_with(one).union([one], *aliases)

        family = closure([cell.owner], lambda each: each.windows)
        near = closure(family, neighbours) if pairs else set().union(*map(neighbours, family))
        return closure(near, lambda each: each.windows)

    def add_overlap(self, cell: Cell, others: set[Cell]) -> None:
        pairs = (frozenset((cell.owner, other.owner)) for other in others)
        self.may_overlap |= {pair for pair in pairs if len(pair) == 2}

    def add_copy(self, copy: Array, original: Array) -> None:
        """Records that `copy` may overlap `original`, and so all that may overlap that."""
        self.add_overlap(copy.cell, self.overlapping(original.cell))

    def holders(self, cell: Cell, via: tuple[Cell, ...]) -> list[Cell]:
        """The cells that may hold the contents of `cell`, in the order in which to try them.

        `via` has the cells whose links led here. Each is then a view, and so is no stand-in.
        """
        others = [each for each in self.stand_ins(cell) if each not in via]
        return others if others and cell in self.moved else [*others, cell]

    def read(
        self, b: Builder, array: Array, pick: Pick | None = None, via: tuple[Cell, ...] = ()
    ) -> Value:
        if array.cell.window is not None:
            return self.read(b, *self._behind(b, array, pick), via)

        def stored_in(holder: Cell) -> Value:
            root = self.root(holder)
            return array.view.read(b, root) if pick is None else pick.read(b, array.view, root)

        def held_by(holder: Cell) -> Value:
            links = self.links_of(Array(holder, array.view))
            cases = [(flag, partial(self.read, b, x, pick, (*via, holder))) for flag, x in links]
            return _first(b, [*cases, (TRUE, partial(stored_in, holder))])

        holders = self.holders(array.cell, via) if self.is_outdated(array.cell) else [array.cell]
        return _first(
            b, [(self.same(array.cell, each), partial(held_by, each)) for each in holders]
        )

    def write(
        self,
        b: Builder,
        array: Array,
        value: Value,
        pick: Pick | None = None,
        when: Value = TRUE,
        via: tuple[Cell, ...] = (),
    ) -> None:
        """Writes where `when` holds to the cell that has the data, and invalidates overlaps."""
        if array.cell.window is not None:
            base, pick = self._behind(b, array, pick)
            return self.write(b, base, value, pick, when, via)

        def written(root: Value) -> list[Value]:
            view = array.view
            return [
                view.written(b, root, value) if pick is None else pick.written(b, view, root, value)
            ]

        def changed(root: Value, condition: Value) -> Value:
            return b.branch(condition, partial(written, root), lambda: [root])[0]

        for cell in self.overlapping(array.cell):
            cell.is_written = True
        holders = self.holders(array.cell, via)
        for holder in holders:
            is_it = TRUE if holder is holders[-1] else self.same(array.cell, holder)
            is_own = when & is_it
            for flag, other in self.links_of(Array(holder, array.view)):
                self.write(b, other, value, pick, is_own & flag, (*via, holder))
                is_own &= ~flag
            self.memory[holder] = changed(self.root(holder), is_own).called(holder.name)
            self.memory.update(dict.fromkeys(self.may_overlap_with(holder)))
            when &= ~is_it
        self.dirty |= {younger for _, younger in self.aliases if younger in holders}
        return None

    def _behind(self, b: Builder, array: Array, pick: Pick | None) -> tuple[Array, Pick]:
        """Maps an access to a window to the same elements of its base array."""
        assert array.cell.window is not None
        (base, offset, strides), pick = array.cell.window, pick or Pick()
        position = pick.coordinates(b, array.view, self.root(array.cell)).values()
        flat = sum((at * stride for at, stride in zip(position, strides, strict=True)), offset)
        indices = unraveled(flat, self.shape(base))
        return base, Pick(tuple(range(base.rank)), tuple(indices), pick.adds)


def _first(b: Builder, cases: list[tuple[Value, Callable[[], Value]]]) -> Value:
    """The first case whose condition holds. If no other does, the last one must."""
    (condition, make), *rest = cases
    if not rest:
        return make()
    return b.branch(condition, lambda: [make()], lambda: [_first(b, rest)])[0]
