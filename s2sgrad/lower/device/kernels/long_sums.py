"""Compensated summation: keeps the digits of a kernel's long float32 sums, without float64.

for i in range(n):              for i in range(n):
    total += x[i]       ->          total, lost = two_sum(total, x[i]); error += lost
                                total += error if isfinite(error) else 0
"""

from collections.abc import Sequence

import numpy as np

from s2sgrad.ir.nodes import Function, Op, Value, const
from s2sgrad.ir.regions import FOR, carried, counter_of, inputs, trip_count
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.primitives.functions import isfinite
from s2sgrad.primitives.logic import select

LONGEST_PLAIN_SUM = 16


def compensate_sums(function: Function) -> Function:
    return _Compensator().run(function) if any(map(_long_sums, function.body.walk())) else function


def _long_sums(op: Op) -> list[int]:
    if op.primitive is not FOR:
        return []
    singles = [k for k, v in enumerate(carried(op)) if v.dtype == np.float32 and not v.rank]
    is_short = not trip_count(op).terms and trip_count(op).constant <= LONGEST_PLAIN_SUM
    if is_short or op.mode.is_short or not singles:
        return []
    return [k for k in singles if Dependence(op).additions(carried(op)[k])]


class _Compensator(Rewriter):
    def visit(self, op: Op) -> None:
        if not (slots := _long_sums(op)):
            return super().visit(op)
        zero, count = const(0, np.dtype(np.float32)), len(op.results)

        def zeroed(state: Sequence[Value]) -> list[Value]:
            return [zero if k in slots else each for k, each in enumerate(state)]

        def run_iteration(counter: Value, *values: Value) -> list[Value]:
            old, errors = values[:count], []
            new = self.inline(op.blocks[0], [counter, *zeroed(old)])
            for k, error in zip(slots, values[count:], strict=True):
                term, new[k] = new[k], old[k] + new[k]
                added = new[k] - old[k]
                lost = (old[k] - (new[k] - added)) + (term - added)
                errors.append(error.called("error") + lost)
            return new + errors

        (start, stop), state = self.all(op.operands[:2]), self.all(inputs(op))
        # Each sum starts from zero, so that a loop around this one still only adds to its total.
        firsts = zeroed(state) + [zero] * len(slots)
        ends = self.b.loop(stop, firsts, run_iteration, counter_of(op).name, 0, start, mode=op.mode)
        for k, error in zip(slots, ends[count:], strict=True):
            total = ends[k] + select(isfinite(error), error, 0)
            ends[k] = total if state[k] is zero else state[k] + total
        return self.bind_all(op.results, ends[:count])
