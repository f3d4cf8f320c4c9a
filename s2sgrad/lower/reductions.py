"""Lets the sums of innermost loops be reordered, so that those loops vectorise."""

from s2sgrad.ir.dataflow import Dependencies
from s2sgrad.ir.nodes import Function
from s2sgrad.ir.regions import carried
from s2sgrad.lower.dependence import Dependence, is_innermost
from s2sgrad.lower.editing import insert
from s2sgrad.primitives.arithmetic import add_in_any_order, negative, subtract


def free_sums(function: Function) -> Function:
    """Works in place. A compensated sum reads its own total, and so is left as it was written."""
    for loop in filter(is_innermost, list(function.body.walk())):
        (body,), additions = loop.blocks, Dependence(loop).additions
        state = zip(carried(loop), body.yields, strict=True)
        floats = {old: new for old, new in state if old.is_float and not old.rank}
        needs = Dependencies(body)
        # A recurrence keeps the loop scalar anyway, and plain sums read better.
        if any(v not in additions and v in needs.slice([floats[v]]).values for v in floats):
            continue
        for total in floats:
            for op in additions.get(total, ()):
                if op.primitive is subtract and op.result.block is not None:
                    op.operands[1] = insert(op.result.block, op, negative, op.operands[1])
                op.primitive = add_in_any_order
    return function
