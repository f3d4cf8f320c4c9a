"""Loop-invariant code motion for arrays and whole regions. The builder hoists only scalars.

for i in range(n):                  w = np.exp(x)
    w = np.exp(x)           ->      for i in range(n):
    y = y * w                           y = y * w
"""

from s2sgrad.ir.dataflow import consumed_in, values_read
from s2sgrad.ir.nodes import Block, Op
from s2sgrad.ir.regions import recurses
from s2sgrad.primitives.checks import assume, require
from s2sgrad.primitives.python import calls_python


def hoist_invariants(loop: Op, outside: Block) -> None:
    """Works in place, for a loop whose invariant part is right to run even if the loop does not."""
    (body,) = loop.blocks
    changing, written, moved = set(body.parameters), consumed_in(body.ops), []
    movable = (assume,) if calls_python(loop) else (require, assume)
    for op in body.ops:
        reads = [*values_read(op), *(n for v in op.results for n in v.shape)]
        is_ordered = recurses(op) or any(
            x.primitive not in movable and x.primitive.has_effect for x in op.walk()
        )
        # A new array that the loop writes to would have to be copied for each iteration.
        is_scratch = op.primitive.allocates and not written.isdisjoint(op.results)
        if is_ordered or is_scratch or not changing.isdisjoint(reads):
            changing.update(op.results)
        else:
            moved.append(op)
    for op in moved:
        body.ops.remove(op)
        for result in op.results:
            result.block = outside
        for block in (block for inner in op.walk() for block in inner.blocks):
            block.depth -= 1
    place = outside.ops.index(loop)
    outside.ops[place:place] = moved
