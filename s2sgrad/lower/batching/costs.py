"""Chooses the vector axis of a nest: its innermost loops, or a loop around them to be batched.

Times are in additions, for the sizes of one call. A bad choice costs only speed.
"""

import math
from collections.abc import Collection

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import free_values
from s2sgrad.ir.nodes import Block, Op, Value
from s2sgrad.ir.regions import (
    FOR,
    IF,
    carried,
    counter_of,
    is_affine_in,
    is_invariant,
    repeats,
    trip_count,
)
from s2sgrad.lower.batching.divergence import Divergence
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.loops.dependence import Dependence, is_innermost, position_of
from s2sgrad.lower.loops.short_loops import is_short
from s2sgrad.lower.loops.strip_mining import keeps_its_shapes
from s2sgrad.lower.loops.vectorize import has_vector_form
from s2sgrad.primitives.indexing import index, is_element_access

VECTOR = 6.0  # How much quicker a loop runs in vectors. It is between AVX2's gain and AVX-512's.
BATCH = 32
LOOP, REDUCTION = 12.0, 16.0  # To start a vector loop, and to add up its lanes afterwards.
SCATTERED = 2.0  # An access that does not lie next to that of the lane before.
WAITING = 1.5  # The slowdown of a recurrence, whose operations wait for one another.
UNKNOWN_ITERATIONS, RARELY = 16, 0.05
MARGIN = 1.25  # Batching lengthens the source, so it has to win clearly.


class Costs:
    def __init__(self, estimates: Estimates, *, is_eager: bool) -> None:
        self.estimates, self.is_eager = estimates, is_eager

    def best(self, op: Op) -> tuple[float, list[Op]]:
        """The least time for `op`, and the loops to batch for that."""
        if not op.blocks:
            return _of_one(op), []
        inside = [self.best(each) for block in op.blocks for each in block.ops]
        time, chosen = sum(t for t, _ in inside), [x for _, loops in inside for x in loops]
        if op.primitive is IF:
            return time * (RARELY if op.attributes.get("rare") else 0.5), chosen
        if not any(map(repeats, op.blocks[0].walk())):
            return self.of_innermost(op, time), []
        time = self.iterations(op) * (time + 1)
        batched = self.of_batched(op)
        is_better = batched < math.inf if self.is_eager else MARGIN * batched < time
        return (batched, [op]) if is_better else (time, chosen)

    def iterations(self, loop: Op) -> int:
        if loop.primitive is not FOR:
            return UNKNOWN_ITERATIONS
        guess = self.estimates.guess(trip_count(loop))
        return UNKNOWN_ITERATIONS if guess is None else max(guess, 0)

    def of_innermost(self, loop: Op, body: float) -> float:
        count, dependence = self.iterations(loop), Dependence(loop)
        if not (is_innermost(loop) and (dependence.can_reorder() or dependence.suits_lanes())):
            return count * (body + 1) * WAITING
        sums = sum(map(dependence.is_total, carried(loop)))
        ops = [op for op in loop.blocks[0].walk() if not op.blocks]
        in_vectors = sum(_of_a_lane(op, is_dense=_is_dense(op, loop)) for op in ops)
        rest = count % 4
        time = LOOP + sums * REDUCTION + (count - rest) * in_vectors + rest * body
        return min(time, count * (body + 1) * (WAITING if sums else 1))

    def of_batched(self, loop: Op) -> float:
        count = self.iterations(loop)
        is_plain = loop.primitive is FOR and not loop.mode.parallel and keeps_its_shapes(loop)
        if not (is_plain and (count >= 8 or self.is_eager) and Dependence(loop).is_independent()):
            return math.inf
        divergence = Divergence(loop)
        if not divergence.can_batch():
            return math.inf
        lockstep = _Lockstep(self, divergence, max(min(count, BATCH), 1))
        return count * lockstep.of_block(loop.blocks[0], loop)


class _Lockstep:
    """The time of one lane of a batch."""

    def __init__(self, costs: Costs, divergence: Divergence, width: int) -> None:
        self.costs, self.divergence, self.width = costs, divergence, width

    def of_block(self, block: Block, around: Op, unrolled: Collection[Value] = ()) -> float:
        return sum(self.of(op, around, unrolled) for op in block.ops)

    def of(self, op: Op, around: Op, unrolled: Collection[Value]) -> float:
        """`around` is the nearest loop that is not `unrolled`."""
        divergence = self.divergence
        if divergence.is_uniform(op):
            return self.costs.best(op)[0] / self.width
        if is_element_access(op):
            return self.of_access(op, around, unrolled)
        if not op.blocks:
            return _of_a_lane(op, is_dense=True)
        if is_short(op):
            inner = [*unrolled, counter_of(op)]
            return self.costs.iterations(op) * self.of_block(op.blocks[0], around, inner)
        around, unrolled = (around, unrolled) if op.primitive is IF else (op, ())
        time = sum(self.of_block(each, around, unrolled) for each in op.blocks)
        if divergence.is_straight(op):
            return time
        # Varying numbers pass through memory from one vector loop to the next.
        passed = [*free_values(op), *op.results, *op.results]
        time += sum(x in divergence.varying and not x.rank for x in passed) / VECTOR
        time += LOOP / self.width
        if op.primitive is IF:
            return time * (RARELY if op.attributes.get("rare") else 1) + LOOP / self.width
        return time * self.costs.iterations(op) * (1.3 if divergence.diverges(op) else 1)

    def of_access(self, op: Op, around: Op, unrolled: Collection[Value]) -> float:
        divergence, loop, positions = self.divergence, self.divergence.loop, position_of(op)
        moving = [k for k, each in enumerate(positions) if each in divergence.varying]
        if not moving:
            is_sum = not divergence.is_private(op.operands[0])
            return 1 / VECTOR + is_sum * REDUCTION / self.width
        atoms = [atom for each in positions for atom, _ in affine(each).terms]
        is_steady = all(x in unrolled or is_invariant(x, around) for x in atoms)
        is_hoisted = around is not loop and is_steady and is_invariant(op.operands[0], around)
        is_dense = is_hoisted or is_adjacent(op, divergence)
        return _of_a_lane(op, is_dense=is_dense)


def is_adjacent(access: Op, divergence: Divergence) -> bool:
    """Whether the elements of neighbouring lanes are neighbours, or all the same one."""
    *leading, last = position_of(access)
    moving = [term for term in affine(last).terms if term[0] in divergence.varying]
    if divergence.is_private(access.operands[0]) and moving:
        return False
    is_next = moving in ([], [(counter_of(divergence.loop), 1)])
    return is_next and divergence.varying.isdisjoint(leading)


def _is_dense(op: Op, loop: Op) -> bool:
    if not is_element_access(op):
        return True
    (*leading, last), counter = position_of(op), counter_of(loop)
    is_next = is_affine_in(counter, affine(last), loop) and abs(affine(last).factor(counter)) <= 1
    return is_next and all(is_invariant(each, loop) for each in leading)


def _of_one(op: Op) -> float:
    is_integer = any(each.affine is not None for each in op.results)
    return 0.25 if is_integer else op.primitive.cost


def _of_a_lane(op: Op, *, is_dense: bool) -> float:
    if not is_dense:
        return SCATTERED * (0.75 if op.primitive is index else 1.5)
    is_vector = op.primitive.has_effect or has_vector_form(op)
    return _of_one(op) / (VECTOR if is_vector else 1)
