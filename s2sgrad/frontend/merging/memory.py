"""Merges array memory: a phi for each cell's contents, and a flag for each may-alias pair."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from s2sgrad.frontend.aliasing.state import Link, State
from s2sgrad.frontend.merging.pairs import adjacent_pairs, connected_pairs
from s2sgrad.frontend.merging.phis import Edge, Key, Phi, Phis
from s2sgrad.frontend.values.symbolic import Array, Cell
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import BOOL, FALSE, TRUE, Const, DType, Value


class MemoryMerge(Phis):
    def __init__(self, b: Builder, base: State, edges: list[Edge], joins: dict[Key, Any]) -> None:
        super().__init__(b, edges)
        self.base, self.joins = base, joins
        self.states = [edge.state for edge in edges]
        self.sources: dict[Cell, list[Array | None]] = {}  # Each new cell's array on each edge.
        self.snapshots: set[Cell] = set()  # New cells that hold a copy, not the array itself.
        self.template = State()

    def survives(self, cell: Cell) -> bool:
        """Whether `cell` existed before the region, and so is still there after it."""
        return cell in self.base.memory or cell.initial is not None

    def join(
        self, key: Key, name: str, dtype: DType, rank: int, arrays: list[Array | None]
    ) -> Cell:
        """Returns the new cell for a name that refers to `arrays[k]` on edge `k`."""

        def identity(each: Array | None) -> Hashable:
            return each and (each.cell, each.view)

        for cell, sources in self.sources.items():
            if list(map(identity, sources)) == list(map(identity, arrays)):
                return cell
        joined: Cell = self.joins.setdefault((*key, dtype, rank), Cell(dtype, rank, name))
        self.sources[joined] = arrays
        joined.laid_out_like = [*(joined.laid_out_like or ()), *filter(None, arrays)]
        return joined

    def merge_memory(self) -> None:
        kept = [
            c for c in dict.fromkeys(c for s in self.states for c in s.memory) if self.survives(c)
        ]
        related = [cell for state in self.states for pair in state.aliases for cell in pair]
        related += [cell for state in self.states for pair in state.may_overlap for cell in pair]
        for links in (state.links or {} for state in self.states):
            related += [*links, *(other.cell for each in links.values() for _, other in each)]
        related += [
            each.cell.owner for sources in self.sources.values() for each in sources if each
        ]
        related = [cell for cell in dict.fromkeys(related) if self.survives(cell)]
        edges = range(len(self.states))
        moved = {cell for cell in related if all(self.has_stand_in(cell, k) for k in edges)}
        for cell in dict.fromkeys(kept + related):
            reads = [cell not in moved and self.needs_write_back(cell, k) for k in edges]
            self.contents(cell, [Array(cell)] * len(edges), reads)
        for cell, sources in self.sources.items():
            self.contents(cell, sources, [True] * len(sources))
        self.relate(sorted([*related, *self.sources], key=lambda cell: cell.age))
        if self.base.links is not None:
            self.template.links = {cell: self.link(cell) for cell in [*related, *self.sources]}
        younger = {cell for _, cell in self.template.aliases}
        self.template.moved = frozenset(cell for cell in moved if self.template.stand_ins(cell))
        self.template.dirty = frozenset(filter(self.is_dirty, younger))
        self.decisions["sets",] = (
            self.template.moved,
            self.template.dirty,
            self.template.may_overlap,
        )

    def source(self, cell: Cell, edge: int) -> Cell | None:
        """The cell on one incoming edge that a cell of the merged state corresponds to."""
        if cell not in self.sources:
            return cell
        array = self.sources[cell][edge]
        return None if array is None else array.cell.owner

    def has_stand_in(self, cell: Cell, edge: int) -> bool:
        """Whether some younger cell of the merged state is certain to be this array."""
        joined = (new for new in self.sources if new not in self.snapshots)
        if any(self.source(new, edge) is cell for new in joined):
            return True
        state = self.states[edge]
        return cell in state.moved and all(self.lives_on(c, edge) for c in state.stand_ins(cell))

    def lives_on(self, cell: Cell, edge: int) -> bool:
        return self.survives(cell) or self.has_stand_in(cell, edge)

    def needs_write_back(self, cell: Cell, edge: int) -> bool:
        """Whether a stand-in that is about to vanish may hold the latest contents of `cell`."""
        state = self.states[edge]
        return any(c in state.dirty and not self.lives_on(c, edge) for c in state.stand_ins(cell))

    def is_dirty(self, cell: Cell) -> bool:
        sources = [(self.source(cell, k), state) for k, state in enumerate(self.states)]
        is_new = cell in self.sources
        return any(c and (c in s.dirty or (is_new and s.is_outdated(c))) for c, s in sources)

    def contents(self, cell: Cell, arrays: list[Array | None], reads: list[bool]) -> None:
        """Merges what `cell` holds. `reads` says on which edges a stand-in may have the data."""
        present = [(k, each) for k, each in enumerate(arrays) if each is not None]
        roots = [self.states[k].stored(each.cell) for k, each in present]
        if None in roots:
            self.template.memory[cell] = self.decide((cell,), None, "invalidated")
            return
        if not any(reads) and all(root is roots[0] for root in roots):
            self.template.memory[cell] = roots[0]
            return
        shapes = [(self.edges[k].scope.facts, self.states[k].shape(each)) for k, each in present]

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
        self.template.memory[cell] = self.phi(Phi((cell,), cell.dtype, sizes, cell.name, feed))

    def candidates(self, cells: list[Cell]) -> list[tuple[Cell, Cell]]:
        """The pairs that may be related. Copies and links relate cells by way of others."""
        if not (self.snapshots or any(state.links for state in self.states)):
            edges = (
                ([self.source(cell, k) for cell in cells], [*state.aliases, *state.may_overlap])
                for k, state in enumerate(self.states)
            )
            return adjacent_pairs(cells, edges)
        groups: list[Iterable[Cell]] = [(cell, cell.owner) for cell in cells]
        groups += [(new, x.cell.owner) for new, each in self.sources.items() for x in each if x]
        for state in self.states:
            groups += [*state.aliases, *state.may_overlap]
            links = (state.links or {}).items()
            groups += [(a.owner, a, x.cell, x.cell.owner) for a, each in links for _, x in each]
        return connected_pairs(cells, groups)

    def relate(self, cells: list[Cell]) -> None:
        """Works out the alias flag and the possible overlap of each pair of `cells`."""
        for older, younger in self.candidates(cells):
            flags: list[Value | None] = []
            for k, state in enumerate(self.states):
                a, b = self.source(older, k), self.source(younger, k)
                if a is None or b is None:
                    flags.append(FALSE)
                    continue
                is_copy = not self.snapshots.isdisjoint((older, younger))
                if self.may_overlap(older, younger, k):
                    self.template.add_overlap(older, {younger})
                flags.append(FALSE if is_copy else state.same(a, b))
            if any(flag is not FALSE for flag in flags):
                name = f"{younger.name}_is_{older.name}"
                flag = self.scalar((older, younger), name, flags, BOOL)
                self.template.aliases[older, younger] = self.decide((younger, older), flag, True)

    def may_overlap(self, older: Cell, younger: Cell, edge: int) -> bool:
        state, a, b = self.states[edge], self.source(older, edge), self.source(younger, edge)
        if a is None or b is None or any(self.is_linked(cell, edge) for cell in (older, younger)):
            return False
        # A link to a cell that ends here cannot be kept.
        lost = [
            {other.cell for _, other in state.links_of(Array(end)) if not self.survives(other.cell)}
            for end in (a, b)
        ]
        near = (state.overlapping(cell, through_links=False) for cell in (a, *lost[0]))
        if any(lost) and set().union(*near) & {b, *lost[1]}:
            return True
        if self.snapshots.isdisjoint((older, younger)):
            return b in state.may_overlap_with(a)
        return b in state.overlapping(a, through_links=False)

    def is_linked(self, cell: Cell, edge: int) -> bool:
        """Whether a snapshot can be linked to the array that it copies on this edge."""
        source = self.sources[cell][edge] if cell in self.snapshots else None
        return self.base.links is not None and source is not None and self.survives(source.cell)

    def link(self, cell: Cell) -> list[Link]:
        found: dict[Key, dict[int, Link]] = defaultdict(dict)
        targets = {}
        for edge, state in enumerate(self.states):
            array = self.sources[cell][edge] if cell in self.sources else Array(cell)
            if array is None:
                continue
            links = state.links_of(array)
            if self.is_linked(cell, edge):
                links.append((TRUE, array))
            for flag, other in links:
                key: Key = cell, other.cell, other.view.form
                while edge in found.get(key, ()):
                    key = (*key, "again")
                if self.survives(other.cell):
                    found[key][edge], targets[key] = (flag, other), other.cell
        merged = []
        for key, by_edge in found.items():
            each = [by_edge.get(edge) for edge in range(len(self.states))]
            name = f"{cell.name}_in_{targets[key].name}"
            flag = self.scalar((*key, "flag"), name, [x[0] if x else FALSE for x in each], BOOL)
            view = self.view(key, name, [x[1].view if x else None for x in each])
            merged.append(self.decide(key, (flag, Array(targets[key], view)), True))
        return merged
