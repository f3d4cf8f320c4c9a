"""Loops that keep a few snapshots of their state instead of a tape.

The forward sweep stores only what the loop starts from. The backward sweep gets the state of each
pass by running on from the latest snapshot, and then differentiates that pass by itself.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from s2sgrad.autodiff.adjoint import Adjoint
from s2sgrad.autodiff.residuals import is_swept, recipe
from s2sgrad.core.errors import TapeTooLargeError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import runs_once, uses
from s2sgrad.ir.nodes import FLOAT, INT, TRUE, ZERO, Op, Value, const
from s2sgrad.ir.regions import FOR, LOOPS, WHILE, carried, defined_in, inputs, recurses
from s2sgrad.ir.rewriter import Lane, Pruner, Rewriter, varying_axes
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.checkpoints import passes_to_snapshot
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.creation import element_count, empty
from s2sgrad.primitives.functions import sqrt
from s2sgrad.primitives.indexing import index, load, update
from s2sgrad.primitives.logic import maximum, minimum

# With fewer, the time would grow much faster than the loop. A budget that allows fewer is exceeded.
FEWEST_SNAPSHOTS = 8
# The rest of a budget is left for the tapes of single passes.
SNAPSHOTS_SHARE = 7 / 8

OVER_BUDGET = Failure(TapeTooLargeError, "the tape outgrows the memory option", is_relied_on=False)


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


@dataclass
class Replay:
    """What it takes to run a loop again, as far as its mirror needs."""

    loop: Op
    slots: list[int]  # Of the carried values that a snapshot holds.
    outer: set[Value]  # What that reads from outside, with the first values of those.

    @staticmethod
    def of(adjoint: Adjoint, loop: Op, mirror: Op) -> "Replay | None":
        """None for a loop that cannot be run again, or whose mirror needs nothing of its state."""
        if loop.primitive not in LOOPS or recurses(loop) or runs_once(loop):
            return None
        read = adjoint.primals.intersection(value for value, _ in uses(mirror.blocks[0]))
        values, _ = recipe(loop, read)
        slots = [k for k, each in enumerate(carried(loop)) if each in values]
        has_state = slots[loop.primitive is WHILE :] and not any(
            varying_axes(loop)[k] for k in slots
        )
        outer = (values - defined_in(loop.blocks[0])).difference(loop.results) & adjoint.primals
        return Replay(loop, slots, outer) if has_state else None

    def saves_memory(self) -> bool:
        """A table that each pass fills in a little of is larger than the tape of what was read."""
        state = [carried(self.loop)[k] for k in self.slots]
        return all(is_swept(each, self.loop) for each in state if each.rank)


class Snapshots:
    """The stack of snapshots for one run of a loop's mirror, kept in the state of the sweep."""

    def __init__(self, sweep: Rewriter, replay: Replay, mirror: Op, budget: Budget | None) -> None:
        self.sweep, self.b, self.loop, self.slots = sweep, sweep.b, replay.loop, replay.slots
        b, (self.start, self.stop) = self.b, sweep.all(mirror.operands[:2])
        firsts = [sweep[inputs(self.loop)[k]] for k in self.slots]
        passes = self.stop - self.start
        self.capacity = maximum(minimum(self._wanted(passes, firsts, budget), passes), 1).called(
            "snapshots"
        )
        names = [f"{carried(self.loop)[k].name or 'state'}_snapshots" for k in self.slots]
        self.keys: list[Hashable] = [(self, k) for k in range(len(firsts) + 2)]
        # The last row is for the pass at hand.
        with b.at(replace(b.origin, role="stored")):
            stacks = [
                b.emit(empty, self.capacity + 1, *each.shape, dtype=each.dtype).called(name)
                for each, name in zip([ZERO, *firsts], ["snapshot_passes", *names], strict=True)
            ]
        sweep.state.update(zip(self.keys, self._pushed(ZERO, stacks, [ZERO, *firsts]), strict=True))

    def _wanted(self, passes: Value, state: list[Value], budget: Budget | None) -> Value:
        asked = self.loop.attributes.get("snapshots")
        if asked:
            return const(asked)
        # With this many, no pass is repeated more than twice, and more would gain little.
        enough = convert(sqrt(convert(2 * maximum(passes, 0), dtype=FLOAT)), dtype=INT) + 1
        if asked is not None or budget is None:
            return enough
        share = int(budget.bytes * SNAPSHOTS_SHARE) // budget.levels
        room = const(share) // size_in_bytes([ZERO, *state]) - 1
        return minimum(maximum(room, FEWEST_SNAPSHOTS), enough)

    def lanes(self) -> dict[Hashable, Lane]:
        values = [self.sweep.state[key] for key in self.keys]
        return {
            key: Lane(v.type, v.name or "top") for key, v in zip(self.keys, values, strict=True)
        }

    def discard(self) -> None:
        for key in self.keys:
            del self.sweep.state[key]

    def _pushed(self, top: Value, stacks: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        pairs = zip(stacks, values, strict=True)
        return [
            top,
            *(update.apply(self.b, [top, *[None] * v.rank], stack, v) for stack, v in pairs),
        ]

    def state_at(self, counter: Value) -> dict[Value, Value]:
        """The carried values at the start of a pass. Passes are asked for last first."""
        b, (top, *stacks) = self.b, [self.sweep.state[key] for key in self.keys]
        descends = self.loop.primitive is FOR and self.loop["reverse"]
        goal = self.stop - 1 - counter if descends else counter - self.start
        parameters, count = [carried(self.loop)[k] for k in self.slots], len(stacks)

        def latest(top: Value, stacks: Sequence[Value]) -> list[Value]:
            rows = [index.apply(b, [top, *[None] * (each.rank - 1)], each) for each in stacks]
            return [
                v.called(n)
                for v, n in zip(rows, ["done", *(p.name for p in parameters)], strict=True)
            ]

        def run_on(*values: Value) -> list[Value]:
            (done, *state), (top, *stacks) = values[:count], values[count:]
            reached = done + passes_to_snapshot(goal + 1 - done, self.capacity - top)
            state = [reached.called("reached"), *self._advance(done, reached, state)]
            return [reached < goal, *state, *self._pushed(top + 1, stacks, state)]

        top, *stacks = b.branch(
            load(stacks[0], [top]) < goal,
            lambda: b.repeat(TRUE, [*latest(top, stacks), top, *stacks], run_on)[count:],
            lambda: [top, *stacks],
        )
        self.sweep.state.update(zip(self.keys, [top - 1, *stacks], strict=True))
        return dict(zip(parameters, latest(top, stacks)[1:], strict=True))

    def _advance(self, done: Value, reached: Value, state: list[Value]) -> list[Value]:
        loop, (body,) = self.loop, self.loop.blocks
        parameters, following = (
            [each[k] for k in self.slots] for each in (carried(loop), body.yields)
        )

        def run_pass(number: Value, *state: Value) -> list[Value]:
            copier = Recomputer(self.b, loop, following, self.sweep.__getitem__)
            copier.bind_all(parameters, state)
            if loop.primitive is FOR:
                counter = self.stop - 1 - number if loop["reverse"] else self.start + number
                copier.bind(body.parameters[0], counter)
            copier.visit_all(body.ops)
            return copier.all(following)

        return self.b.loop(reached, state, run_pass, "replayed", start=done)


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
