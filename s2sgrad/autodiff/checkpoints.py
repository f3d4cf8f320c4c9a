"""Loops that keep a few snapshots of their state instead of a tape.

The forward sweep stores only what the loop starts from. The backward sweep gets the state of each
pass by running on from the latest snapshot, and then differentiates that pass by itself.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from s2sgrad.autodiff.adjoint import Adjoint
from s2sgrad.autodiff.residuals import nests, recipe
from s2sgrad.autodiff.snapshot_stacks import Ragged, Rows, Sizes
from s2sgrad.core.errors import TapeTooLargeError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import channel_edges, closure, users, uses
from s2sgrad.ir.editing import insert
from s2sgrad.ir.nodes import FLOAT, INT, TRUE, ZERO, Block, Op, Value, const, known
from s2sgrad.ir.regions import (
    FOR,
    LOOPS,
    WHILE,
    carried,
    defined_in,
    inputs,
    is_call,
    is_region,
    open_labels,
    repeats,
)
from s2sgrad.ir.rewriter import Port, Pruner, Rewriter, varying_axes
from s2sgrad.optimize.chains import chain_of
from s2sgrad.primitives.arithmetic import add, convert, multiply, subtract
from s2sgrad.primitives.checkpoints import passes_to_snapshot
from s2sgrad.primitives.checks import Failure, require, wrap
from s2sgrad.primitives.creation import element_count, size
from s2sgrad.primitives.functions import sqrt
from s2sgrad.primitives.indexing import (
    Selector,
    Span,
    Write,
    index,
    is_element_access,
    load,
    update,
)
from s2sgrad.primitives.layout import Grow
from s2sgrad.primitives.logic import maximum, minimum
from s2sgrad.primitives.python import MARK, call_python, mark, rewind
from s2sgrad.primitives.reductions import is_small

# With fewer, the time would grow much faster than the loop. A budget that allows fewer is exceeded.
FEWEST_SNAPSHOTS = 8
# The rest of a budget is left for the tapes of single passes.
SNAPSHOTS_SHARE = 7 / 8

OVER_BUDGET = Failure(TapeTooLargeError, "the tape outgrows the memory option", is_relied_on=False)
_AFTERWARDS = const(-1)


@dataclass(frozen=True)
class Budget:
    """The bytes that a sweep may store, and how many levels of loops take snapshots to that end."""

    bytes: int
    levels: int = 0
    depth: int = 0  # How many of those levels lie around the loop at hand.

    @property
    def takes_snapshots(self) -> bool:
        return self.depth < self.levels

    def inside(self) -> "Budget":
        return replace(self, depth=self.depth + 1)

    def check(self, b: Builder, tapes: Sequence[Value]) -> None:
        """Where more loops could take snapshots, the caller is told to have them do so."""
        b.effect(require, size_in_bytes(tapes) <= self.bytes, TRUE, failure=OVER_BUDGET)


def size_in_bytes(values: Sequence[Value]) -> Value:
    per_element: Counter[tuple[Value, ...]] = Counter()
    for each in values:
        per_element[each.shape] += each.dtype.itemsize
    return sum((element_count(Value(FLOAT, shape)) * n for shape, n in per_element.items()), ZERO)


_SHORT_AXIS = 4


@dataclass
class Replay:
    """What it takes to run a loop again, as far as its mirror needs."""

    loop: Op
    slots: list[int]  # Of the carried values that a snapshot holds.
    outer: set[Value]  # What that reads from outside, with the first values of those.
    # Its calls to Python, if it needs any answers. Each pass then has all of them replayed.
    calls: list[Value]
    start: Value | None  # Where those begin.
    measured: set[int]  # The slots of growing arrays of which only the size is needed.

    @staticmethod
    def of(adjoint: Adjoint, loop: Op, mirror: Op) -> "Replay | None":
        """None for a loop that cannot be run again, or whose mirror needs nothing of its state."""
        once = [op for op in loop.walk() if op.primitive.runs_once]
        if loop.primitive not in LOOPS or open_labels(loop):
            return None
        if any(op.primitive is not call_python for op in once):
            return None
        read = adjoint.primals.intersection(value for value, _ in uses(mirror.blocks[0]))
        values, ops = recipe(loop, read)
        calls = [] if ops.isdisjoint(once) else [op.result for op in once]
        values, ops = recipe(loop, [*read, *calls])
        slots = [k for k, each in enumerate(carried(loop)) if each in values]
        if not slots[loop.primitive is WHILE :]:
            return None
        contents = _contents_read([*ops, *mirror.blocks[0].walk()])
        measured = {
            k
            for k in slots
            if varying_axes(loop)[k] and contents.isdisjoint(_versions(carried(loop)[k], loop))
        }
        outer = (values - defined_in(loop.blocks[0])).difference(loop.results) & adjoint.primals
        start = adjoint.starts.get(loop) if calls else None
        outer.update([] if start is None else [start])
        return Replay(loop, slots, outer, calls, start, measured)

    def saves_memory(self) -> bool:
        """Not if the state has a table with more long axes than the arrays that a pass works on."""

        def long_axes(array: Value) -> int:
            return sum((known(each) or _SHORT_AXIS + 1) > _SHORT_AXIS for each in array.shape)

        state = [carried(self.loop)[k] for k in self.slots if k not in self.measured]
        arrays = [each for each in state if each.rank and not is_small(each)]
        lists = [each for each in arrays if _is_list(each, self.loop)]
        if not all(_gains_only_numbers(each, self.loop) for each in lists):
            return False
        tables = [each for each in arrays if each in lists or _is_table(each, self.loop)]
        worked = max((long_axes(each) for each in arrays if each not in tables), default=0)
        return all(long_axes(each) <= worked for each in tables)


def _versions(array: Value, loop: Op) -> set[Value]:
    """The same array after writes, in other channels, and with more room."""
    following = defaultdict(list)
    for op in loop.walk():
        passed = [(op.operands[0], op.result)] if _passes_on(op) else []
        for source, target in channel_edges(op) if is_region(op) else passed:
            following[source].append(target)
    return closure([array], following.__getitem__)


def _passes_on(op: Op) -> bool:
    is_whole = op.primitive is index and not op.operands[1:]
    return is_whole or isinstance(op.primitive, Grow | Write)


def _contents_read(ops: Iterable[Op]) -> set[Value]:
    """The arrays that these do more with than measure, change or pass on."""

    def read_by(op: Op) -> list[Value]:
        return op.operands[op.primitive is size or _passes_on(op) :]

    return {value for op in ops if is_call(op) or not is_region(op) for value in read_by(op)}


def _is_list(array: Value, loop: Op) -> bool:
    return any(x.op and isinstance(x.op.primitive, Grow) for x in _versions(array, loop))


def _gains_only_numbers(array: Value, loop: Op) -> bool:
    """Whether each pass writes a few elements of it, and no whole row."""
    makers = (x.op for x in _versions(array, loop) if x.op and x.op.primitive.writes_in_place)
    return all(is_element_access(op) and op not in _in_inner_loops(loop) for op in makers)


def _in_inner_loops(loop: Op) -> set[Op]:
    return {x for op in loop.blocks[0].walk() if repeats(op) for x in op.walk()}


def _is_table(array: Value, loop: Op) -> bool:
    """Whether each pass writes only a few elements, or only a part that is its own."""
    chain, (body,) = chain_of(loop, array), loop.blocks
    if chain is None or not all(isinstance(op.primitive, Write) for op in chain.steps):
        return False
    counters = {each for each in body.parameters if each.dtype == INT}
    repeated = _in_inner_loops(loop)

    def advances(position: Value) -> bool:
        def terms(value: Value) -> list[Value]:
            op = value.op
            return op.operands if op and op.primitive in (add, subtract, multiply, wrap) else []

        return not counters.isdisjoint(closure([position], terms))

    def is_own(selector: Selector) -> bool:
        if isinstance(selector, Span):
            return advances(selector.start) and not advances(selector.length)
        return selector is not None and advances(selector)

    return all(
        (is_element_access(op) and op not in repeated) or any(map(is_own, update.selectors(op)))
        for op in chain.steps
    )


def mark_starts(forward: Block, budget: Budget | None) -> dict[Op, Value]:
    """Note Python's place ahead of each loop that may take snapshots, and uses its answers."""
    starts, used = {}, users(forward)
    for block, _ in list(nests(forward)):
        for loop in [op for op in block.ops if op.primitive in LOOPS]:
            asks = any(op.primitive is call_python and op.result in used for op in loop.walk())
            if asks and (loop.mode.snapshots is not None or (budget and budget.levels)):
                kind = {"routine": MARK, "label": "mark", "dtype": INT, "rank": 0}
                starts[loop] = insert(block, loop, call_python, **kind)
    return starts


