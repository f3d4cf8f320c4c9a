"""Moves whole computations out of a loop, where the builder dares move only single scalars."""

from s2sgrad.ir.dataflow import consumed_in, free_values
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
        reads = [*op.operands, *free_values(op), *(n for v in op.results for n in v.shape)]
        is_ordered = recurses(op) or any(
            x.primitive not in movable and x.primitive.has_effect for x in op.walk()
        )
        # A blank that the loop writes to would have to be copied for each pass.
        is_blank = op.primitive.allocates and not written.isdisjoint(op.results)
        if is_ordered or is_blank or not changing.isdisjoint(reads):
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
