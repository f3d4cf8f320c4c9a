"""Moves allocation out of loops.

An `empty` in a loop becomes one more carried array. Each pass hands the next whichever buffer of
that shape it has finished with, so a state that is rebuilt on every pass ends up double-buffered.
"""

from s2sgrad.ir.dataflow import consumed_in, viewed
from s2sgrad.ir.nodes import ZERO, Block, Const, Function, Op, Value
from s2sgrad.ir.regions import IF, LOOPS, carried
from s2sgrad.lower.editing import insert, like, substitute
from s2sgrad.lower.ownership import shared_results
from s2sgrad.primitives.creation import empty, size
from s2sgrad.primitives.logic import maximum


def hoist_buffers(function: Function) -> Function:
    """Works in place, on a function whose copies are explicit."""
    _Hoister(shared_results(function)).block(function.body, in_loop=False)
    return function


class _Hoister:
    def __init__(self, shared: set[Value]) -> None:
        self.shared = shared

    def block(self, block: Block, in_loop: bool) -> None:
        for op in list(block.ops):
            hoists = op.primitive in LOOPS or (op.primitive is IF and in_loop)
            for inner in op.blocks:
                self.block(inner, hoists)
                for allocation in [
                    each for each in inner.ops if each.primitive is empty and hoists
                ]:
                    self.hoist(allocation, inner, op, block)

    def hoist(self, allocation: Op, body: Block, region: Op, outside: Block) -> None:
        buffer = allocation.result
        if any(
            each.block is not None and each.block.depth > outside.depth for each in buffer.shape
        ):
            return
        finished = self.finished_buffer(buffer, body, region)
        if finished is None:
            return
        # The loop may never run, or may be about to refuse a negative size.
        sizes = [
            each if _is_a_size(each) else insert(outside, region, maximum, each, ZERO)
            for each in allocation.operands
        ]
        first = insert(outside, region, empty, *sizes, **allocation.attributes)
        first.shape, first.name = buffer.shape, buffer.name or "buffer"
        body.ops.remove(allocation)
        body.yields.append(finished)
        if region.primitive is IF:
            substitute(body, buffer, first)
            region.blocks[region.blocks[0] is body].yields.append(first)
        else:
            body.parameters.append(like(first, body))
            region.operands.append(first)
            substitute(body, buffer, body.parameters[-1])
        region.results.append(like(first, outside, region))

    def finished_buffer(self, buffer: Value, body: Block, region: Op) -> Value | None:
        owned = [each for op in body.ops for each in op.results] + carried(region)
        if region.primitive is IF:
            other = region.blocks[region.blocks[0] is body]
            taken = consumed_in(other.ops).union(other.yields)
            owned += [v for v in taken if v.block is not None and v.block.depth < body.depth]
        gone = consumed_in(body.ops).union(map(viewed, body.yields), self.shared)
        for each in owned:
            fits = (each.dtype, each.shape) == (buffer.dtype, buffer.shape)
            if fits and each not in gone and viewed(each) is each:
                return each
        return None


def _is_a_size(value: Value) -> bool:
    if isinstance(value, Const):
        return bool(value.number >= 0)
    is_clipped = (
        value.op is not None and value.op.primitive is maximum and ZERO in value.op.operands
    )
    return is_clipped or value.made_by(size) is not None
