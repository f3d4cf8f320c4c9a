"""Lets the sums of innermost loops be reordered, so that those loops vectorise."""

from s2sgrad.ir.nodes import Function, Op
from s2sgrad.ir.regions import FOR, carried, repeats
from s2sgrad.lower.editing import insert
from s2sgrad.optimize.accumulators import Accumulators
from s2sgrad.primitives.arithmetic import add_in_any_order, negative, subtract


def is_innermost(op: Op) -> bool:
    return op.primitive is FOR and not any(map(repeats, op.blocks[0].walk()))


def free_sums(function: Function) -> Function:
    """Works in place. A compensated sum reads its own total, and so is left as it was written."""
    for loop in filter(is_innermost, list(function.body.walk())):
        accumulators = Accumulators(loop)
        for total in [each for each in carried(loop) if each.is_float and not each.rank]:
            for op in accumulators.additions(total) or ():
                if op.primitive is subtract and op.result.block is not None:
                    op.operands[1] = insert(op.result.block, op, negative, op.operands[1])
                op.primitive = add_in_any_order
    return function
