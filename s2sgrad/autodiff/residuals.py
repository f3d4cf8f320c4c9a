"""Store or recompute: the cheapest way to give the backward sweep each value that it needs.

A value is either stored, or recomputed from values that are themselves available. That choice is
a minimum cut. Costs are per call, so whatever lies in a deeper loop weighs more.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from s2sgrad.autodiff.adjoint import Adjoint
from s2sgrad.autodiff.rereads import Rereads
from s2sgrad.ir.affine import affine
from s2sgrad.ir.calls import cost_of
from s2sgrad.ir.dataflow import Dependencies, closure, users, values_read
from s2sgrad.ir.nodes import BOOL, Block, Const, Op, Value, known
from s2sgrad.ir.regions import (
    FOR,
    IF,
    defined_in,
    is_call,
    is_invariant,
    is_region,
    recurses,
    repeats,
    trip_count,
)
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.decisions import is_reproducible
from s2sgrad.primitives.gathering import Picking
from s2sgrad.primitives.indexing import Access, Selector, Span, index
from s2sgrad.primitives.logic import equal
from s2sgrad.primitives.reductions import SMALL_ARRAY

TYPICAL_LENGTH = 16  # Stands for any trip count or size that is not known.
TAPE_COST = 10.0  # Writing a number to memory and reading it back, in additions.
# Storing all of an array on each pass of a loop that touches little of it turns O(1) into O(n).
PARTIAL_USE_PENALTY = 1000.0
# How many passes take a branch. With over half, an array that both sides need is stored once.
BRANCH_SHARE = 0.6
# In a callee, no call that gives numbers counts as dearer to recompute than this.
DEAREST_CALL = 1000.0

# The regions, outermost first, that lead from the root of a sweep to a block.
Nest = tuple[Op, ...]


def nests(root: Block, around: Nest = ()) -> Iterator[tuple[Block, Nest]]:
    yield root, around
    for op in root.ops:
        for block in op.blocks:
            yield from nests(block, (*around, op))


def varying_branches(nest: Nest) -> list[Op]:
    """Those that one pass of a loop around them may take, and another not."""
    loop = next(filter(repeats, nest), None)
    return [x for x in nest if loop and x.primitive is IF and not is_invariant(x.operands[0], loop)]


@dataclass
class Residuals:
    stored: list[Value]
    recomputed: set[Value]
    finals: dict[Value, Value]  # The arrays that recomputed reads take instead. See `rereads`.


def choose_residuals(
    adjoint: Adjoint, root: Block, needs: Iterable[Value], computed_anyway: set[Op]
) -> Residuals:
    costs = _Costs(adjoint, root, computed_anyway)
    needed = [each for each in needs if costs.is_candidate(each)]
    values = sorted(closure(needed, costs.ingredients), key=lambda value: value.serial)
    if not values:
        return Residuals([], set(), {})
    steering = costs.steering(values)
    # Node 2k is true if value k is available, and node 2k + 1 if it is recomputed.
    node = {value: 2 * k for k, value in enumerate(values)}
    source, sink = 2 * len(values), 2 * len(values) + 1
    edges = {(source, node[value]): math.inf for value in needed}
    for value, k in node.items():
        edges[k, k + 1] = costs.of_storing(value)
        edges[k + 1, sink] = costs.of_recomputing(value, exactly=value in steering)
        edges |= {(k + 1, node[each]): math.inf for each in costs.ingredients(value)}
    chosen = _source_side(edges, source, sink)
    recomputed = {value for value, k in node.items() if k + 1 in chosen}
    # The results of a call go together: a flag from one run must not meet a tape from another.
    calls = {value.op for value in recomputed if value.op is not None and is_call(value.op)}
    recomputed.update(value for value, k in node.items() if k in chosen and value.op in calls)
    stored = [value for value, k in node.items() if k in chosen and value not in recomputed]
    return Residuals(stored, recomputed, costs.finals)


def _source_side(edges: dict[tuple[int, int], float], source: int, sink: int) -> set[int]:
    from scipy.sparse import csgraph, csr_array

    # SciPy takes 32-bit capacities. No finite cut may reach the one that stands for infinity.
    weights = np.array(list(edges.values()))
    finite = np.isfinite(weights)
    unit = max(1 / 8, weights[finite].sum() / 2**28)
    ends = np.array(list(edges), np.int32).T
    # Where the unit is too coarse to tell, recomputing wins.
    units = np.where(ends[1] == sink, np.rint(weights / unit), np.ceil(weights / unit))
    capacities = np.where(finite, units, 2**30).astype(np.int32)
    graph = csr_array((capacities, tuple(ends)), shape=(sink + 1, sink + 1))
    slack = graph - csgraph.maximum_flow(graph, source, sink).flow
    slack.eliminate_zeros()
    return set(csgraph.breadth_first_order(slack, source, return_predecessors=False).tolist())


def recipe(region: Op, results: Iterable[Value]) -> tuple[set[Value], set[Op]]:
    """The values and operations, in and around a region, that give some of its results."""
    part = Dependencies(Block(ops=[region])).slice(results)
    return part.values, part.ops


class _Layout:
    """Where values are used, among the loops of a block."""

    def __init__(self, root: Block) -> None:
        self.nests = dict(nests(root))
        self.users = users(root)
        self.blocks = {op: block for block in self.nests for op in block.ops}
        loops = [op for op in root.walk() if op.primitive is FOR]
        self.counters = {loop.blocks[0].parameters[0]: loop for loop in loops}

    def is_swept(self, array: Value) -> bool:
        """Whether the program already visits about all of the array each time it exists."""
        maker = array.op
        if maker is not None and not is_region(maker) and not maker.primitive.writes_in_place:
            return True
        for user, version in self.readers(array):
            if isinstance(user, Block) or is_region(user) or user.primitive is size:
                continue
            if isinstance(user.primitive, Picking) and version is user.operands[0]:
                continue
            inner = self.nests[self.blocks[user]][len(self.nests[array.block]) :]  # type: ignore[index]
            if any(op.primitive is IF and not self.is_on_counters(op, inner) for op in inner):
                continue
            if not isinstance(user.primitive, Access) or version is not user.operands[0]:
                return True
            if user.primitive is index and self.touches_all(user, array):
                return True
        return False

    def touches_all(self, access: Op, array: Value) -> bool:
        assert isinstance(access.primitive, Access)
        loops = list(self.nests[self.blocks[access]][len(self.nests[array.block]) :])  # type: ignore[index]
        pairs = zip(access.primitive.selectors(access), array.shape, strict=True)
        return all(self.covers(selector, length, loops) for selector, length in pairs)

    def readers(self, array: Value) -> Iterator[tuple[Op | Block, Value]]:
        """Each with the name that it has for the array, since a branch may have its own."""
        for user in self.users[array]:
            if isinstance(user, Op) and user.primitive is index and not user.operands[1:]:
                yield from self.readers(user.result)
            else:
                yield user, array

    def is_on_counters(self, branch: Op, nest: Nest) -> bool:
        """Whether it tests the position in a sweep, as for an edge, and not the data."""
        causes = closure(
            branch.operands,
            lambda x: values_read(x.op) if x.op and x.op.primitive is not size else [],
        )
        sweeps = any(self.counters.get(each) in nest for each in causes)
        return sweeps and not any(each.rank or each.is_float for each in causes)

    def covers(self, selector: Selector, length: Value, loops: list[Op]) -> bool:
        """Whether all but a margin of an axis is read. A loop that does so leaves `loops`."""
        if selector is None or (isinstance(length, Const) and length.number <= SMALL_ARRAY):
            return True
        if isinstance(selector, Span):
            return not (affine(selector.length) - affine(length)).terms
        for atom, _ in affine(selector).terms:
            loop = self.counters.get(atom)
            if loop in loops and loop is not None:
                margin = affine(length) - trip_count(loop)
                if not margin.terms and 2 * margin.constant <= (known(length) or math.inf):
                    loops.remove(loop)
                    return True
        return False


class _Costs(_Layout):
    def __init__(self, adjoint: Adjoint, root: Block, computed_anyway: set[Op]) -> None:
        super().__init__(root)
        self.adjoint, self.computed_anyway = adjoint, computed_anyway
        self.counts = {x for loop, x in adjoint.counters.items() if loop in self.blocks}
        self.rereads, self.finals = Rereads(self.nests), dict[Value, Value]()
        self.filled: set[Value] = set()  # Finals that their loop has written about all of.
        self._recipes: dict[Value, tuple[list[Value], set[Op]] | None] = {}

    def is_candidate(self, value: Value) -> bool:
        """Counters come with the backward loops, and outer values from the sweep around."""
        is_counter = value in self.counters or value in self.counts
        return value.block in self.nests and not is_counter

    def ingredients(self, value: Value) -> list[Value]:
        found = self.recipe(value)
        return [] if found is None else [each for each in found[0] if self.is_candidate(each)]

    def recipe(self, value: Value) -> tuple[list[Value], set[Op]] | None:
        if value not in self._recipes:
            self._recipes[value] = self._find_recipe(value)
        return self._recipes[value]

    def _find_recipe(self, value: Value) -> tuple[list[Value], set[Op]] | None:
        op = value.op
        if op is None or not _can_repeat(op):
            return None
        if (found := self.rereads.final_array(op)) is not None:
            final, writes = found
            self.finals[value] = final
            if any(self.touches_all(each, final) for each in writes):
                self.filled.add(final)
            return [final, *op.operands[1:]], {op}
        if is_call(op) or not is_region(op):
            return op.operands, {op}
        if value.rank or recurses(op):
            return None
        values, ops = recipe(op, [value])
        if not all(map(_can_repeat, ops)):
            return None
        return list(values.difference(op.results, *map(defined_in, op.blocks))), ops

    def frequency(self, block: Block | None) -> float:
        assert block is not None
        counts = [trip_count(op) if op.primitive is FOR else None for op in self.loops(block)]
        return math.prod(
            TYPICAL_LENGTH if count is None or count.terms else min(count.constant, TYPICAL_LENGTH)
            for count in counts
        )

    def loops(self, block: Block | None) -> list[Op]:
        assert block is not None
        return [op for op in self.nests[block] if repeats(op)]

    def steering(self, values: list[Value]) -> set[Value]:
        """What leads to a branch, a count or an index. On those, both sweeps must agree."""

        def causes(value: Value) -> list[Value]:
            return [] if value.made_by(size) else self.ingredients(value)

        seeds = [x for x in values if not (x.is_float or (x.rank and x.dtype == BOOL))]
        # A callee may recompute a test from its arguments, and read its own tapes by that.
        pulls = (op for op in self.blocks if "sweeps" in op.attributes)
        passed = {x for op in pulls if op["sweeps"].has_own_residuals for x in op.operands}
        return closure([*seeds, *passed.intersection(values)], causes)

    def of_recomputing(self, value: Value, *, exactly: bool) -> float:
        found = self.recipe(value)
        if found is None or (
            exactly and not all(is_call(x) or is_reproducible(x) for x in found[1])
        ):
            return math.inf
        ops = (op for op in found[1] if op in self.computed_anyway and not op.blocks)
        return sum(self._of_one_run(op) * max(self.frequency(self.blocks[op]), 1) for op in ops)

    def _of_one_run(self, op: Op) -> float:
        """Thrift makes a callee recompute numbers. For arrays it leaves the balance as it is."""
        is_array = any(each.rank for each in op.results)
        weight = self._thrift_at(self.blocks[op]) if is_array else 1.0
        if is_call(op):
            is_capped = self.adjoint.thrift and not is_array
            return weight * min(cost_of(op), DEAREST_CALL if is_capped else math.inf)
        elements = max(
            map(_elements, [op.result] if op.primitive.is_view else op.operands + op.results)
        )
        return weight * op.primitive.cost * (1.0 if op.result.is_float else 0.25) * elements

    def of_storing(self, value: Value) -> float:
        cost = max(self.frequency(value.block), 1) * _elements(value)
        if value in self.adjoint.stable_arguments and self.adjoint.is_stable(value):
            return 0.0
        if not (self.loops(value.block) or self.adjoint.thrift):
            if not value.rank or (value.op is None and self.adjoint.is_stable(value)):
                return 0.0
            return cost * (1.0 if self.adjoint.is_stable(value) else TAPE_COST)
        cost *= TAPE_COST * max(value.dtype.itemsize, 2) / 8
        if value.rank:
            # On a tie, one block copy beats storing the same elements one by one.
            cost *= 0.9 if value in self.filled or self.is_swept(value) else PARTIAL_USE_PENALTY
            cost *= BRANCH_SHARE ** len(varying_branches(self.nests[value.block]))  # type: ignore[index]
        # The caller has the arguments anyway.
        is_argument = value.op is None and not (value.rank or self.loops(value.block))
        return cost * self._thrift_at(value.block) * (0.5 if is_argument else 1.0)

    def _thrift_at(self, block: Block | None) -> float:
        return 1.0 if self.loops(block) else self.adjoint.thrift or 1.0


def _can_repeat(op: Op) -> bool:
    if is_call(op):
        return "callee" in op.attributes and "writes" not in op.attributes
    # Computed a second time, with other multiply-adds fused, an element might miss its maximum.
    is_tie = op.primitive is equal and any(v.rank and v.is_float and v.op for v in op.operands[:1])
    return not (op.primitive.writes_in_place or op.primitive.has_effect or is_tie)


def _elements(value: Value) -> float:
    sizes = [TYPICAL_LENGTH if each is None else each for each in value.type.sizes]
    return math.prod(min(max(each, 1), TYPICAL_LENGTH) for each in sizes)
