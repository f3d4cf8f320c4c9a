"""Variables and array memory at one point of the program.

Where control flow meets, a variable may refer to different arrays on different paths. It then gets
a cell of its own, and `aliases` holds a run-time flag for each older cell that might be the same
array. While the flag is set the younger cell stands in for the older one. So swapped buffers are
plain loop-carried values, and the flags are dead code unless an old name is used again.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.values import Array, Cell
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FALSE, TRUE, Value


class SpoiledError(UnsupportedError):
    """An array is used after a write to one that is tied to it."""


@dataclass
class State:
    variables: dict[Hashable, Any] = field(default_factory=dict)
    memory: dict[Cell, Value | None] = field(default_factory=dict)  # None: see `ties`.
    aliases: dict[tuple[Cell, Cell], Value] = field(default_factory=dict)  # Older, younger.
    dirty: frozenset[Cell] = frozenset()  # Stand-ins that have been written to.
    moved: frozenset[Cell] = frozenset()  # Cells for which some stand-in's flag is always set.
    # Cells that may overlap in a way that is not tracked. A write to one spoils the other.
    ties: frozenset[frozenset[Cell]] = frozenset()

    def copy(self) -> State:
        return replace(self, variables=dict(self.variables), memory=dict(self.memory))

    def allocate(self, value: Value) -> Array:
        cell = Cell(value.dtype, value.rank)
        self.memory[cell] = value
        return Array(cell)

    def stored(self, cell: Cell) -> Value | None:
        return self.memory.get(cell, cell.initial)

    def root(self, cell: Cell) -> Value:
        value = self.stored(cell)
        if value is None:
            raise SpoiledError(
                f"{cell.name or 'this array'} may share memory with an array that has been written "
                "to, through a reshape or because it is a different kind of view on another path",
                "Take a .copy() where the two part ways, or write and read through the same one.",
            )
        return value

    def shape(self, array: Array) -> list[Value]:
        return array.view.shape(self.root(array.cell))

    def stand_ins(self, cell: Cell) -> list[Cell]:
        """The youngest first: where several flags are set, it holds the contents."""
        younger = [b for a, b in self.aliases if a is cell]
        return sorted(younger, key=lambda each: -each.age)

    def is_outdated(self, cell: Cell) -> bool:
        return not self.dirty.isdisjoint(self.stand_ins(cell))

    def same(self, a: Cell, b: Cell) -> Value:
        return TRUE if a is b else self.aliases.get((a, b), self.aliases.get((b, a), FALSE))

    def tied_to(self, cell: Cell) -> set[Cell]:
        return {other for tie in self.ties if cell in tie for other in tie} - {cell}

    def overlapping(self, cell: Cell) -> set[Cell]:
        """Every cell that may share memory with `cell`, itself included."""
        return {
            cell,
            *self.tied_to(cell),
            *(c for pair in self.aliases if cell in pair for c in pair),
        }

    def tie(self, cell: Cell, others: set[Cell]) -> None:
        self.ties |= {frozenset((cell, other)) for other in others if other is not cell}

    def holders(self, cell: Cell) -> list[Cell]:
        return self.stand_ins(cell) + [cell] * (cell not in self.moved)

    def read(self, b: Builder, array: Array) -> Value:
        cell = array.cell

        def first_of(holders: list[Cell]) -> list[Value]:
            def own() -> list[Value]:
                return [array.view.read(b, self.root(holders[0]))]

            if len(holders) == 1:
                return own()
            return b.branch(self.same(cell, holders[0]), own, lambda: first_of(holders[1:]))

        return first_of(self.holders(cell) if self.is_outdated(cell) else [cell])[0]

    def write(self, b: Builder, array: Array, value: Value) -> None:
        def changed(root: Value, condition: Value) -> Value:
            return b.branch(
                condition, lambda: [array.view.written(b, root, value)], lambda: [root]
            )[0]

        for cell in self.overlapping(array.cell):
            cell.is_written = True
        holders = self.holders(array.cell)
        remaining: Value = TRUE
        for holder in holders:
            is_it = TRUE if holder is holders[-1] else self.same(array.cell, holder)
            self.memory[holder] = changed(self.root(holder), remaining & is_it).called(holder.name)
            self.memory.update(dict.fromkeys(self.tied_to(holder)))
            remaining &= ~is_it
        self.dirty |= {younger for _, younger in self.aliases if younger in holders}
