"""Marks the innermost loops that can run in SIMD lanes, and gives them forms that LLVM vectorises.

for i in range(n):                  for i in vrange(n):
    e = math.exp(x[i])      ->          e = exp_in_lanes(x[i])
    total += e                          total = add_in_any_order(total, e)
"""

from dataclasses import replace

from s2sgrad.ir.editing import insert
from s2sgrad.ir.nodes import Function, Op
from s2sgrad.ir.regions import carried, is_region
from s2sgrad.lower.loops.dependence import Dependence, is_innermost
from s2sgrad.primitives.arithmetic import add, negative, subtract
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import is_element_access
from s2sgrad.primitives.lanes import IN_ANY_ORDER, IN_LANES, has_form_in_lanes

# From this cost on, a function is a call into a library, unless we have a form of our own.
_CALL_COST = 10.0


def has_vector_form(op: Op) -> bool:
    if is_region(op) or op.primitive.has_effect:
        return not op.primitive.has_effect
    if isinstance(op.primitive, Elementwise):
        return has_form_in_lanes(op) or op.primitive.cost < _CALL_COST
    return not op.result.rank or is_element_access(op)


def prepare_vectors(function: Function) -> Function:
    """Works in place. A loop with a recurrence stays scalar anyway, and reads better untouched."""
    in_lanes: set[object] = set()
    for loop in filter(is_innermost, function.body.walk()):
        if loop.mode.serial or not all(map(has_vector_form, loop.walk())):
            continue
        dependence = Dependence(loop)
        if dependence.suits_lanes():
            loop.mode = replace(loop.mode, vector=True)
            _free_totals(dependence)
            in_lanes.update((op.primitive, op.origin.location) for op in loop.walk())
    # A value that is computed again for the backward sweep has to come out the same.
    for op in function.body.walk():
        if op.primitive in IN_LANES and (op.primitive, op.origin.location) in in_lanes:
            op.primitive = IN_LANES[op.primitive]
    return function


def _free_totals(dependence: Dependence) -> None:
    """Lets reductions reassociate. A compensated sum reads its total, and so is left alone."""
    for total in carried(dependence.loop):
        chain = dependence.chain(total) if total.is_float and dependence.is_total(total) else None
        for op in chain.steps if chain else ():
            if op.primitive is subtract and op.result.block is not None:
                op.primitive = add
                op.operands[1] = insert(op.result.block, op, negative, op.operands[1])
            op.primitive = IN_ANY_ORDER[op.primitive]
