"""Emits a check that no iteration of a loop reads an element which an earlier one wrote.

The check goes through the accesses of one iteration, with only the integers that all iterations
share. It stamps each element with the scope that surely wrote it. A scope is a run of a block that
some iterations may skip, and its stamps count only inside it. A position that varies from one
iteration to the next may be any along its axis.
"""

from collections import ChainMap
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

from s2sgrad.ir.affine import affine
from s2sgrad.ir.dataflow import with_operands
from s2sgrad.ir.nodes import INT, ONE, ZERO, Block, Op, Value, const
from s2sgrad.ir.regions import FOR, IF, LOOPS, controls, counter_of, is_invariant, is_region
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.optimize.chains import Chain
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import element_count, full
from s2sgrad.primitives.indexing import (
    Selector,
    Span,
    decode,
    encode,
    index,
    is_element_access,
    update,
)
from s2sgrad.primitives.logic import all_of, equal, select
from s2sgrad.primitives.reductions import total

STALE = const(-1)  # The stamp of an element that some iteration writes. Zero is valid anywhere.
SPARSEST = 16  # A copy for each iteration does not pay where under one in this many is written.

# The stamps, the number of the latest scope, and how many stale elements have been read.
State = Sequence[Value]
Part = Sequence[Selector]


@dataclass
class Workspace:
    """An array that `loop` carries in `slot`. The loops from `outermost` on only hand it down."""

    outermost: Op
    first: Value
    loop: Op
    slot: int
    chain: Chain

    def overwrites(self, op: Op) -> bool:
        return op.primitive is update and op.operands[0] in self.chain.versions


def is_private(outer: Rewriter, workspace: Workspace) -> Value | None:
    """The check, to run ahead of the outermost loop. None, with dead code: it would likely fail."""
    first, body = outer[workspace.first], workspace.outermost.blocks[0]
    marker = _Marker(outer, workspace)
    stamps, *_ = marker.through(body, [outer.b.emit(full, ZERO, *first.shape), ZERO, ZERO])
    if not _looks_private(workspace, marker.regular):
        return None
    is_dense = -SPARSEST * total(stamps) >= element_count(first)
    *_, stale = _Checker(outer, workspace).through(body, [stamps.called("stamps"), ZERO, ZERO])
    return equal(stale, ZERO) & is_dense


def _part(op: Op, chain: Chain) -> Part:
    (k, array), *_ = ((k, x) for k, x in enumerate(op.operands) if x in chain.versions)
    return op.primitive.part(op, k) or [None] * array.rank


def _form(part: Part) -> Hashable:
    axes, numbers = encode(part)
    return axes, *map(affine, numbers)


def _looks_private(workspace: Workspace, regular: set[Op]) -> bool:
    """Whether each read follows a write that ranges as widely, or is part of a recurrence."""
    loop, chain = workspace.loop, workspace.chain
    accesses = {*chain.steps, *chain.reads}
    order = {op: k for k, op in enumerate(loop.walk()) if op in accesses}
    inner = [set(op.walk()) for op in loop.blocks[0].walk() if op.primitive is FOR]

    def ranges(op: Op) -> set[int]:
        part = enumerate(_part(op, chain))
        return {k for k, x in part if not (isinstance(x, Value) and is_invariant(x, loop))}

    def may_supply(write: Op, read: Op) -> bool:
        is_elsewhere = _form(_part(write, chain)) != _form(_part(read, chain))
        is_recurrence = is_elsewhere and any(write in ops and read in ops for ops in inner)
        return ranges(read) <= ranges(write) and (order[write] < order[read] or is_recurrence)

    writes = [op for op in order if op in regular]
    reads = (op for op in order if not workspace.overwrites(op))
    is_first = next(iter(order)) in regular
    return is_first and all(any(may_supply(write, read) for write in writes) for read in reads)