class Snapshots:
    """The stack of snapshots for one run of a loop's mirror, kept in the state of the sweep."""

    def __init__(self, sweep: Rewriter, replay: Replay, mirror: Op, budget: Budget | None) -> None:
        self.sweep, self.b, self.loop, self.slots = sweep, sweep.b, replay.loop, replay.slots
        b, (self.start, self.stop) = self.b, sweep.all(mirror.operands[:2])
        # Python's place is marked beside each snapshot, by this number and the row.
        self.calls, self.place = replay.calls, None if replay.start is None else sweep[replay.start]
        if self.place is not None:
            mark(b, self.place, _AFTERWARDS)
            rewind(b, self.place)
        firsts = [sweep[inputs(self.loop)[k]] for k in self.slots]
        passes = self.stop - self.start
        names = [f"{carried(self.loop)[k].name or 'state'}_snapshots" for k in self.slots]
        # The first stack holds the number of each snapshot's pass.
        self.stacks = [Rows(b, ZERO)]
        for k, first in zip(self.slots, firsts, strict=True):
            varying = varying_axes(self.loop)[k]
            kind = Sizes if k in replay.measured else Ragged if varying else Rows
            self.stacks.append(kind(b, first, varying))
        self.capacity = maximum(minimum(self._wanted(passes, budget), passes), 1)
        self.capacity.called("snapshots")
        # The last row is for the pass at hand.
        with b.at(replace(b.origin, role="stored")):
            arrays = [
                each.called(name)
                for stack, name in zip(self.stacks, ["snapshot_passes", *names], strict=True)
                for each in stack.allocate(self.capacity + 1)
            ]
        # The state is the top, and then those arrays.
        grows = [False, *(each for stack in self.stacks for each in stack.grows)]
        self.varying = [frozenset({0} if each else ()) for each in grows]
        self.keys: list[Hashable] = [(self, k) for k in range(len(grows))]
        sweep.state.update(zip(self.keys, self._pushed(ZERO, arrays, [ZERO, *firsts]), strict=True))

    def _wanted(self, passes: Value, budget: Budget | None) -> Value:
        asked = self.loop.mode.snapshots
        if asked:
            return const(asked)
        # With this many, no pass is repeated more than twice, and more would gain little.
        enough = convert(sqrt(convert(2 * maximum(passes, 0), dtype=FLOAT)), dtype=INT) + 1
        if asked is not None or budget is None:
            return enough
        share = int(budget.bytes * SNAPSHOTS_SHARE) // budget.levels
        room = const(share) // size_in_bytes([x for each in self.stacks for x in each.room()]) - 1
        return minimum(maximum(room, FEWEST_SNAPSHOTS), enough)

    def ports(self) -> dict[Hashable, Port]:
        values = [self.sweep.state[key] for key in self.keys]
        return {
            key: Port(v.type.of_any_size() if varying else v.type, v.name or "top", varying)
            for key, v, varying in zip(self.keys, values, self.varying, strict=True)
        }

    def discard(self) -> None:
        if self.place is not None:
            rewind(self.b, self.place, _AFTERWARDS)
        for key in self.keys:
            del self.sweep.state[key]

    def _parts(self, arrays: Sequence[Value]) -> list[tuple[Rows, list[Value]]]:
        remaining = iter(arrays)
        return [(stack, [next(remaining) for _ in stack.grows]) for stack in self.stacks]

    def _pushed(self, top: Value, arrays: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        pairs = zip(self._parts(arrays), values, strict=True)
        if self.place is not None:
            mark(self.b, self.place, top)
        return [top, *(each for (stack, own), v in pairs for each in stack.put(own, top, v))]

    def state_at(self, counter: Value) -> dict[Value, Value]:
        """The carried values at the start of a pass. Passes are asked for last first."""
        b, (top, *arrays) = self.b, [self.sweep.state[key] for key in self.keys]
        descends = self.loop.primitive is FOR and self.loop.mode.reverse
        goal = self.stop - 1 - counter if descends else counter - self.start
        parameters, count = [carried(self.loop)[k] for k in self.slots], len(self.stacks)

        def latest(top: Value, arrays: Sequence[Value]) -> list[Value]:
            if self.place is not None:
                rewind(b, self.place, top)
            rows = [stack.get(own, top) for stack, own in self._parts(arrays)]
            return [
                v.called(n)
                for v, n in zip(rows, ["done", *(p.name for p in parameters)], strict=True)
            ]

        def run_on(*values: Value) -> list[Value]:
            (done, *state), (top, *arrays) = values[:count], values[count:]
            reached = done + passes_to_snapshot(goal + 1 - done, self.capacity - top)
            state = [reached.called("reached"), *self._advance(done, reached, state)]
            return [reached < goal, *state, *self._pushed(top + 1, arrays, state)]

        varying = [*(stack.varying for stack in self.stacks), *self.varying]
        top, *arrays = b.branch(
            load(arrays[0], [top]) < goal,
            lambda: b.repeat(TRUE, [*latest(top, arrays), top, *arrays], run_on, varying)[count:],
            lambda: [top, *arrays],
        )
        self.sweep.state.update(zip(self.keys, [top - 1, *arrays], strict=True))
        return dict(zip(parameters, latest(top, arrays)[1:], strict=True))

    def _advance(self, done: Value, reached: Value, state: list[Value]) -> list[Value]:
        loop, (body,) = self.loop, self.loop.blocks
        parameters, following = (
            [each[k] for k in self.slots] for each in (carried(loop), body.yields)
        )

        def run_pass(number: Value, *state: Value) -> list[Value]:
            copier = Recomputer(self.b, loop, following + self.calls, self.sweep.__getitem__)
            copier.bind_all(parameters, state)
            if loop.primitive is FOR:
                counter = self.stop - 1 - number if loop.mode.reverse else self.start + number
                copier.bind(body.parameters[0], counter)
            copier.visit_all(body.ops)
            return copier.all(following)

        varying = [stack.varying for stack in self.stacks[1:]]
        return self.b.loop(reached, state, run_pass, "replayed", start=done, varying=varying)


class Recomputer(Pruner):
    """Copies the part of a region that gives some of its values."""

    role = "recomputed"

    def __init__(
        self, b: Builder, region: Op, values: list[Value], outer: Callable[[Value], Value]
    ) -> None:
        super().__init__(*recipe(region, values), b)
        self.outer = outer

    def __getitem__(self, old: Value) -> Value:
        return self.values[old] if old in self.values else self.outer(old)
