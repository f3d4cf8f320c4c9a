"""Divergence analysis: what differs between the iterations of a loop that run in lockstep.

Each iteration is a lane. A value is *varying* if two lanes that are both running may disagree on
it, and *uniform* otherwise. So the counter of an inner loop is uniform, even if lanes leave early.
"""

from collections.abc import Iterator
from itertools import product

from s2sgrad.ir.dataflow import channel_edges, reached_from, values_read, versions_of
from s2sgrad.ir.nodes import ZERO, Block, Op, Value
from s2sgrad.ir.regions import (
    FOR,
    IF,
    LOOPS,
    WHILE,
    carried,
    inputs,
    is_invariant,
    is_region,
    repeats,
    transfers,
)
from s2sgrad.primitives.checks import assume, require
from s2sgrad.primitives.creation import empty, size
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import is_element_access
from s2sgrad.primitives.layout import grow

CHEAP_BRANCH = 12.0  # In additions.


class Divergence:
    def __init__(self, loop: Op) -> None:
        (body,) = loop.blocks
        self.loop = loop
        self.varying = reached_from(body.parameters, (x for op in body.walk() for x in _edges(op)))
        # Lanes write to the arrays that the loop carries. Each has its own copy of any other.
        arrays = (each for each in carried(loop) if each.rank)
        self.shared = set().union(*(versions_of(each, body) for each in arrays))

    def is_private(self, array: Value) -> bool:
        return bool(array.rank) and array in self.varying and array not in self.shared

    def is_uniform(self, op: Op) -> bool:
        """Whether it is enough to run `op` once for all lanes."""
        return op.primitive is size or self.varying.isdisjoint([*values_read(op), *op.results])

    def diverges(self, region: Op) -> bool:
        """Whether lanes may take different ways through it."""
        return not self.varying.isdisjoint(_steering(region))

    def is_straight(self, op: Op) -> bool:
        """Whether each lane can run all of `op` by itself, within one vector loop."""
        if op.primitive is IF:
            is_plain = all(self.is_straight(each) for arm in op.blocks for each in arm.ops)
            arrays = [each for each in op.results if each.rank]
            is_in_place = all(source_of(each) is not None for each in arrays)
            is_varying = self.varying.issuperset(op.results)
            return is_plain and is_in_place and is_varying and not self._is_better_skipped(op)
        is_formula = isinstance(op.primitive, Elementwise) and not op.result.rank
        return is_formula or is_element_access(op)

    def _is_better_skipped(self, branch: Op) -> bool:
        """A vector loop runs both arms, and is slow to load one element for all under a mask."""
        inside = [op for op in branch.walk() if not op.blocks]
        if branch.attributes.get("rare") or any(
            is_element_access(x) and self.is_uniform(x) for x in inside
        ):
            return True
        return not self.diverges(branch) and sum(op.primitive.cost for op in inside) > CHEAP_BRANCH

    def can_batch(self) -> bool:
        return all(map(self._can_batch, self.loop.blocks[0].walk()))

    def _can_batch(self, op: Op) -> bool:
        if op.primitive in (require, assume, size):
            return True
        if op.primitive.has_effect or (is_region(op) and op.primitive not in (IF, *LOOPS)):
            return False
        if any(is_invariant(x, self.loop) for x in self.varying.intersection(op.operands)):
            return False
        if op.blocks:
            starts_together = op.primitive is not FOR or op.operands[0] not in self.varying
            arrays = (each for each in op.results if each.rank and self.diverges(op))
            return starts_together and all(source_of(each) is not None for each in arrays)
        if self.is_uniform(op):
            return True
        if op.primitive is empty:
            return all(is_invariant(each, self.loop) for each in op.operands)
        if op.primitive is grow:
            return op.operands[1] not in self.varying and self.is_private(op.result)
        return self.is_straight(op)

    def private_arrays(self) -> list[Value]:
        """Those whose sizes are known beforehand, which leaves out the tapes that grow."""
        blanks = (op.result for op in self.loop.walk() if op.primitive is empty)
        return [x for x in blanks if self.is_private(x) and x.shape[0] is not ZERO]


def _steering(region: Op) -> list[Value]:
    if region.primitive is WHILE:
        return carried(region)[:1]
    return region.operands[: 2 if region.primitive is FOR else 1]


def _edges(op: Op) -> Iterator[tuple[Value, Value]]:
    """Each value with one that it makes varying. An array is so in all of its versions."""
    if not op.blocks:
        yield from product(op.operands, op.results) if op.primitive is not size else ()
        if op.primitive.writes_in_place or op.primitive is grow:
            yield op.result, op.operands[0]
        return
    for a, b in channel_edges(op):
        yield from ((a, b), (b, a)) if a.rank else ()
    yield from transfers(op)
    yield from product(_steering(op), op.results)
    if repeats(op):
        yield from zip(op.blocks[0].yields, carried(op), strict=False)
        yield from zip(inputs(op), op.results, strict=False)
    if op.mode.reverse:
        # Lanes join such a loop one after another.
        yield from product(_steering(op), carried(op))


def source_of(result: Value) -> Value | None:
    """The array that a region turns into `result`, if all that it does to it is in place."""
    op = result.op
    assert op is not None
    slot = op.results.index(result)
    firsts = {first_version(block.yields[slot], block) for block in op.blocks}
    if op.primitive is IF:
        first = firsts.pop()
        return None if firsts or first.block in op.blocks else first
    return inputs(op)[slot] if firsts == {carried(op)[slot]} else None


def first_version(array: Value, block: Block) -> Value:
    """Follows an array back through what the block does to it in place."""
    while array.block is block and (op := array.op) is not None:
        is_in_place = op.primitive.writes_in_place or op.primitive is grow
        earlier = op.operands[0] if is_in_place else source_of(array) if op.blocks else None
        if earlier is None:
            break
        array = earlier
    return array
