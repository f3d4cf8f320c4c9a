"""Hoists allocation out of loops.

    for t in range(n):                  new = np.empty(m)
        new = np.empty(m)       ->      for t in range(n):
        step(new, u); u = new               step(new, u); u, new = new, u

An `empty` in a loop becomes one more carried array. Each iteration hands the next whichever buffer
of that shape it has finished with, so a state that is rebuilt every time ends up double-buffered.
"""

from collections import Counter
from dataclasses import replace

from s2sgrad.ir.dataflow import (
    channel_edges,
    consumed_in,
    reached_from,
    shared_results,
    users,
    uses,
    versions_of,
    viewed,
)
from s2sgrad.ir.editing import insert, like, substitute
from s2sgrad.ir.nodes import INT, ZERO, Block, Const, Function, Op, Value
from s2sgrad.ir.regions import IF, carried, inputs, is_invariant, is_serial_loop, written_by
from s2sgrad.primitives.creation import empty, size
from s2sgrad.primitives.layout import Grow, grow
from s2sgrad.primitives.logic import Order, maximum, select

SMALL = 256  # An axis of at most this size is never the reason why memory runs out.

Branch = tuple[Value, bool]  # A condition, and whether it holds.


def hoist_buffers(function: Function) -> Function:
    """Works in place, on a function whose copies are explicit."""
    hoister = _Hoister(shared_results(function.body), function.parameters)
    hoister.block(function.body, in_loop=False)
    for buffer in hoister.hoisted:
        _make_harmless(buffer, hoister.branches_of(buffer))
    return function


class _Hoister:
    def __init__(self, shared: set[Value], parameters: list[Value]) -> None:
        self.shared, self.parameters = shared, parameters
        self.hoisted: dict[Value, list[Branch]] = {}  # With the branches that each has left.

    def branches_of(self, buffer: Value) -> list[Branch]:
        """The branches outside which `buffer` is never used. Buffers of one shape may swap."""
        peers = [v for v in self.hoisted if (v.dtype, v.shape) == (buffer.dtype, buffer.shape)]

        def binds(peer: Value, branch: Branch) -> bool:
            home, place = branch[0].block, peer.block
            is_visible = home is not None and place is not None and home.depth <= place.depth
            return is_visible and branch in self.hoisted[peer]

        return [each for each in self.hoisted[buffer] if all(binds(peer, each) for peer in peers)]

    def block(self, block: Block, in_loop: bool) -> None:
        for op in list(block.ops):
            hoists = is_serial_loop(op) or (op.primitive is IF and in_loop)
            for inner in op.blocks:
                self.block(inner, hoists)
                tapes = _reusable_tapes(op) if is_serial_loop(op) else {}
                for allocation in [x for x in inner.ops if x.primitive is empty and hoists]:
                    self.hoist(allocation, inner, op, block, tapes.get(allocation.result))

    def hoist(
        self, allocation: Op, body: Block, region: Op, outside: Block, grown: Value | None
    ) -> None:
        buffer = allocation.result
        if not all(is_invariant(each, region) for each in buffer.shape):
            return
        if region.primitive is IF and not self.is_affordable(buffer, body):
            return
        finished = self.finished_buffer(buffer, body, region) if grown is None else grown
        if finished is None:
            return
        first = insert(outside, region, empty, *buffer.shape, **allocation.attributes)
        assert first.op is not None
        first.op.origin = allocation.origin
        first.name = buffer.name or "buffer"
        self.hoisted[first] = self.hoisted.pop(buffer, [])
        body.ops.remove(allocation)
        body.yields.append(finished)
        if region.primitive is IF:
            self.hoisted[first].append((region.operands[0], body is region.blocks[0]))
            substitute(body, buffer, first)
            region.blocks[region.blocks[0] is body].yields.append(first)
        else:
            body.parameters.append(like(first, body))
            region.operands.append(first)
            # The iterations share the buffer.
            region.mode = replace(region.mode, independent=False)
            substitute(body, buffer, body.parameters[-1])
        region.results.append(like(first, outside, region))
        if grown is not None:
            for each in body.parameters[-1], region.results[-1]:
                each.shape = (Value(INT), *each.shape[1:])

    def is_affordable(self, buffer: Value, branch: Block) -> bool:
        """Whether `buffer` is no larger than an array that exists even if the branch is skipped."""
        sizes = Counter(n for n in buffer.shape if not (isinstance(n, Const) and n.number <= SMALL))
        used = (x for x, _ in uses(branch) if x.block is not None and x.block.depth < branch.depth)
        return not sizes or any(sizes <= Counter(each.shape) for each in (*used, *self.parameters))

    def finished_buffer(self, buffer: Value, body: Block, region: Op) -> Value | None:
        """An array of the same shape that is dead at the end of `body`, and so can be reused."""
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


