"""Chooses the loops that become kernels, and makes each one flat `parallel` loop with no races.

A call's sizes guide the choices, but every choice is right at any size.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from s2sgrad.ir.affine import affine
from s2sgrad.ir.nodes import INT, Function, Op, Value, const, known
from s2sgrad.ir.regions import FOR, carried, inputs, repeats, trip_count
from s2sgrad.lower.dependence import is_invariant, position_of
from s2sgrad.lower.device.nests import Nest, NestRewriter, counter_of
from s2sgrad.optimize.examples import Example
from s2sgrad.primitives.creation import element_count, empty
from s2sgrad.primitives.device import accumulate_atomically
from s2sgrad.primitives.indexing import accumulate, load, unraveled, update
from s2sgrad.primitives.logic import maximum, minimum
from s2sgrad.primitives.products import gemm

WARP = 32
UNKNOWN_COUNT = 1024
LAUNCH_COST = 256  # In passes of a loop that one thread runs.
ENOUGH_THREADS = 2**14
# Of private copies of a sum: the largest sum, the most copies, and the most elements in all.
LARGEST_PRIVATE_SUM, MOST_COPIES, MOST_PRIVATE_ELEMENTS = 2**14, 2048, 2**22

Body = Callable[[list[Value], Sequence[Value]], Sequence[Value]]


def form_grids(function: Function, arguments: Sequence[Any] | None) -> Function:
    example = None if arguments is None else Example(function, arguments)
    return _Gridder(example).run(function)


class _Gridder(NestRewriter):
    def __init__(self, example: Example | None) -> None:
        super().__init__()
        self.example, self.is_inside = example, False
        self.atomic: set[Op] = set()
        # For an addition that goes to a private copy: its position there, from its own.
        self.private: dict[Op, Callable[[list[Value]], list[Value]]] = {}

    def visit(self, op: Op) -> None:
        b = self.b
        if op in self.atomic:
            primitive = gemm if op.primitive is gemm else accumulate_atomically
            attributes = op.attributes | ({"atomic": True} if primitive is gemm else {})
            self.bind(op.result, b.emit(primitive, *self.all(op.operands), **attributes))
        elif op in self.private:
            position = self.private[op](self.all(position_of(op)))
            self.bind(op.result, accumulate.apply(b, position, *self.all(op.operands[:2])))
        elif op.primitive is FOR and not self.is_inside and self.is_worthwhile(nest := Nest(op)):
            self.is_inside = True
            self.bind_all(op.results, self.share_out(nest))
            self.is_inside = False
        else:
            super().visit(op)

    # Estimates

    def estimate(self, sizes: Sequence[Value]) -> int:
        return math.prod(max(self.number(each), 0) for each in sizes)

    def number(self, value: Value) -> int:
        number = self.example.number(value) if self.example else value
        return UNKNOWN_COUNT if number is None or known(number) is None else int(known(number))

    def passes(self, levels: Sequence[Op]) -> int:
        def count(loop: Op) -> int:
            form = trip_count(loop)
            if not all(self.example and self.example.number(v) is not None for v, _ in form.terms):
                return UNKNOWN_COUNT
            return max(form.constant + sum(k * self.number(v) for v, k in form.terms), 0)

        return math.prod(map(count, levels))

    def is_worthwhile(self, nest: Nest) -> bool:
        """Whether its threads would finish sooner than launches for what is inside."""
        free = nest.own + nest.summed
        inner = [op for op in nest.levels[-1].blocks[0].walk() if op.primitive in (FOR, gemm)]
        if not free:
            return False
        if not inner and not any(trip_count(level).terms for level in free):
            return self.passes(free) > WARP
        return max(map(self.width, inner), default=0) <= LAUNCH_COST * self.passes(free)

    def width(self, op: Op) -> int:
        """How much of an operation could run at once."""
        if op.primitive is gemm:
            return self.estimate([*op.operands[1].shape, op.operands[2].shape[1]]) // 4
        nest = Nest(op)
        return self.passes(nest.own + nest.summed)

    def is_reduction(self, nest: Nest) -> bool:
        """Whether all that is shared is small, and no position in it depends on data."""
        counters = {counter_of(op) for op in nest.outermost.walk() if op.primitive is FOR}
        return sum(
            self.estimate(each.shape) for each in nest.shared
        ) <= LARGEST_PRIVATE_SUM and all(
            op.primitive is accumulate
            and all(
                atom in counters or is_invariant(atom, nest.outermost)
                for position in position_of(op)
                for atom, _ in affine(position).terms
            )
            for additions in nest.shared.values()
            for op in additions
        )

    # Grids

    def share_out(self, nest: Nest) -> Sequence[Value]:
        levels, state = nest.own, self.all(inputs(nest.outermost))
        # Private sums take three more launches.
        has_enough = (
            self.passes(levels) >= ENOUGH_THREADS or self.passes(nest.summed) <= 3 * LAUNCH_COST
        )
        if nest.summed and not (levels and has_enough):
            if self.is_reduction(nest):
                return self.with_private_sums(nest, state)
            levels = [each for each in nest.levels if each in nest.own + nest.summed]
            self.atomic.update(*nest.shared.values())

        def run(point: list[Value], state: Sequence[Value]) -> Sequence[Value]:
            self.fix(levels, point)
            return self.run_nest(nest.outermost, state)

        return self.grid(self.counts(levels), state, run)

    def counts(self, levels: Sequence[Op]) -> list[Value]:
        return [maximum(self[each.operands[1]] - self[each.operands[0]], 0) for each in levels]

    def fix(self, levels: Sequence[Op], point: Sequence[Value]) -> None:
        for level, step in zip(levels, point, strict=False):
            self.fixed[level] = step + self[level.operands[0]]

    def grid(self, counts: Sequence[Value], state: Sequence[Value], body: Body) -> list[Value]:
        """Neighbouring threads differ along the last axis, so that their accesses coalesce."""

        def run(item: Value, *state: Value) -> Sequence[Value]:
            return body(unraveled(item, counts), state)

        name = "item" if counts[1:] else ""
        return self.b.loop(element_count(Value(INT, counts)), state, run, name, 0, parallel=True)

    def with_private_sums(self, nest: Nest, state: list[Value]) -> Sequence[Value]:
        """The summed passes are dealt out in turn, and each hand has a copy of the sums."""
        b, counts = self.b, self.counts(nest.summed)
        passes = element_count(Value(INT, counts))
        sums = {
            k: state[k] for k, each in enumerate(carried(nest.outermost)) if each in nest.shared
        }
        elements = sum(map(element_count, sums.values()), const(1))
        is_heavy = any(map(repeats, nest.levels[-1].blocks[0].walk()))
        most = minimum(const(MOST_PRIVATE_ELEMENTS) // elements, MOST_COPIES)
        copies = maximum(minimum(passes // (1 if is_heavy else 16), most), 1).called("copies")

        def beside(copy: Value, position: Sequence[Value]) -> list[Value]:
            return [copy, *position] if nest.own else [*position, copy]

        def run(point: list[Value], state: Sequence[Value]) -> Sequence[Value]:
            copy, *rest = point
            self.fix(nest.own, rest)
            for additions in nest.shared.values():
                self.private |= dict.fromkeys(additions, lambda position: beside(copy, position))

            def take_turn(turn: Value, *state: Value) -> Sequence[Value]:
                self.fix(nest.summed, unraveled(turn * copies + copy, counts))
                return self.run_nest(nest.outermost, state)

            return b.loop((passes - copy + copies - 1) // copies, state, take_turn, "turn")

        def gathered(total: Value, parts: Value) -> Value:
            def add_up(point: list[Value], state: Sequence[Value]) -> list[Value]:
                start = [const(0, total.dtype)]
                (term,) = b.loop(copies, start, lambda k, t: [t + load(parts, beside(k, point))])
                return [accumulate.apply(b, point, state[0], term)]

            return self.grid(total.shape, [total], add_up)[0]

        for k, total in sums.items():
            state[k] = self.zeros(beside(copies, total.shape), total)
        finals = self.grid([copies, *self.counts(nest.own)], state, run)
        return [gathered(sums[k], each) if k in sums else each for k, each in enumerate(finals)]

    def zeros(self, shape: Sequence[Value], like: Value) -> Value:
        b, zero = self.b, const(0, like.dtype)
        blank = b.emit(empty, *shape, dtype=like.dtype).called(f"{like.name or 'sum'}_parts")
        return self.grid(shape, [blank], lambda at, state: [update.apply(b, at, *state, zero)])[0]
