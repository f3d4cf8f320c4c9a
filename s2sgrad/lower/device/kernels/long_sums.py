"""Compensates a thread's long float32 sums, which keeps the digits that float64 would."""

from collections.abc import Callable, Sequence

import numpy as np

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Function, Op, Value, const
from s2sgrad.ir.regions import FOR, carried, inputs, trip_count
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.device.scheduling.nests import counter_of
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.primitives.functions import isfinite
from s2sgrad.primitives.logic import select

LONGEST_PLAIN_SUM = 16


def compensate_sums(function: Function) -> Function:
    """For a kernel."""
    return _Compensator().run(function) if any(map(_long_sums, function.body.walk())) else function


def _compensated_loop(
    b: Builder,
    bounds: tuple[Value, Value],
    state: Sequence[Value],
    slots: list[int],
    body: Callable[..., Sequence[Value]],
    like: Op,
) -> list[Value]:
    """As `b.loop`, for a body that only adds to the `slots`. Their errors are kept by TwoSum."""
    zero, count = const(0, np.dtype(np.float32)), len(state)

    def run_pass(counter: Value, *values: Value) -> list[Value]:
        old, errors = values[:count], list(values[count:])
        new = list(body(counter, *(zero if k in slots else v for k, v in enumerate(old))))
        for position, k in enumerate(slots):
            term, new[k] = new[k], old[k] + new[k]
            added = new[k] - old[k]
            errors[position] = errors[position].called("error") + (
                (old[k] - (new[k] - added)) + (term - added)
            )
        return new + errors

    start, stop = bounds
    # From zero, so that to a loop around this one the total is still one that is only added to.
    firsts = [zero if k in slots else each for k, each in enumerate(state)]
    firsts += [zero] * len(slots)
    ends = b.loop(stop, firsts, run_pass, counter_of(like).name, 0, start, mode=like.mode)
    for k, error in zip(slots, ends[count:], strict=True):
        total = ends[k] + select(isfinite(error), error, 0)
        ends[k] = total if state[k] is zero else state[k] + total
    return ends[:count]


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

        def run_pass(*arguments: Value) -> list[Value]:
            return self.inline(op.blocks[0], arguments)

        (start, stop), state = self.all(op.operands[:2]), self.all(inputs(op))
        ends = _compensated_loop(self.b, (start, stop), state, slots, run_pass, op)
        return self.bind_all(op.results, ends)
