"""Keeps multiply-adds apart on the way to a comparison or a rounding.

Fused, `i * dt - start >= 0` could come out otherwise than in Python. It could also differ between
the two sweeps, which would put a tape out of step.
"""

from collections.abc import Iterable

from s2sgrad.ir.dataflow import closure
from s2sgrad.ir.editing import insert
from s2sgrad.ir.nodes import Function, Op, Value
from s2sgrad.ir.regions import IF, is_region
from s2sgrad.primitives import functions
from s2sgrad.primitives.arithmetic import add, multiply, negative, scale, subtract, unfused_add
from s2sgrad.primitives.decisions import decides, is_reproducible, moves_elements

_PRODUCTS = (multiply, scale, functions.integer_power, functions.half_power)


def unfuse_before_decisions(function: Function) -> Function:
    """Works in place."""
    compared = [x for op in function.body.walk() if decides(op) for x in op.operands if x.is_float]
    for value in sorted(closure(compared, _ingredients), key=lambda each: each.serial):
        op = value.op
        if op is not None and op.primitive in (add, subtract) and _has_product(op):
            if op.primitive is subtract and value.block is not None:
                op.operands[1] = insert(value.block, op, negative, op.operands[1])
            op.primitive = unfused_add
    return function


def _ingredients(value: Value) -> Iterable[Value]:
    op = value.op
    if op is not None and op.primitive is IF:
        return [block.yields[op.results.index(value)] for block in op.blocks]
    if op is None or is_region(op) or not is_reproducible(op):
        return ()
    return [each for each in op.operands if each.is_float]


def _has_product(op: Op) -> bool:
    def sources(value: Value) -> Iterable[Value]:
        return _ingredients(value) if value.op is not None and moves_elements(value.op) else ()

    return any(x.op and x.op.primitive in _PRODUCTS for x in closure(op.operands, sources))