def _reusable_tapes(region: Op) -> dict[Value, Value]:
    """What becomes of each tape that starts empty, and may as well start with that room."""
    (body,) = region.blocks
    tapes = [op.result for op in body.ops if op.primitive is empty and op.operands[0] is ZERO]
    grown = {x: last for x in tapes if (last := _grown(x, region)) is not None}
    branches = (op for op in body.walk() if op.primitive is IF and grown)
    groups = [[x for x in op.blocks[0].ops if isinstance(x.primitive, Grow)] for op in branches]
    owners = {version: tape for tape in grown for version in versions_of(tape, body)}
    # One test grows several tapes, so they must all start with the same room.
    groups = [each for each in groups if each]
    for _ in groups:
        for group in groups:
            together = [owners.get(op.operands[0]) for op in group if op.primitive is grow]
            if len(together) < len(group) or not all(each in grown for each in together):
                lost = {owners.get(op.operands[0]) for op in group}
                grown = {x: last for x, last in grown.items() if x not in lost}
    return grown


def _grown(tape: Value, region: Op) -> Value | None:
    (body,) = region.blocks
    loop, *others = users(body)[tape]
    if others or not isinstance(loop, Op) or not is_serial_loop(loop):
        return None
    slot, versions = inputs(loop).index(tape), versions_of(tape, body)
    is_kept = loop.results[slot] in consumed_in(body.ops).union(map(viewed, body.yields))
    # Nothing else may depend on its length, as the zeros of its own cotangent do.
    lengths = {
        op.result for op in body.walk() if op.primitive is size and op.operands[0] in versions
    }
    is_measured = any(x in lengths and not _compares(user) for x, user in uses(body))
    is_known = all(is_invariant(each, region) for each in tape.shape)
    is_free = is_known and not (is_kept or is_measured)
    return loop.results[slot] if is_free and _only_grows(loop, slot) else None


def _only_grows(loop: Op, slot: int) -> bool:
    """Whether the loop gives it more rows, and puts no other array in its place."""
    (body,), parameter = loop.blocks, carried(loop)[slot]
    backwards = [(y, x) for op in body.walk() for x, y in (*channel_edges(op), *written_by(op))]
    backwards += [(op.result, op.operands[0]) for op in body.walk() if op.primitive is grow]
    sources = reached_from([body.yields[slot]], backwards)
    is_own = not any(x.op is not None and x.op.primitive.allocates for x in sources)
    outer = {x for x in sources if x in carried(loop) or is_invariant(x, loop)}
    return is_own and outer == {parameter} and any(x.made_by(grow) for x in sources)


def _compares(user: Op | Block) -> bool:
    return isinstance(user, Op) and isinstance(user.primitive, Order)


def _make_harmless(buffer: Value, branches: list[Branch]) -> None:
    """Clamps the sizes of a hoisted buffer. They may be anything if its users never run."""
    op, block = buffer.op, buffer.block
    assert op is not None
    assert block is not None
    op.operands = [n if _is_a_size(n) else insert(block, op, maximum, n, ZERO) for n in op.operands]
    for condition, holds in branches:
        arms = (op.operands[0], ZERO) if holds else (ZERO, op.operands[0])
        op.operands[0] = insert(block, op, select, condition, *arms)


def _is_a_size(value: Value) -> bool:
    if isinstance(value, Const):
        return bool(value.number >= 0)
    is_clipped = (
        value.op is not None and value.op.primitive is maximum and ZERO in value.op.operands
    )
    return is_clipped or value.made_by(size) is not None
