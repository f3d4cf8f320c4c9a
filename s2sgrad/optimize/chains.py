"""Follows a loop-carried value through one iteration, from each version to the next.

This analysis recognises reductions, and lists the reads and writes of a carried array.
"""

from dataclasses import dataclass, field

from s2sgrad.ir.dataflow import uses
from s2sgrad.ir.nodes import Block, Op, Value
from s2sgrad.ir.regions import IF, LOOPS, carried, inputs, is_call, is_region, written_by
from s2sgrad.primitives.arithmetic import add, subtract, wrapping_add, wrapping_subtract
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.gathering import scatter_add
from s2sgrad.primitives.indexing import Accumulate
from s2sgrad.primitives.logic import maximum, minimum
from s2sgrad.primitives.products import gemm

_ADDS = (add, wrapping_add)
_ADDS_TO_FIRST = (subtract, wrapping_subtract, scatter_add)


@dataclass
class Chain:
    """Each of `steps` makes the next version from the latest. `reads` only use the latest."""

    steps: list[Op] = field(default_factory=list)
    reads: list[Op] = field(default_factory=list)
    versions: set[Value] = field(default_factory=set)

    @property
    def only_accumulates(self) -> bool:
        """Whether the loop could make its additions in any order."""
        return not self.reads and all(map(_adds, self.steps))


def _adds(op: Op) -> bool:
    is_addition = op.primitive in _ADDS + _ADDS_TO_FIRST or isinstance(op.primitive, Accumulate)
    return is_addition or is_call(op) or (op.primitive is gemm and op["adds"])


class _Forked(Exception):  # noqa: N818 - it is control flow, not an error
    """An old version is used again, or a version leaves by another channel than its own."""


def chain_of(loop: Op, parameter: Value) -> Chain | None:
    """None unless the versions of the carried `parameter` follow one another in a single line."""
    follower = _Follower(parameter)
    try:
        follower.through_loop(loop, carried(loop).index(parameter))
    except _Forked:
        return None
    return follower.chain


class _Follower:
    def __init__(self, first: Value) -> None:
        self.chain = Chain(versions={first})
        self.versions = self.chain.versions

    def through_loop(self, loop: Op, slot: int) -> None:
        self.versions.add(carried(loop)[slot])
        if self.through_block(loop.blocks[0], carried(loop)[slot]) != slot:
            raise _Forked

    def through_block(self, block: Block, first: Value) -> int | None:
        """Gives the slot in which the latest version is yielded. None: the block only reads."""
        latest = first
        for place, op in enumerate(block.ops):
            used = [each for each in op.operands if each in self.versions]
            if op.primitive is size:
                continue
            if used and used != [latest]:
                raise _Forked
            if is_call(op):
                latest = self.through_call(op, latest) if used else latest
            elif is_region(op):
                latest = self.through_region(op, latest, is_operand=bool(used))
            elif used and _advances(op, latest) and not _is_side_sum(block, place, latest):
                self.chain.steps.append(op)
                latest = op.result
            elif used:
                self.chain.reads.append(op)
            self.versions.add(latest)
        slots = [k for k, each in enumerate(block.yields) if each in self.versions]
        if [block.yields[k] for k in slots] != [latest] and (slots or latest is not first):
            raise _Forked
        return slots[0] if slots else None

    def through_call(self, op: Op, latest: Value) -> Value:
        """A call is a step only if it adds to the value."""
        following = dict(written_by(op)).get(latest)
        if following is not None and op.operands.index(latest) not in op.attributes.get("sums", ()):
            raise _Forked
        (self.chain.reads if following is None else self.chain.steps).append(op)
        return latest if following is None else following

    def through_region(self, op: Op, latest: Value, is_operand: bool) -> Value:
        if is_operand:
            if op.primitive not in LOOPS or latest not in inputs(op):
                raise _Forked
            self.through_loop(op, inputs(op).index(latest))
            return op.results[inputs(op).index(latest)]
        if not any(value in self.versions for block in op.blocks for value, _ in uses(block)):
            return latest
        slot, *others = (self.through_block(block, latest) for block in op.blocks)
        if any(each != slot for each in others) or (slot is not None and op.primitive is not IF):
            raise _Forked
        return latest if slot is None else op.results[slot]


def _advances(op: Op, latest: Value) -> bool:
    if not op.results or op.result.rank != latest.rank:
        return False
    takes_first = op.primitive.writes_in_place or op.primitive in _ADDS_TO_FIRST
    return op.primitive in (*_ADDS, maximum, minimum) or (takes_first and op.operands[0] is latest)


def _is_side_sum(block: Block, place: int, array: Value) -> bool:
    """Whether the operation there makes a new array, and the old one lives on."""
    if not array.rank or block.ops[place].primitive.writes_in_place:
        return False
    later = (op for each in block.ops[place + 1 :] for op in each.walk())
    return array in block.yields or any(array in op.operands for op in later)
