"""Code sinking: moves an operation into the one branch that uses its result.

e = exp(x)                          if c:
if c:                       ->          e = exp(x)
    y = e                               y = e
"""

from collections.abc import Callable

from s2sgrad.ir.dataflow import consumed_in, uses, viewed
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import IF, is_region


def sink(function: Function, may_move: Callable[[Value], bool] = lambda v: v.is_float) -> Function:
    """Works in place. Sizes stay where they are, since shapes refer to them."""
    _sink_block(function.body, may_move)
    return function


def _sink_block(block: Block, may_move: Callable[[Value], bool]) -> None:
    # For each value, the branch that holds all of its later uses; else this block.
    home: dict[Value, Block] = dict.fromkeys(block.yields, block)
    # As distances from the end of the block: each branch, and the next write to each array.
    branch_at: dict[Block, int] = {}
    consumed_at: dict[Value, int] = {}

    def note_use(value: Value, place: Block) -> None:
        home[value] = place if home.get(value, place) is place else block

    def can_reach(op: Op, branch: Block) -> bool:
        arrays = [viewed(each) for each in op.operands if each.rank]
        in_the_way = any(consumed_at.get(each, -1) > branch_at[branch] for each in arrays)
        return may_move(op.result) and not op.primitive.writes_in_place and not in_the_way

    staying = []
    for distance, op in enumerate(reversed(block.ops)):
        place = block if is_region(op) or op.primitive.has_effect else home.get(op.result, block)
        if place is not block and can_reach(op, place):
            place.ops.insert(0, op)
            op.result.block = place
        else:
            place = block
            staying.append(op)
        for operand in op.operands:
            note_use(operand, place)
        for inner in op.blocks:
            branch_at[inner] = distance
            for value, _ in uses(inner):
                note_use(value, inner if op.primitive is IF else block)
        consumed_at.update(dict.fromkeys(consumed_in([op]), distance))
    block.ops = staying[::-1]
    for op in block.ops:
        for inner in op.blocks:
            _sink_block(inner, may_move)
