"""Estimates the power of its arguments' sizes with which a function's work grows."""

from s2sgrad.ir.calls import functions_of
from s2sgrad.ir.nodes import Block, Function, Op
from s2sgrad.ir.regions import is_call, repeats
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.reductions import is_small


def nesting_depth(function: Function) -> int:
    return max(_outer_depth(function), *(_depth(each.body) for each in functions_of(function)))


def _outer_depth(function: Function) -> int:
    """2 for a table that is computed from vectors, and so on."""
    formulas = (op.result for op in function.body.ops if isinstance(op.primitive, Elementwise))
    made, given = (
        max((x.type.sizes.count(None) for x in values), default=0)
        for values in (formulas, function.parameters)
    )
    return 1 + made - given


def _depth(block: Block, is_in_loop: bool = False) -> int:
    """How deeply its loops are nested. Inside one, so are the axes of arithmetic on arrays."""

    def of(op: Op) -> int:
        if op.blocks:
            return repeats(op) + max(_depth(each, is_in_loop or repeats(op)) for each in op.blocks)
        if is_call(op):
            return is_in_loop
        is_long = is_in_loop and isinstance(op.primitive, Elementwise) and not is_small(op.result)
        return op.result.rank if is_long else 0

    return max(map(of, block.ops), default=0)
