"""Adds a thread's long float32 sums in blocks, which keeps the digits that float64 would."""

from collections.abc import Sequence

import numpy as np

from s2sgrad.ir.nodes import Function, Op, Value, const
from s2sgrad.ir.regions import FOR, carried, repeats, trip_count
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.dependence import Dependence
from s2sgrad.lower.strips import in_strips, keeps_its_shapes

BLOCK = 256


def block_long_sums(function: Function) -> Function:
    return _Blocker().run(function) if any(map(_long_sums, function.body.walk())) else function


def _long_sums(op: Op) -> list[int]:
    if op.primitive is not FOR or "parallel" in op.attributes or not keeps_its_shapes(op):
        return []
    is_short = not trip_count(op).terms and trip_count(op).constant <= BLOCK
    if is_short or any(map(repeats, op.blocks[0].walk())):
        return []
    singles = [k for k, v in enumerate(carried(op)) if v.dtype == np.float32 and not v.rank]
    return [k for k in singles if Dependence(op).additions(carried(op)[k])]


class _Blocker(Rewriter):
    def visit(self, op: Op) -> None:
        slots = _long_sums(op)
        if not slots:
            return super().visit(op)

        def run_strip(first: Value, count: Value, state: Sequence[Value]) -> Sequence[Value]:
            def run_pass(k: Value, *state: Value) -> list[Value]:
                return self.inline(op.blocks[0], [first + k, *state])

            fresh = [const(0, each.dtype) if k in slots else each for k, each in enumerate(state)]
            ends = self.b.loop(count, fresh, run_pass, "k", reverse=op["reverse"])
            return [state[k] + each if k in slots else each for k, each in enumerate(ends)]

        return in_strips(self, op, const(BLOCK), run_strip)
