"""Marks independent loops whose adjoint is to recompute each iteration, with a tape per thread.

    for i in range(n):                  for i in range(n):  # rerun
        y = x[i]                ->          y = x[i]
        while y > 1: y = f(y)               while y > 1: y = f(y)

Where a trip count depends on data, one tape for the whole loop would be a stack, and pushing to it
would serialise the iterations. A marked loop reads its arrays as they were before the loop.
"""

from dataclasses import replace

from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, carried, inputs, is_invariant, repeats, trip_count
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.primitives.indexing import index


def ask_for_reruns(function: Function) -> Function:
    """Changes `function` in place."""
    before: dict[Value, Value] = {}
    _mark(function.body, [], before)
    for op in function.body.walk():
        # No other iteration writes this element, and this iteration has not written it yet.
        while op.primitive is index and op.operands[0] in before:
            op.operands[0] = before[op.operands[0]]
    return function


def _mark(block: Block, around: list[Op], before: dict[Value, Value]) -> None:
    for op in block.ops:
        # Under a branch in a loop, too, the count depends on data.
        nest = [*around, op] if repeats(op) or (around and op.blocks) else around
        if op.primitive is FOR and (dependence := Dependence(op)).is_independent():
            inside = list(filter(repeats, op.blocks[0].walk()))
            if not all(_is_box(each, nest[0]) for each in nest + inside):
                op.mode = replace(op.mode, rerun="always")
                pairs = zip(carried(op), inputs(op), strict=True)
                before |= {each: first for each, first in pairs if dependence.is_kept_apart(each)}
            elif inside:
                op.mode = replace(op.mode, rerun="if cheap")
        for inner in op.blocks:
            _mark(inner, nest, before)


def _is_box(loop: Op, outermost: Op) -> bool:
    if loop.primitive is not FOR:
        return False
    return all(is_invariant(atom, outermost) for atom, _ in trip_count(loop).terms)
