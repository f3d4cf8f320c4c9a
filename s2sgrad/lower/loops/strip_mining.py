"""Strip mining, for the passes that work on a few iterations at a time.

for i in range(n):                  for first in range(0, n, length):
    body(i)                 ->          run_strip(first, min(length, n - first))
"""

from collections.abc import Callable, Sequence

from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.regions import inputs
from s2sgrad.ir.rewriter import Rewriter, varying_axes
from s2sgrad.primitives.logic import minimum


def keeps_its_shapes(loop: Op) -> bool:
    """Only such a loop can be rebuilt in strips."""
    return not any(varying_axes(loop))


def in_strips(
    rewriter: Rewriter,
    loop: Op,
    length: Value,
    run_strip: Callable[[Value, Value, Sequence[Value]], Sequence[Value]],
) -> None:
    """`run_strip` takes the first index of a strip, its trip count, and the state."""
    assert keeps_its_shapes(loop)
    b, (start, stop) = rewriter.b, rewriter.all(loop.operands[:2])

    def strip(number: Value, *state: Value) -> Sequence[Value]:
        first = (start + number * length).called("first")
        return run_strip(first, minimum(length, stop - first).called("count"), state)

    count = (stop - start + (length - 1)) // length
    finals = b.loop(count, rewriter.all(inputs(loop)), strip, "strip", reverse=loop.mode.reverse)
    rewriter.bind_all(loop.results, finals)