class _Walker(Rewriter):
    """Copies the integers that steer the accesses. A value that it has not bound varies."""

    def __init__(self, outer: Rewriter, workspace: Workspace) -> None:
        super().__init__(outer.b)
        self.values, self.workspace = dict(outer.values), workspace
        self.accesses = {*workspace.chain.steps, *workspace.chain.reads}
        self.touched: set[Hashable] = set()  # The parts that a further access would not change.
        inside = workspace.outermost.blocks[0].walk()
        self.regions = {x for x in inside if x.blocks and not self.accesses.isdisjoint(x.walk())}
        self.steering = with_operands(
            [x for op in self.accesses for x in encode(_part(op, workspace.chain))[1]]
            + [x for op in self.regions for x in controls(op)]
        )

    def through(self, block: Block, state: State) -> State:
        outside = set(self.touched)
        for op in block.ops:
            with self.b.at(op.origin):
                if op in self.accesses:
                    state = self.access(op, state)
                elif op in self.regions:
                    state = self.region(op, state)
                elif not self.steering.isdisjoint(op.results):
                    self.copy_number(op)
        self.touched = outside
        return state

    def copy_number(self, op: Op) -> None:
        """A float is left out, since it might be rounded otherwise than in the loop."""
        values = [*op.operands, *op.results]
        if is_region(op) or any(x.is_float for x in values) or not self.knows(op.operands):
            return
        if op.primitive is index and is_element_access(op):
            array, *position = self.all(op.operands)
            (element,) = self.b.branch(
                _is_inside(position, array),
                lambda: [index.apply(self.b, position, array)],
                lambda: [const(0, array.dtype)],
            )
            self.bind(op.result, element)
        elif op.primitive.can_speculate(op):
            self.visit(op)

    def knows(self, values: Sequence[Value]) -> bool:
        return all(each in self for each in values)

    def region(self, op: Op, state: State) -> State:
        is_around = self.workspace.loop in op.walk()
        if is_around or op.primitive not in (FOR, IF) or not self.knows(controls(op)):
            return self.varying_region(op, state)
        steering, runs = (
            self.all(controls(op)),
            [partial(self.through, x, state) for x in op.blocks],
        )
        if op.primitive is IF:
            return self.b.branch(steering[0], *runs)
        (start, stop), counter = steering, counter_of(op)
        if counter not in self.steering:  # A second iteration would only repeat the first.
            return self.b.branch(start < stop, runs[0], lambda: state)

        def iteration(k: Value, *state: Value) -> State:
            self.bind(counter, k)
            return self.through(op.blocks[0], state)

        return self.b.loop(stop, state, iteration, counter.name, 0, start, op.mode.reverse)

    def touch(self, part: Part, state: State, *, reads: bool, writes: bool) -> State:
        """The loop checks its bounds only where it gets to, so a part outside them is skipped."""
        if _form(part) in self.touched:
            return state
        self.touched.add(_form(part))
        known = [
            decode(axes, self.all(numbers))[0] if self.knows(numbers) else None
            for axes, numbers in (encode([each]) for each in part)
        ]
        step = partial(self.stamp, known, state, reads=reads, writes=writes)
        return self.b.branch(_is_inside(known, state[0]), step, lambda: state)

    def is_regular(self, op: Op) -> bool:
        """Whether it overwrites the same elements in each iteration that gets to it."""
        return self.workspace.overwrites(op) and self.knows(op.operands[2:])

    def access(self, op: Op, state: State) -> State:
        raise NotImplementedError

    def varying_region(self, op: Op, state: State) -> State:
        raise NotImplementedError

    def stamp(self, part: Part, state: State, *, reads: bool, writes: bool) -> State:
        raise NotImplementedError


def _is_inside(part: Part, array: Value) -> Value:
    conditions = []
    for each, length in zip(part, array.shape, strict=True):
        if isinstance(each, Span):
            conditions.append(each.length > 0)
            ends = [each.start, each.start + (each.length - 1) * each.step]
        else:
            ends = [] if each is None else [each]
        conditions += [(x >= 0) & (x < length) for x in ends]
    return all_of(conditions)


class _Marker(_Walker):
    """Marks as stale all that an iteration may write."""

    def __init__(self, outer: Rewriter, workspace: Workspace) -> None:
        super().__init__(outer, workspace)
        self.regular: set[Op] = set()

    def access(self, op: Op, state: State) -> State:
        if self.is_regular(op):
            self.regular.add(op)
        if op not in self.workspace.chain.steps:
            return state
        return self.touch(_part(op, self.workspace.chain), state, reads=False, writes=True)

    def varying_region(self, op: Op, state: State) -> State:
        return reduce(lambda state, block: self.through(block, state), op.blocks, state)

    def stamp(self, part: Part, state: State, *, reads: bool, writes: bool) -> State:
        return [update.apply(self.b, part, state[0], STALE), *state[1:]]


class _Checker(_Walker):
    """Counts the reads of elements that no open scope has written."""

    def __init__(self, outer: Rewriter, workspace: Workspace) -> None:
        super().__init__(outer, workspace)
        self.scopes: list[Value] = [ZERO]

    def access(self, op: Op, state: State) -> State:
        reads, writes = not self.workspace.overwrites(op), self.is_regular(op)
        part = _part(op, self.workspace.chain)
        return self.touch(part, state, reads=reads, writes=writes) if reads or writes else state

    def varying_region(self, op: Op, state: State) -> State:
        if op.primitive in LOOPS and self.workspace.loop in op.walk():
            return self.through(op.blocks[0], state)
        for block in op.blocks:
            stamps, latest, stale = state
            self.scopes.append(latest + ONE)
            state = self.through(block, [stamps, self.scopes[-1], stale])
            self.scopes.pop()
        for write in self.sure_writes(op).values():
            state = self.access(write, state)
        return state

    def sure_writes(self, op: Op) -> dict[Hashable, Op]:
        """What both arms of a branch write, by position."""
        if self.workspace.overwrites(op):
            return {_form(update.selectors(op)): op}
        if op.primitive is not IF or op not in self.regions:
            return {}
        first, second = (ChainMap(*map(self.sure_writes, arm.ops)) for arm in op.blocks)
        both = {form: write for form, write in first.items() if form in second}
        return {form: write for form, write in both.items() if self.is_at_hand(write.operands[2:])}

    def is_at_hand(self, values: Sequence[Value]) -> bool:
        return self.knows(values) and all(map(self.b.sees, self.all(values)))

    def stamp(self, part: Part, state: State, *, reads: bool, writes: bool) -> State:
        stamps, latest, stale = state
        old = index.apply(self.b, part, stamps)
        is_valid = reduce(or_, (equal(old, each) for each in self.scopes))
        if reads:
            stale += total(convert(~is_valid, dtype=INT))
        if writes:
            stamps = update.apply(self.b, part, stamps, select(is_valid, old, self.scopes[-1]))
        return [stamps, latest, stale]
