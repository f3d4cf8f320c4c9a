"""Fully unrolls loops of a few known iterations, such as those over coordinates, in hot code.

for t in range(n):                  for t in range(n):
    for k in range(2):      ->          r += d[t, 0]
        r += d[t, k]                    r += d[t, 1]
"""

from s2sgrad.ir.nodes import Function, Op
from s2sgrad.ir.regions import FOR, inputs, recurses, repeats, trip_count
from s2sgrad.ir.rewriter import Rewriter

MOST_ITERATIONS, MOST_OPERATIONS = 4, 300


def unroll(function: Function) -> Function:
    # With no long loop anywhere there is nothing to gain, and rolled source reads better.
    are_short = [_is_short(op) for op in function.body.walk() if repeats(op)]
    return _Unroller().run(function) if any(are_short) and not all(are_short) else function


def _is_short(op: Op) -> bool:
    return op.primitive is FOR and not recurses(op) and _unrolled_size(op) <= MOST_OPERATIONS


def _unrolled_size(op: Op) -> int:
    size = sum(_unrolled_size(inner) for block in op.blocks for inner in block.ops)
    if not repeats(op):
        return size + 1
    count = trip_count(op) if op.primitive is FOR else None
    if count is None or count.terms or count.constant > MOST_ITERATIONS:
        return MOST_OPERATIONS + 1
    return size * max(count.constant, 0)


class _Unroller(Rewriter):
    def visit(self, op: Op) -> None:
        if not _is_short(op):
            super().visit(op)
            return
        start, state = self[op.operands[0]], self.all(inputs(op))
        for step in range(trip_count(op).constant)[:: -1 if op.mode.reverse else 1]:
            state = self.inline(op.blocks[0], [start + step, *state])
        self.bind_all(op.results, state)
