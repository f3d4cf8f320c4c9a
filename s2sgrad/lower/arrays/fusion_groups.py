"""Chooses the array operations of a block that share one loop over their first axis."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.dataflow import consumed_in, has_effects, values_read, viewed
from s2sgrad.ir.nodes import INT, Block, Op, Value
from s2sgrad.ir.regions import is_region, recurses
from s2sgrad.lower.arrays.rows import index_axes, is_shifted, operand_axes
from s2sgrad.primitives.gathering import Scatter, leading_axes
from s2sgrad.primitives.indexing import Write, selected_shape
from s2sgrad.primitives.products import Matmul
from s2sgrad.primitives.reductions import Extremum, Reduction, Sum, is_small

# How a step reads a value: one row at a time along an axis, or (None) in any other way.
Reads = dict[Value, set[int | None]]

# LLVM takes time quadratic in the length of a loop. Past this, one more sweep costs little.
MOST_STEPS = 150


class _NotByRowsError(Exception):
    pass


@dataclass(eq=False)
class Step:
    """An operation, with the expression that it inlines."""

    op: Op
    reads: Reads
    length: Value | None = None  # Its trip count. None: the step cannot run row by row.
    gives_rows: bool = False  # Each iteration completes one row of its result.


@dataclass(eq=False)
class Group:
    steps: list[Step]
    position: int
    # The groups that must come first, each with whether it could merge with this one.
    after: dict["Group", bool] = field(default_factory=dict)


def reduces_rows(op: Op) -> bool:
    """Whether the operation sums, or takes the extreme, over the first axis of its operands."""
    if isinstance(op.primitive, Matmul):
        return op.operands[0].rank == 1
    is_total = isinstance(op.primitive, Extremum) and not op.result.rank
    return (is_total or isinstance(op.primitive, Sum)) and 0 in op["axes"]


def groups_in(block: Block, inlined: set[Value]) -> list[Group] | None:
    """The groups, in an order that they can run in. None if no two operations share a loop."""
    ops = [op for op in block.ops if not (op.results and op.results[0] in inlined)]
    if sum(not op.blocks and any(v.rank for v in op.results + op.operands[:1]) for op in ops) < 2:
        return None
    steps = [_step(op, inlined) for op in ops]
    groups = {step: Group([step], position) for position, step in enumerate(steps)}
    candidates = []
    for earlier, later, can_share in _dependences(steps):
        after = groups[later].after
        after[groups[earlier]] = can_share and after.get(groups[earlier], True)
        if can_share:
            candidates.append((earlier, later))
    for first, second in [*candidates, *_siblings(steps)]:
        kept, gone = groups[first], groups[second]
        has_room = len(kept.steps) + len(gone.steps) <= MOST_STEPS
        if kept is not gone and has_room and _can_follow(kept, gone) and _can_follow(gone, kept):
            _merge(kept, gone, set(groups.values()))
            groups.update(dict.fromkeys(kept.steps, kept))
    distinct = list(dict.fromkeys(groups.values()))
    positions = {step: position for position, step in enumerate(steps)}
    for group in distinct:
        group.steps.sort(key=positions.__getitem__)
    return _in_order(distinct) if len(distinct) < len(steps) else None


def _step(op: Op, inlined: set[Value]) -> Step:
    try:
        return _Reader(op, inlined).by_rows()
    except _NotByRowsError:
        reader = _Reader(op, inlined)
        reader.read_all(values_read(op), {})
        return Step(op, reader.reads)


class _Reader:
    """Follows an axis from an operation, through the expression that it inlines, to memory."""

    def __init__(self, op: Op, inlined: set[Value]) -> None:
        self.op, self.inlined = op, inlined
        self.reads: Reads = defaultdict(set)

    def read_all(self, values: list[Value], axes: dict[int, int], is_aligned: bool = True) -> None:
        for k, value in enumerate(values):
            if value in self.inlined and value.op is not None:
                self.follow(value.op, axes.get(k), is_aligned)
            else:
                self.reads[value].add(axes.get(k) if is_aligned else None)

    def follow(self, maker: Op, axis: int | None, is_aligned: bool) -> None:
        axes = {} if axis is None else operand_axes(maker, axis)
        # An element of any inlined vector can be computed by itself.
        if axes is None and (maker.result.rank > 1 or maker is self.op):
            raise _NotByRowsError
        is_aligned = is_aligned and not (axis is not None and is_shifted(maker, axis))
        self.read_all(maker.operands, axes or {}, is_aligned)

    def by_rows(self) -> Step:
        op, primitive = self.op, self.op.primitive
        arrays = [each for each in op.operands + op.results if each.rank]
        if is_region(op) or len(op.results) != 1 or all(map(is_small, arrays)):
            raise _NotByRowsError
        if isinstance(primitive, Write | Scatter):
            return self.writing()
        if reduces_rows(op):
            self.read_all(op.operands, dict.fromkeys(range(len(op.operands)), 0))
            return Step(op, self.reads, op.operands[0].shape[0])
        # Taken by its columns, a reduction would stride through memory.
        last = (arrays[0].rank - 1,)
        if not op.result.rank or (isinstance(primitive, Reduction) and primitive.kept(op) == last):
            raise _NotByRowsError
        self.follow(op, 0, is_aligned=True)
        return Step(op, self.reads, op.result.shape[0], gives_rows=True)

    def writing(self) -> Step:
        op, (array, value) = self.op, self.op.operands[:2]
        shape, is_whole = written_shape(op), False
        axes = index_axes(op) if isinstance(op.primitive, Scatter) else {}
        if isinstance(op.primitive, Write):
            is_whole = op.primitive.selectors(op)[0] is None
        elif axes is None or leading_axes(op["axes"]):
            raise _NotByRowsError
        axes = {k - 1: axis for k, axis in (axes or {}).items()} | ({0: 0} if value.rank else {})
        self.read_all(op.operands[1:], axes)
        if not shape or is_small(Value(INT, shape)) or viewed(array) in map(viewed, self.reads):
            raise _NotByRowsError
        self.read_all([array], {0: 0} if is_whole else {})
        return Step(op, self.reads, shape[0], gives_rows=is_whole)


def written_shape(op: Op) -> list[Value]:
    if isinstance(op.primitive, Scatter):
        return op.primitive.picked_shape(op)
    assert isinstance(op.primitive, Write)
    return selected_shape(op.operands[0], op.primitive.selectors(op))


def _length(step: Step) -> Affine | None:
    return None if step.length is None else affine(step.length)


def _dependences(steps: list[Step]) -> Iterator[tuple[Step, Step, bool]]:
    """Each pair that has to keep its order, with whether the two could share a loop."""
    makers: dict[Value, Step] = {}
    readers: dict[Value, list[Step]] = defaultdict(list)
    last_effect = None
    for step in steps:
        for value, axes in step.reads.items():
            if (maker := makers.get(value)) is not None:
                is_aligned = axes == {0} and _length(maker) == _length(step)
                yield maker, step, maker.gives_rows and is_aligned
        # Reading an array after it has been written over would cost a copy.
        for array in consumed_in([step.op]):
            yield from ((reader, step, False) for reader in readers[array])
        if last_effect is not None:
            yield last_effect, step, False
        last_effect = step if has_effects(step.op) or recurses(step.op) else last_effect
        makers.update(dict.fromkeys(step.op.results, step))
        for value in step.reads:
            readers[viewed(value)].append(step)


def _siblings(steps: list[Step]) -> Iterator[tuple[Step, Step]]:
    """Steps that read the same rows, which one loop then brings from memory once."""
    readers = defaultdict(list)
    for step in steps:
        for value, axes in step.reads.items():
            for axis in axes - {None} if step.length is not None else ():
                readers[value, axis, _length(step)].append(step)
    for each in readers.values():
        yield from pairwise(each)


def _can_follow(later: Group, earlier: Group) -> bool:
    """Whether `later` could join the loop of `earlier`, with no group needed between them."""
    if not later.after.get(earlier, True):
        return False
    pending = [each for each in later.after if each is not earlier]
    seen = set(pending)
    while pending:
        before = pending.pop().after.keys() - seen
        if earlier in before:
            return False
        seen |= before
        pending += before
    return True


def _merge(kept: Group, gone: Group, groups: set[Group]) -> None:
    kept.steps += gone.steps
    kept.position = min(kept.position, gone.position)
    for other, can_share in gone.after.items():
        kept.after[other] = can_share and kept.after.get(other, True)
    for group in groups:
        if gone in group.after:
            group.after[kept] = group.after.pop(gone) and group.after.get(kept, True)
    kept.after.pop(kept, None)


def _in_order(groups: list[Group]) -> list[Group]:
    """A topological order, as close to the original one as the dependences allow."""
    by_position, waiting = {g.position: g for g in groups}, {g: len(g.after) for g in groups}
    followers = defaultdict(list)
    for group in groups:
        for earlier in group.after:
            followers[earlier].append(group)
    ready, ordered = sorted(g.position for g in groups if not g.after), []
    while ready:
        ordered.append(by_position[heapq.heappop(ready)])
        for follower in followers[ordered[-1]]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower.position)
    return ordered
