"""Edits to finished IR, for passes whose results the builder's folding would undo."""

from typing import Any

from s2sgrad.ir.nodes import Block, Op, Origin, Value
from s2sgrad.ir.primitive import Primitive


def like(value: Value, block: Block, op: Op | None = None) -> Value:
    """A new value with the type and name of another."""
    new = Value(value.dtype, value.shape, value.name)
    new.block, new.op = block, op
    return new


def insert(
    block: Block, before: Op | None, primitive: Primitive, *operands: Value, **attributes: Any
) -> Value:
    """Add an operation ahead of another, or at the end of the block."""
    op = Op(primitive, list(operands), attributes, origin=before.origin if before else Origin())
    op.results.append(like(Value(*primitive.infer(op)), block, op))
    block.ops.insert(block.ops.index(before) if before else len(block.ops), op)
    return op.result


def substitute(block: Block, old: Value, new: Value) -> None:
    for op in block.ops:
        op.operands = [new if each is old else each for each in op.operands]
        for inner in op.blocks:
            substitute(inner, old, new)
    block.yields = [new if each is old else each for each in block.yields]
