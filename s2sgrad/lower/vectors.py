"""Removes the last obstacles between an innermost loop and LLVM's vectoriser."""

from s2sgrad.ir.dataflow import Dependencies, free_values
from s2sgrad.ir.nodes import Function, Op
from s2sgrad.ir.regions import FOR, carried
from s2sgrad.lower.dependence import Dependence, is_innermost
from s2sgrad.lower.editing import insert, substitute
from s2sgrad.primitives.arithmetic import add_in_any_order, negative, opaque, subtract


def prepare_vectors(function: Function) -> Function:
    """Works in place. A loop with a recurrence stays scalar anyway, and reads better untouched."""
    loops = [op for op in function.body.walk() if op.primitive is FOR]
    ready = [loop for loop in loops if is_innermost(loop) and not _has_recurrence(loop)]
    for loop in ready:
        loop.attributes["vector"] = True
        _free_sums(loop)
    for loop in loops:
        if loop["reverse"]:
            _hide_direction(loop, [op for op in loop.blocks[0].ops if op in ready])
    return function


def _has_recurrence(loop: Op) -> bool:
    (body,), dependence = loop.blocks, Dependence(loop)
    needs = Dependencies(body)
    return any(
        old.is_float and not dependence.is_separable(old) and old in needs.slice([new]).values
        for old, new in zip(carried(loop), body.yields, strict=True)
    )


def _free_sums(loop: Op) -> None:
    """A compensated sum reads its own total, so it is no accumulator and keeps its order."""
    for total, additions in Dependence(loop).additions.items():
        for op in additions if total.is_float and not total.rank else ():
            if op.primitive is subtract and op.result.block is not None:
                op.operands[1] = insert(op.result.block, op, negative, op.operands[1])
            op.primitive = add_in_any_order


def _hide_direction(loop: Op, inner: list[Op]) -> None:
    """LLVM widens an inner loop's overlap tests to all of the loop around it. If that one
    descends through an array, as a backward sweep does through its tape, they always fail.
    """
    (body,) = loop.blocks
    counter = body.parameters[0]
    read = [value for op in inner for value in free_values(op) if not value.rank]
    if any(v is counter or (v.affine is not None and v.affine.factor(counter)) for v in read):
        hidden = insert(body, body.ops[0], opaque, counter).called(counter.name or "step")
        substitute(body, counter, hidden)
        body.ops[0].operands = [counter]
