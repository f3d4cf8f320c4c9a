"""Finds the divisions in a derivative that are faster as products with a reciprocal.

The reciprocal is hoisted out of the loop, or is off the chain that each pass waits for.

                                    r = 1 / h
    for i in range(n):        ->    for i in range(n):
        d_x[i] = d_y[i] / h             d_x[i] = d_y[i] * r
"""

from s2sgrad.ir.dataflow import flows, reached_from
from s2sgrad.ir.nodes import FLOAT, Op, Value
from s2sgrad.ir.regions import LOOPS, carried, is_invariant
from s2sgrad.primitives.arithmetic import unscale


def worth_inverting(
    ops: list[Op], loop: Op | None = None, chain: set[Value] | None = None
) -> set[Op]:
    """Returns the `unscale` operations to replace. `remove_markers` replaces them.

    A reciprocal that overflows shows in the result, and the guarded code then divides after all.
    In float32 that would be too common.
    """
    found = set()
    for op in ops:
        for block in op.blocks:
            is_loop = op.primitive in LOOPS
            found |= worth_inverting(block.ops, *((op, _chain(op)) if is_loop else (loop, chain)))
        if op.primitive is unscale and loop is not None and chain is not None:
            tangent, divisor = op.operands
            is_waited_for = tangent in chain and divisor not in chain and not tangent.rank
            if divisor.dtype == FLOAT and (is_invariant(divisor, loop) or is_waited_for):
                found.add(op)
    return found


def _chain(loop: Op) -> set[Value]:
    """Returns the floats that depend on an earlier pass of the loop."""
    return reached_from((x for x in carried(loop) if x.is_float), flows(loop.blocks[0].walk()))
