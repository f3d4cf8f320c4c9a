"""Block reduction: gives each item of a kernel a team, a block of threads for its inner loops.

    parallel for i:                    parallel for i, a block each:
        for j: total += x[i, j]   ->       for j, shared among the block's threads: ...

That finds threads for a kernel with few items, and makes reads along a row coalesce. A grid that
one block can finish in less time than a launch takes becomes a shared loop too, which outlining
puts in one kernel with the code around it.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from s2sgrad.ir.affine import affine
from s2sgrad.ir.nodes import Block, Function, Op, Value, known
from s2sgrad.ir.regions import FOR, carried, counter_of, repeats, trip_count
from s2sgrad.lower.device.kernels.placement import is_parallel
from s2sgrad.lower.device.kernels.scratch import allocates
from s2sgrad.lower.device.scheduling.totals import kind_of_total
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.loops.dependence import Dependence, position_of
from s2sgrad.lower.tuning import Tuning
from s2sgrad.primitives.device import SharedAccumulate, modulo
from s2sgrad.primitives.indexing import is_element_access
from s2sgrad.primitives.products import gemm

SIZES = (32, 64, 128, 256)
# About as many threads as make progress at once.
BUSY_THREADS = 2**16
# Costs, in additions: of an access whose neighbours lie apart, of a barrier or a block's total,
# and the least gain that is worth a longer kernel.
STRIDED_COST, BARRIER_COST, LEAST_GAIN = 16, 20, 500
# A thread can wait for memory about this often in the time of a launch.
MOST_TURNS = 4
# The iterations of a loop whose length depends on data, such as one over a row of a sparse matrix.
UNKNOWN_ITERATIONS = 16
SHORT_LOOP = 2048


class _Plan(NamedTuple):
    cost: float
    shared: list[Op]


def form_teams(function: Function, tuning: Tuning) -> Function:
    """Changes `function` in place."""
    estimates, always = Estimates(function, tuning.typical), tuning.is_eager
    for loop in filter(is_parallel, function.body.walk()):
        items, (body,) = estimates.iterations([loop]), loop.blocks
        if tuning.is_large and _suits_one_block(loop, estimates, always):
            loop.mode = replace(loop.mode, parallel=False)
            _share_in_team(loop, estimates)
            continue
        alone = _Planner(estimates, 1, always).plan(body, fastest_counters(loop)).cost
        plans = {size: _Planner(estimates, size, always).plan(body, ()) for size in SIZES}
        times = {n: each.cost * max(items * n / BUSY_THREADS, 1) for n, each in plans.items()}
        best = min(times, key=times.__getitem__)
        gain = alone * max(items / BUSY_THREADS, 1) - 1.25 * times[best]
        if plans[best].shared and (always or gain > LEAST_GAIN):
            # This is an upper bound: a launch with many items uses smaller teams.
            longest = max(estimates.iterations([each]) for each in plans[best].shared)
            loop.mode = replace(
                loop.mode, team=max([best, *(n for n in SIZES if 4 * n <= longest)])
            )
            for each in plans[best].shared:
                _share_in_team(each, estimates)
    return function


def _share_in_team(loop: Op, estimates: Estimates) -> None:
    """In a loop that `is_short`, a thread has too few terms for a float32 sum to lose digits."""
    iterations = estimates.number(trip_count(loop))
    is_short = iterations is not None and iterations <= SHORT_LOOP
    loop.mode = replace(loop.mode, shared=True, is_short=is_short)


def _suits_one_block(loop: Op, estimates: Estimates, always: bool) -> bool:
    """Whether the loop is so short that it should share a kernel with the code around it."""
    count, ops = estimates.number(trip_count(loop)), list(loop.blocks[0].walk())
    if count is None or any(repeats(op) or op.primitive is gemm for op in ops):
        return False
    # Tests need some short loops to be left as grids.
    if all(each.rank for each in loop.results):
        return not always and count <= SIZES[-1] and can_share(loop)
    # Its totals would take a second launch.
    return count <= MOST_TURNS * SIZES[-1] and can_share(loop)


def fastest_counters(loop: Op) -> set[Value]:
    """The integers of a parallel loop that differ between neighbouring threads."""
    item, rests = counter_of(loop), (op for op in loop.walk() if op.primitive is modulo)
    return {item, *(op.result for op in rests if op.operands[0] is item)}


def is_strided(access: Op, counters: Collection[Value]) -> bool:
    """Whether a step of one of the counters moves the access by more than a few elements."""
    step = 1
    for position, size in zip(
        position_of(access)[::-1], access.operands[0].shape[::-1], strict=True
    ):
        if step > 4 and any(atom in counters for atom, _ in affine(position).terms):
            return True
        step *= known(size) or 1024
    return False


def can_share(loop: Op) -> bool:
    """Whether any threads may run the loop's iterations, in any order."""
    if loop.primitive is not FOR or any(map(allocates, loop.walk())):
        return False
    dependence = Dependence(loop)

    def is_safe(value: Value) -> bool:
        if not value.rank:
            return kind_of_total(dependence, value) is not None
        additions = dependence.additions(value)
        is_atomic = all(isinstance(op.primitive, SharedAccumulate) for op in additions)
        return dependence.is_kept_apart(value) or (bool(additions) and is_atomic)

    return all(map(is_safe, carried(loop)))


class _Planner:
    """Estimates the time of `size` threads for one item, and picks the loops that they share."""

    def __init__(self, estimates: Estimates, size: int, always: bool) -> None:
        self.estimates, self.size, self.always = estimates, size, always

    def plan(self, block: Block, counters: Collection[Value]) -> _Plan:
        """`counters` differ between neighbouring threads. With none, the threads are in step."""
        plans = [self.of_op(op, counters) for op in block.ops]
        return _Plan(sum(each.cost for each in plans), [x for each in plans for x in each.shared])

    def of_op(self, op: Op, counters: Collection[Value]) -> _Plan:
        if op.primitive is gemm:
            (rows, inner), columns = op.operands[1].shape, op.operands[2].shape[1]
            width = 1 if counters else self.size
            turns = -(-self.estimates.elements([columns]) // width)
            return _Plan(4 * turns * self.estimates.elements([rows, inner]), [])
        if is_element_access(op):
            is_lone = op.primitive.writes_in_place and not counters
            penalty = STRIDED_COST if is_strided(op, counters) else 0
            return _Plan(BARRIER_COST if is_lone else 2 + penalty, [])
        if not op.blocks:
            return _Plan(op.primitive.cost, [])
        iterations = UNKNOWN_ITERATIONS if repeats(op) else 1
        if op.primitive is FOR:
            iterations = self.estimates.count(trip_count(op), UNKNOWN_ITERATIONS)
        plans = [self.plan(block, counters) for block in op.blocks]
        shared = [x for each in plans for x in each.shared]
        in_turn = _Plan(iterations * (2 + sum(each.cost for each in plans)), shared)
        if counters or not can_share(op):
            return in_turn
        cost = -(-iterations // self.size) * (2 + self.plan(op.blocks[0], [counter_of(op)]).cost)
        cost += BARRIER_COST * (1 + len(op.results))
        return _Plan(cost, [op]) if cost < in_turn.cost or (self.always and not shared) else in_turn
