"""Grid formation: collapses the independent levels of a nest into one `parallel` loop, a kernel.

    for i in range(n):                  parallel for item in range(n * m):
        for j in range(m):      ->          i, j = divmod(item, m)
            y[i, j] = f(x[i, j])            y[i, j] = f(x[i, j])

An item is one iteration of that loop. Additions to elements that several items share become atomic.
A call's sizes guide the choices, but every choice is right at any size.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from s2sgrad.ir.affine import affine
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import INT, ONE, Function, LoopMode, Op, Value, const
from s2sgrad.ir.regions import FOR, carried, counter_of, inputs, is_invariant, trip_count
from s2sgrad.lower.device.scheduling.nests import Nest, NestRewriter, independent_totals
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.loops.dependence import position_of
from s2sgrad.lower.tuning import Tuning
from s2sgrad.primitives import device
from s2sgrad.primitives.creation import element_count, empty
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import accumulate, load, update
from s2sgrad.primitives.logic import maximum, minimum
from s2sgrad.primitives.products import gemm

WARP, BLOCK = 32, 256
# The time of a launch, in iterations of a loop that one thread runs, or that a block shares.
LAUNCH_COST, LAUNCH_COST_FOR_BLOCKS = 256, 4096
ENOUGH_THREADS = 2**16
# Limits on privatising a shared sum: its elements, its copies, and the elements of all copies.
LARGEST_COPIED_SUM, MOST_COPIES, MOST_COPIED_ELEMENTS = 2**14, 1024, 2**21
# Copies take two more launches, which pays from this many threads for each element.
CROWD = 256

Body = Callable[[list[Value], Sequence[Value]], Sequence[Value]]


def form_grids(function: Function, tuning: Tuning) -> Function:
    return _Gridder(Estimates(function, tuning.typical), tuning.is_eager).run(function)


def grid(b: Builder, counts: Sequence[Value], state: Sequence[Value], body: Body) -> list[Value]:
    """Neighbouring threads differ along the last axis, so that their accesses coalesce."""

    def run(item: Value, *state: Value) -> Sequence[Value]:
        point: list[Value] = []
        for count in reversed(counts[1:]):
            if count is ONE:
                point.insert(0, const(0))
            else:
                item, point = device.quotient(item, count), [device.modulo(item, count), *point]
        return body([item, *point], state)

    name = "item" if counts[1:] else ""
    return b.loop(
        element_count(Value(INT, counts)), state, run, name, 0, mode=LoopMode(parallel=True)
    )


def is_worthwhile(nest: Nest, estimates: Estimates) -> bool:
    """Whether one kernel for the nest would finish sooner than launches for its inner loops."""
    free, innermost = nest.own + nest.summed, nest.levels[-1]
    inner = [op for op in innermost.blocks[0].walk() if op.primitive in (FOR, gemm)]
    if not free:
        return False
    if not inner and not any(trip_count(level).terms for level in free):
        return estimates.iterations(free) > WARP
    # `long_totals` can spread these loops over any number of threads.
    split = {op for each in independent_totals(innermost) for op in each.walk()}

    def launches_worth(op: Op) -> float:
        if op.primitive is gemm:
            shape = [*op.operands[1].shape, op.operands[2].shape[1]]
            return estimates.elements(shape) / (4 * LAUNCH_COST)
        levels = (inside := Nest(op)).own + inside.summed
        launch_cost = LAUNCH_COST_FOR_BLOCKS if inside.own else LAUNCH_COST
        return estimates.iterations(levels) / launch_cost

    widths = [launches_worth(op) for op in inner if op not in split]
    return max(widths, default=0) <= estimates.iterations(free)


class _Gridder(NestRewriter):
    def __init__(self, estimates: Estimates, always: bool) -> None:
        super().__init__()
        self.estimates, self.always, self.is_inside = estimates, always, False
        self.atomic: dict[Op, Any] = {}  # Additions, with the primitive that each becomes.
        self.copy_for: dict[Op, Value] = {}  # Additions that go to a copy, with its number.

    def visit(self, op: Op) -> None:
        b = self.b
        if op in self.atomic and op.primitive is gemm:
            operands = self.all(op.operands)
            self.bind(op.result, b.emit(gemm, *operands, **op.attributes, atomic=True))
        elif op in self.atomic:
            copy = [self.copy_for[op]] if op in self.copy_for else []
            position = [*copy, *self.all(position_of(op))]
            self.bind(op.result, self.atomic[op].apply(b, position, *self.all(op.operands[:2])))
        elif (
            op.primitive is FOR
            and not self.is_inside
            and is_worthwhile(nest := Nest(op), self.estimates)
        ):
            self.is_inside = True
            self.bind_all(op.results, self.share_out(nest))
            self.is_inside = False
        else:
            super().visit(op)

    def share_out(self, nest: Nest) -> Sequence[Value]:
        state, count = self.all(inputs(nest.outermost)), self.estimates.iterations
        has_enough = count(nest.own) >= ENOUGH_THREADS or count(nest.summed) <= LAUNCH_COST
        steps, inside = _reduced_levels(nest)
        is_reduction = inside == nest.summed
        if nest.summed and not (nest.own and (has_enough or is_reduction)):
            return self.with_shared_sums(nest, state, steps, inside)
        steps = steps if is_reduction else []
        return self.on_levels(nest, nest.own, state, partial(self.visit_all, steps))

    def on_levels(
        self, nest: Nest, levels: Sequence[Op], state: Sequence[Value], begin: Callable[[], None]
    ) -> list[Value]:
        def run(point: list[Value], state: Sequence[Value]) -> Sequence[Value]:
            for level, step in zip(levels, point, strict=True):
                self.fixed[level] = step + self[level.operands[0]]
                self.bind(counter_of(level), self.fixed[level])
            begin()
            return self.run_nest(nest.outermost, state)

        return grid(self.b, self.counts(levels), state, run)

    def counts(self, levels: Sequence[Op]) -> list[Value]:
        return [maximum(self[each.operands[1]] - self[each.operands[0]], 0) for each in levels]

    def with_shared_sums(
        self, nest: Nest, state: list[Value], steps: list[Op], inside: list[Op]
    ) -> Sequence[Value]:
        """Additions are atomic. A small sum with much contention gets a copy for each block."""
        b, levels = self.b, [each for each in nest.levels if each in nest.own + nest.summed]
        if spread := [each for each in levels if each not in inside]:
            levels = spread
        else:
            steps = []
        inner = {counter_of(op) for op in nest.outermost.walk() if op.primitive is FOR}
        in_step = inner - {counter_of(levels[-1])}
        for op in (op for additions in nest.shared.values() for op in additions):
            by_warps = op.result.is_float and _follows(op, in_step, nest)
            self.atomic[op] = (
                device.accumulate_by_warps if by_warps else device.accumulate_atomically
            )
        parameters = carried(nest.outermost)
        sums = {k: state[k] for k, x in enumerate(parameters) if self.is_crowded(x, nest, levels)}
        # Positions are found ahead of the levels that stay inside, whose terms become totals.
        locate = partial(self.visit_all, steps)
        if not sums:
            return self.on_levels(nest, levels, state, locate)
        counts = self.counts(levels)
        room = const(MOST_COPIED_ELEMENTS) // sum(map(element_count, sums.values()), const(1))
        blocks = element_count(Value(INT, counts)) // BLOCK + 1
        copies = maximum(minimum(minimum(blocks, room), MOST_COPIES), 1).called("copies")

        def choose_copy() -> None:
            locate()
            copy = device.modulo(b.emit(device.block_index), copies).called("copy")
            self.copy_for |= {op: copy for k in sums for op in nest.shared[parameters[k]]}

        def added_up(total: Value, parts: Value) -> Value:
            def add_up(point: list[Value], state: Sequence[Value]) -> list[Value]:
                start = [const(0, total.dtype)]
                (term,) = b.loop(copies, start, lambda k, t: [t + load(parts, [k, *point])], "k")
                return [accumulate.apply(b, point, state[0], term)]

            return grid(b, total.shape, [total], add_up)[0]

        for k, total in sums.items():
            state[k] = self.zeros([copies, *total.shape], total)
        finals = self.on_levels(nest, levels, state, choose_copy)
        return [added_up(sums[k], each) if k in sums else each for k, each in enumerate(finals)]

    def is_crowded(self, array: Value, nest: Nest, levels: Sequence[Op]) -> bool:
        additions = nest.shared.get(array, [])
        if not (additions and array.is_float) or any(op.primitive is gemm for op in additions):
            return False
        elements, counters = self.estimates.elements(array.shape), set(self.estimates.loops)
        # A thread whose positions follow its loops is likely to add to every element.
        reach = 1 if all(_follows(op, counters, nest) for op in additions) else elements
        is_busy = self.estimates.iterations(levels) >= CROWD * max(reach, WARP)
        return elements <= LARGEST_COPIED_SUM and (is_busy or self.always)

    def zeros(self, shape: Sequence[Value], like: Value) -> Value:
        b, zero = self.b, const(0, like.dtype)
        blank = b.emit(empty, *shape, dtype=like.dtype).called(f"{like.name or 'sum'}_parts")
        return grid(b, shape, [blank], lambda at, state: [update.apply(b, at, *state, zero)])[0]


def _follows(addition: Op, counters: Collection[Value], nest: Nest) -> bool:
    """Whether the position of the addition changes only with `counters`."""
    return addition.primitive is accumulate and all(
        atom in counters or is_invariant(atom, nest.outermost)
        for position in position_of(addition)
        for atom, _ in affine(position).terms
    )


def _reduced_levels(nest: Nest) -> tuple[list[Op], list[Op]]:
    """The operations that give the positions of the additions, and the levels that they ignore.

    Such a level does nothing but add to a few elements, so a thread can keep those in registers.
    """
    arrays = [each for each in carried(nest.outermost) if each.rank]
    additions = [op for each in nest.shared.values() for op in each]
    if not all(each in nest.shared and each.is_float for each in arrays) or any(
        op.primitive is not accumulate for op in additions
    ):
        return [], []

    needed, steps = nest.needed_for(each for op in additions for each in position_of(op))
    counters = {each for each in needed if not (each.op or is_invariant(each, nest.outermost))}
    is_plain = all(isinstance(op.primitive, Elementwise) for op in steps)
    if not (is_plain and counters <= set(map(counter_of, nest.own + nest.summed))):
        return [], []
    return steps, [each for each in nest.summed if counter_of(each) not in counters]
