"""Checks that a function is well formed: scopes, types and the channels of regions."""

import os

from s2sgrad.core.errors import InternalError
from s2sgrad.ir.nodes import BOOL, INT, Block, Const, Function, Op, Value
from s2sgrad.ir.printer import show
from s2sgrad.ir.regions import (
    FOR,
    IF,
    RECURSE,
    RECURSIVE,
    WHILE,
    Label,
    channel_ends,
    is_call,
    is_region,
    transfers,
)


def is_verifying() -> bool:
    """Whether the compiler checks its own invariants after each step, as it does in the tests."""
    return bool(os.environ.get("S2SGRAD_VERIFY"))


def verify(function: Function) -> None:
    try:
        _Verifier().block(function.body, frozenset())
    except InternalError as fault:
        raise InternalError(f"invalid IR: {fault}\n{show(function)}") from None


class _Verifier:
    def __init__(self) -> None:
        self.defined: set[Value] = set()
        self.visible: set[Value] = set()

    def block(self, block: Block, labels: frozenset[Label]) -> None:
        self.define(block.parameters, block)
        for op in block.ops:
            self.use(op.operands)
            for inner in op.blocks:
                _expect(inner.depth == block.depth + 1, "a block of {} has the wrong depth", op)
                self.block(inner, labels | {op["label"]} if op.primitive is RECURSIVE else labels)
            if op.primitive is RECURSE:
                _expect(op["label"] in labels, "{} is outside its recursion", op)
            elif is_call(op):
                _verify_call(op)
            elif is_region(op):
                verify_channels(op)
            elif op.results:
                dtype, shape = op.primitive.infer(op)
                agrees = (dtype, len(shape)) == (op.result.dtype, op.result.rank)
                _expect(agrees, "{} has the wrong type", op)
            self.define(op.results, block)
        self.use(block.yields)
        self.visible.difference_update(block.parameters, *(op.results for op in block.ops))

    def define(self, values: list[Value], block: Block) -> None:
        for value in values:
            _expect(value not in self.defined, "{} is defined twice", value)
            _expect(value.block is block, "{} names another block", value)
            self.defined.add(value)
            self.visible.add(value)

    def use(self, values: list[Value]) -> None:
        for value in values:
            _expect(isinstance(value, Const) or value in self.visible, "{} is out of scope", value)


def _verify_call(op: Op) -> None:
    callee = op["callee"]
    for ours, theirs in (op.operands, callee.parameters), (op.results, callee.outputs):
        kinds = [[(each.dtype, each.rank) for each in side] for side in (ours, theirs)]
        _expect(kinds[0] == kinds[1], "{} does not fit {}", op, callee.name)


def verify_channels(op: Op) -> None:
    steering = {IF: [BOOL], WHILE: [BOOL], FOR: [INT, INT]}.get(op.primitive, [])  # type: ignore[call-overload]
    for operand, dtype in zip(op.operands, steering, strict=False):
        _expect(operand.dtype == dtype and not operand.rank, "{} cannot steer {}", operand, op)
    try:
        pairs = [*transfers(op), *channel_ends(op)]
    except ValueError:
        raise InternalError(f"the channels of {op} differ in number") from None
    for a, b in pairs:
        _expect((a.dtype, a.rank) == (b.dtype, b.rank), "{} flows into {}", a, b)


def _expect(condition: bool, fault: str, *culprits: object) -> None:
    if not condition:
        raise InternalError(fault.format(*culprits))
