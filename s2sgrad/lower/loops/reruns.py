"""Marks independent loops whose adjoint is to recompute each iteration, with a tape per thread.

    for i in range(n):                  for i in range(n):  # rerun
        y = x[i]                ->          y = x[i]
        while y > 1: y = f(y)               while y > 1: y = f(y)

Where a trip count depends on data, one tape for the whole loop would be a stack, and pushing to it
would serialise the iterations. On `cpu`, a loop is marked if it holds a recurrence, whose tape then
stays in the cache. A marked loop reads its arrays as they were before the loop.
"""

from dataclasses import replace

from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import FOR, carried, inputs, is_invariant, repeats, trip_count
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.primitives.indexing import index


def ask_for_reruns(function: Function, *, on_device: bool = True) -> Function:
    """Changes `function` in place."""
    before: dict[Value, Value] = {}
    _mark(function.body, [], before, on_device)
    for op in function.body.walk():
        # No other iteration writes this element, and this iteration has not written it yet.
        while op.primitive is index and op.operands[0] in before:
            op.operands[0] = before[op.operands[0]]
    return function


def _mark(block: Block, around: list[Op], before: dict[Value, Value], on_device: bool) -> None:
    for op in block.ops:
        # Under a branch in a loop, too, the count depends on data.
        nest = [*around, op] if repeats(op) or (around and op.blocks) else around
        inside = list(filter(repeats, op.blocks[0].walk())) if op.primitive is FOR else []
        is_wanted = op.primitive is FOR and (on_device or any(map(_is_recurrence, inside)))
        if is_wanted and (dependence := Dependence(op)).is_independent():
            is_forced = on_device and not all(_is_box(each, nest[0]) for each in nest + inside)
            if is_forced or inside:
                op.mode = replace(op.mode, rerun="always" if is_forced else "if cheap")
            if is_forced or not (on_device or around):
                pairs = zip(carried(op), inputs(op), strict=True)
                before |= {each: first for each, first in pairs if dependence.is_kept_apart(each)}
        for inner in op.blocks:
            _mark(inner, nest, before, on_device)


def _is_recurrence(loop: Op) -> bool:
    return loop.primitive is not FOR or not Dependence(loop).is_independent()


def _is_box(loop: Op, outermost: Op) -> bool:
    if loop.primitive is not FOR:
        return False
    return all(is_invariant(atom, outermost) for atom, _ in trip_count(loop).terms)
