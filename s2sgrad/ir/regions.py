"""Control flow: operations that hold blocks.

Values cross the edge of a region through channels. Each `input` becomes a `carried` parameter of
the block, and what the block yields becomes a result. A loop also yields to its next iteration.
"""

import sys
from collections.abc import Iterator

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.nodes import Block, Op, Value
from s2sgrad.ir.primitive import Primitive


class Region(Primitive):
    def __init__(self, name: str, controls: int = 0, counters: int = 0) -> None:
        super().__init__(name)
        self.controls = controls  # Leading operands that steer, and are not passed in.
        self.counters = counters  # Leading parameters that the region itself supplies.


# if(condition): two blocks without parameters.
IF = Region("if", controls=1)
# for(start, stop, *inputs): the block takes each index of the half-open range.
FOR = Region("for", controls=2, counters=1)
# while(*inputs): the block runs as long as the first carried value is true.
WHILE = Region("while")
# recursive(*inputs; label): the block runs once, and again for each `recurse` with its label.
RECURSIVE = Region("recursive")
RECURSE = Region("recurse")

LOOPS = (FOR, WHILE)


class Call(Region):
    """call(*operands; callee, writes, sums). It has any number of results, and no channels.

    `writes` pairs an operand with the result that takes over its memory. To the operands at `sums`
    the callee only adds. It leaves all other operands as they are, and its other results are new.
    """

    def __init__(self, name: str, *, has_effect: bool = False) -> None:
        super().__init__(name, controls=sys.maxsize)
        self.has_effect = has_effect


CALL = Call("call")
# Of a callee that may raise.
CHECKED_CALL = Call("checked_call", has_effect=True)


class Label:
    """Ties each `recurse` to the `recursive` around it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


def is_region(op: Op) -> bool:
    return isinstance(op.primitive, Region)


def is_call(op: Op) -> bool:
    return isinstance(op.primitive, Call)


def written_by(op: Op) -> list[tuple[Value, Value]]:
    """Each array that `op` writes to in place, with the result that it becomes."""
    if op.primitive.writes_in_place:
        return [(op.operands[0], op.result)]
    return [(op.operands[k], op.results[j]) for k, j in op.attributes.get("writes", ())]


def repeats(op: Op) -> bool:
    """Whether the operation's block may run more than once."""
    return op.primitive in (FOR, WHILE, RECURSIVE)


def is_serial_loop(op: Op) -> bool:
    return op.primitive in LOOPS and not op.mode.parallel


def controls(op: Op) -> list[Value]:
    assert isinstance(op.primitive, Region)
    return op.operands[: op.primitive.controls]


def inputs(op: Op) -> list[Value]:
    assert isinstance(op.primitive, Region)
    return op.operands[op.primitive.controls :]


def carried(op: Op) -> list[Value]:
    assert isinstance(op.primitive, Region)
    return op.blocks[0].parameters[op.primitive.counters :]


def counter_of(loop: Op) -> Value:
    return loop.blocks[0].parameters[0]


def recursive_calls(op: Op) -> list[Op]:
    """The calls that re-enter a `recursive`."""
    if op.primitive is not RECURSIVE:
        return []
    return [
        inner for inner in op.walk() if inner.primitive is RECURSE and inner["label"] is op["label"]
    ]


def open_labels(op: Op) -> list[Label]:
    """The labels of the regions around `op` that it re-enters."""
    called = [inner["label"] for inner in op.walk() if inner.primitive is RECURSE]
    closed = {inner["label"] for inner in op.walk() if inner.primitive is RECURSIVE}
    return [label for label in dict.fromkeys(called) if label not in closed]


def recurses(op: Op) -> bool:
    return any(inner.primitive is RECURSE for inner in op.walk())


def trip_count(loop: Op) -> Affine:
    """How often a `for` runs, if it runs at all."""
    return affine(loop.operands[1]) - affine(loop.operands[0])


def transfers(op: Op) -> Iterator[tuple[Value, Value]]:
    """Each value that a region with blocks passes on, with the channel that receives it."""
    for call in (op, *recursive_calls(op)):
        yield from zip(inputs(call), carried(op), strict=True)
    for block in op.blocks:
        yield from zip(block.yields, op.results, strict=True)


def channel_ends(op: Op) -> Iterator[tuple[Value, Value]]:
    """Pairs of values that are two ends of one channel."""
    if op.primitive in LOOPS:
        yield from zip(carried(op), op.results, strict=True)
    for call in recursive_calls(op):
        yield from zip(call.results, op.results, strict=True)


def defined_in(block: Block) -> set[Value]:
    values = set(block.parameters)
    for op in block.walk():
        values.update(op.results)
        for inner in op.blocks:
            values.update(inner.parameters)
    return values


def is_invariant(value: Value, loop: Op) -> bool:
    return value.block is None or value.block.depth < loop.blocks[0].depth


def is_affine_in(counter: Value, form: Affine, loop: Op) -> bool:
    """Whether `form` changes in the loop by a multiple of the counter, if at all."""
    return all(atom is counter or is_invariant(atom, loop) for atom, _ in form.terms)
