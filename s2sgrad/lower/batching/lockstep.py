"""Batching: adds an axis of lanes to a loop's body, and makes it the innermost one.

    for i in range(n):                  for first in range(0, n, 64):
        y = x[i]                            for lane in lanes: y[lane] = x[first + lane]
        while y > 1:            ->          while any(running):
            y = f(y)                            for lane in lanes:
                                                    if running[lane]: y[lane] = f(y[lane])

Control flow and uniform values stay outside the loops over lanes. A varying number passes from one
such loop to the next in a buffer, and an array that each iteration makes gets a last axis of lanes.
Where lanes diverge, a block runs as long as any needs it, under a mask. Its uniform operations are
therefore as safe as they were.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from s2sgrad.ir.dataflow import consumed_in, users, values_read
from s2sgrad.ir.nodes import INT, TRUE, ZERO, Block, Const, Op, Value, const
from s2sgrad.ir.regions import FOR, IF, WHILE, carried, counter_of, inputs
from s2sgrad.ir.rewriter import Rewriter, varying_axes
from s2sgrad.lower.batching.costs import is_adjacent
from s2sgrad.lower.batching.divergence import Divergence, source_of
from s2sgrad.lower.cleanup.annotations import is_budget_check
from s2sgrad.lower.loops.dependence import Dependence, position_of
from s2sgrad.primitives.arithmetic import add, convert, wrapping_add
from s2sgrad.primitives.checks import assume, require
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.indexing import Access, accumulate, index, load, update
from s2sgrad.primitives.logic import all_of, maximum, minimum, select

MOST_LANES = 64

Formula = Callable[["_Lane"], Value]


class _Output(NamedTuple):
    """What a loop over lanes carries: `combine` takes it, a lane's `term`, and the lane."""

    first: Value
    term: Formula
    combine: Callable[[Value, Value, Value], Value]


def _of(old: Value) -> Formula:
    return lambda lane: lane[old]


def _stored(buffer: Value, term: Formula) -> _Output:
    return _Output(buffer, term, lambda old, x, lane: update(old, x, lane, axes="i"))


def _counted(condition: Formula) -> _Output:
    return _Output(ZERO, condition, lambda count, x, _: count + convert(x, dtype=INT))


class Batch(Rewriter):
    """Copies a loop's body for the `count` iterations from `first`, which are at most `width`."""

    def __init__(
        self, outer: Rewriter, divergence: Divergence, first: Value, count: Value, width: Value
    ) -> None:
        super().__init__(outer.b)
        self.values, self.divergence = dict(outer.values), divergence
        self.first, self.count, self.width = first, count, width
        self.users = users(divergence.loop.blocks[0])
        self.buffers: dict[Value, Value] = {}
        self.pending: list[Op] = []  # The body of the next loop over lanes.
        self.mask: list[Formula] = []
        self.depth = self.b.block.depth

    def run_body(self, state: Sequence[Value]) -> list[Value]:
        loop = self.divergence.loop
        (body,), dependence, totals = loop.blocks, Dependence(loop), []
        for parameter, following, value in zip(carried(loop), body.yields, state, strict=True):
            kind = None if parameter.rank else dependence.combination(parameter)
            self.bind(parameter, const(0, value.dtype) if kind == "sums" else value)
            if kind is not None:
                plus = add if value.is_float else wrapping_add
                join = {"sums": plus, "maxima": maximum, "minima": minimum}[kind]
                totals.append(_Output(value, _of(following), partial(_joined, join)))
        self.visit_all(body.ops)
        finals = iter(self.flush(totals, body))
        return [self[each] if each.rank else next(finals) for each in body.yields]

    def visit(self, op: Op) -> None:
        divergence = self.divergence
        if divergence.is_uniform(op):
            self.run_once(op)
        elif divergence.is_straight(op):
            self.pending.append(op)
        elif op.primitive is require:
            self.check(op)
        elif op.primitive is empty:
            sizes = [*self.all(op.operands), self.width]
            self.bind(op.result, self.b.emit(empty, *sizes, **op.attributes))
        elif op.primitive is IF:
            (self.branch_by_lane if divergence.diverges(op) else self.branch)(op)
        elif op.blocks:
            self.loop(op)
        elif op.primitive is not assume:
            self.flush()
            super().visit(op)

    def run_once(self, op: Op) -> None:
        """It goes ahead of the pending operations, unless either needs the other's arrays."""
        written = consumed_in([op])
        is_read = any(not written.isdisjoint(values_read(each)) for each in self.pending if written)
        if is_read or not all(each in self for each in values_read(op)):
            self.flush()
        plain = Rewriter(self.b)
        plain.values = self.values
        if is_budget_check(op) and (test := op.operands[0].op) is not None:
            needed, allowed = self.all(test.operands)
            self.b.effect(require, needed * self.width <= allowed, TRUE, **op.attributes)
        else:
            plain.visit(op)

    # Loops over lanes

    def buffer_for(self, old: Value) -> Value:
        blank = self.b.emit(empty, MOST_LANES, dtype=old.dtype)
        return blank.called(old.name and f"{old.name}_lanes")

    def is_formula(self, old: Value) -> bool:
        """Whether it is the counter plus uniform integers, which each loop computes again."""
        varying = self.divergence.varying
        if old is counter_of(self.divergence.loop) or old not in varying:
            return True
        return bool(old.affine and old.op and all(map(self.is_formula, old.op.operands)))

    def flush(
        self,
        outputs: Sequence[_Output] = (),
        reader: Op | Block | None = None,
        also_kept: Collection[Value] = (),
    ) -> list[Value]:
        """Runs the pending operations. The `outputs` give `reader` all that it needs of them."""
        ops, self.pending = self.pending, []
        early, late = self.scattered_loads(ops), self.scattered_sums(ops)
        middle = [op for op in ops if op not in early and op not in late]
        self.gather(early)
        # A late addition may need a number that the outputs are about to overwrite.
        if late:
            self.run_lanes(middle)
            self.run_lanes(late)
            middle = []
        return self.run_lanes(middle, outputs, reader, also_kept)

    def scattered_loads(self, ops: list[Op]) -> list[Op]:
        loads = (op for op in ops if op.primitive is index and not is_adjacent(op, self.divergence))
        known = (op for op in loads if op.operands[0] not in self.divergence.varying)
        return (
            [op for op in known if all(map(self.is_formula, position_of(op)))]
            if self.mask or self.b.block.depth > self.depth
            else []
        )

    def scattered_sums(self, ops: list[Op]) -> list[Op]:
        """Additions that would keep the rest from vectorising, and that nothing here waits for."""
        late: list[Op] = []
        for op in reversed(ops):
            is_sum = op.primitive is accumulate and op.result in self.divergence.shared
            if is_sum and not all(map(self.is_formula, position_of(op))):
                others = [each for each in ops if each not in late]
                inner: list[Op | Block] = [*others, *(x for each in others for x in each.blocks)]
                if not any(op.result in _reads(each) for each in inner):
                    late.insert(0, op)
        return late

    def gather(self, loads: list[Op]) -> None:
        """Loads with no branch, which a mask would need. An idle lane reads the first element."""

        def element(op: Op, lane: _Lane) -> Value:
            runs, varying = lane.runs(), self.divergence.varying
            positions = [
                select(runs, lane[x], 0) if x in varying else lane[x] for x in position_of(op)
            ]
            with self.b.at(op.origin):
                return load(self[op.operands[0]], positions)

        outputs = [_stored(self.buffer_for(op.result), partial(element, op)) for op in loads]
        filled = self.over_lanes([], {}, outputs, is_masked=False)
        self.buffers.update(zip((op.result for op in loads), filled, strict=True))

    def run_lanes(
        self,
        ops: list[Op],
        outputs: Sequence[_Output] = (),
        reader: Op | Block | None = None,
        also_kept: Collection[Value] = (),
    ) -> list[Value]:
        inner = [each for op in ops for each in op.walk()]
        served = {reader, *inner, *(block for op in inner for block in op.blocks)}
        results = [each for op in ops for each in op.results]
        kept = [
            each
            for each in results
            if not (each.rank or self.is_formula(each))
            and (each in also_kept or not served.issuperset(self.users[each]))
        ]
        firsts: dict[Value, Value] = {}  # For the last version of each array that is written.
        for each in (x for x in results if x.rank and x.op):
            earlier = source_of(each) if each.op.blocks else each.op.operands[0]  # type: ignore[union-attr]
            assert earlier is not None
            firsts[each] = firsts.pop(earlier, earlier)
        stores = [_stored(self.buffer_for(each), _of(each)) for each in kept]
        finals = self.over_lanes(ops, firsts, [*stores, *outputs])
        self.buffers.update(zip(kept, finals, strict=False))
        return finals[len(kept) :]

    def over_lanes(
        self,
        ops: list[Op],
        firsts: dict[Value, Value],
        outputs: Sequence[_Output],
        *,
        is_masked: bool = True,
    ) -> list[Value]:
        def iteration(number: Value, *state: Value) -> Sequence[Value]:
            totals = state[len(firsts) :]
            lane = _Lane(self, number, {x.first: y for x, y in zip(outputs, totals, strict=True)})
            lane.values.update(zip(firsts.values(), state, strict=False))

            def run() -> list[Value]:
                lane.visit_all(ops)
                terms = [each.term(lane) for each in outputs]
                triples = zip(outputs, totals, terms, strict=True)
                return [*lane.all(firsts), *(x.combine(y, z, number) for x, y, z in triples)]

            return self.b.branch(lane.runs() if is_masked else TRUE, run, lambda: state)

        if not (firsts or outputs):
            return []
        state = [*self.all(firsts.values()), *(each.first for each in outputs)]
        finals = self.b.loop(self.count, state, iteration, "lane")
        self.bind_all(firsts, finals[: len(firsts)])
        return finals[len(firsts) :]

    @contextmanager
    def only_where(self, *tests: Formula) -> Iterator[None]:
        outside, self.mask = self.mask, [*self.mask, *tests]
        yield
        self.mask = outside

    # Checks and regions

    def check(self, op: Op) -> None:
        """All lanes are tested together. Only after a failure are they gone through in turn."""
        condition, when = op.operands[:2]
        (failures,) = self.flush([_counted(lambda lane: lane[when] & ~lane[condition])])

        def find(number: Value) -> list[Value]:
            lane = _Lane(self, number, {})
            return self.b.branch(lane.runs(), lambda: lane.visit_all([op]) or [], list)  # type: ignore[func-returns-value]

        self.b.branch(failures > 0, lambda: self.b.loop(self.count, [], find, "lane"), list)

    def is_boxed(self, old: Value) -> bool:
        return not old.rank and old in self.divergence.varying

    def run_arm(self, op: Op, arm: Block, buffers: dict[int, Value]) -> list[Value]:
        """Gives the results, with a filled buffer for each that `buffers` has."""
        self.visit_all(arm.ops)
        outputs = [_stored(buffer, _of(arm.yields[k])) for k, buffer in buffers.items()]
        filled = dict(zip(buffers, self.flush(outputs, arm), strict=True))
        return [filled[k] if k in filled else self[x] for k, x in enumerate(arm.yields)]

    def take_results(self, op: Op, values: Sequence[Value]) -> None:
        for old, new in zip(op.results, values, strict=True):
            (self.buffers if self.is_boxed(old) else self.values)[old] = new

    def result_buffers(self, op: Op) -> dict[int, Value]:
        named = carried(op) or op.results
        return {k: self.buffer_for(named[k]) for k, x in enumerate(op.results) if self.is_boxed(x)}

    def branch(self, op: Op) -> None:
        self.flush()
        buffers = self.result_buffers(op)
        arms = (partial(self.run_arm, op, arm, buffers) for arm in op.blocks)
        self.take_results(op, self.b.branch(self[op.operands[0]], *arms))

    def branch_by_lane(self, op: Op) -> None:
        """The arms run in turn, each on the arrays as the other has left them."""
        (condition,), buffers = op.operands, self.result_buffers(op)
        tests: list[Formula] = [_of(condition), lambda lane: ~lane[condition]]
        arms = [(arm, test) for arm, test in zip(op.blocks, tests, strict=True) if arm.ops]
        idle = [arm for arm in op.blocks if not arm.ops]
        fills = [_stored(x, _of(arm.yields[k])) for arm in idle for k, x in buffers.items()]
        found = self.flush([*(_counted(test) for _, test in arms), *fills])
        buffers |= zip(buffers, found[len(arms) :], strict=False)
        sources = {
            k: y for k, x in enumerate(op.results) if x.rank and (y := source_of(x)) is not None
        }
        state = [buffers[k] if k in buffers else self[sources[k]] for k in range(len(op.results))]
        before = {source: self[source] for source in sources.values()}
        for (arm, test), takers in zip(arms, found, strict=False):
            self.values.update({source: state[k] for k, source in sources.items()})
            run = partial(self.run_arm, op, arm, {k: state[k] for k in buffers})
            with self.only_where(test):
                state = self.b.branch(takers > 0, run, partial(list, state))
        self.values.update(before)  # The other arm of an enclosing branch starts from these.
        self.take_results(op, state)

    def loop(self, op: Op) -> None:
        b, (body,), parameters = self.b, op.blocks, carried(op)
        diverges, is_while = self.divergence.diverges(op), op.primitive is WHILE
        # A number that is uniform inside still needs a buffer if lanes leave with different ones.
        plain = [
            k for k, x in enumerate(parameters) if not self.is_boxed(x) and (k or not is_while)
        ]
        buffers = self.result_buffers(op)
        outputs = [_stored(buffer, _of(inputs(op)[k])) for k, buffer in buffers.items()]
        if diverges and is_while:
            outputs.append(_counted(_of(op.operands[0])))
        elif diverges:
            outputs.append(
                _Output(self[op.operands[0]], _of(op.operands[1]), partial(_joined, maximum))
            )
        found = self.flush(outputs, op, op.operands[1:2] if op.primitive is FOR else ())
        state = [*(self[inputs(op)[k]] for k in plain), *found[: len(buffers)]]
        varying = [*(varying_axes(op)[k] for k in plain), *[frozenset[int]()] * len(buffers)]

        def iteration(*values: Value) -> list[Value]:
            counters = values[: not is_while]
            self.bind_all(body.parameters[: len(counters)], counters)
            self.bind_all([parameters[k] for k in plain], values[len(counters) :][: len(plain)])
            current = dict(zip(buffers, values[len(counters) + len(plain) :], strict=True))
            self.buffers |= {parameters[k]: x for k, x in current.items()}
            if is_while and not diverges:
                self.values[parameters[0]] = TRUE
            runs = _of(parameters[0]) if is_while else lambda x: counters[0] < x[op.operands[1]]
            with self.only_where(*[runs] * diverges):
                self.visit_all(body.ops)
                stores = [_stored(buffer, _of(body.yields[k])) for k, buffer in current.items()]
                going = [_counted(_of(body.yields[0]))] if diverges and is_while else []
                filled = self.flush(stores + going, body)
            following = [*(self[body.yields[k]] for k in plain), *filled[: len(current)]]
            if is_while:
                following.insert(0, filled[-1] > 0 if diverges else self[body.yields[0]])
            return following

        if is_while:
            finals = b.repeat(
                found[-1] > 0 if diverges else self[op.operands[0]], state, iteration, varying
            )
            self.values[op.results[0]] = ~TRUE
        else:
            start, stop = self[op.operands[0]], found[-1] if diverges else self[op.operands[1]]
            name, reverse = counter_of(op).name, op.mode.reverse
            finals = b.loop(stop, state, iteration, name, 0, start, reverse, varying)
        for k, final in zip(plain, finals, strict=False):
            if k not in buffers:
                self.bind(op.results[k], final)
        self.buffers.update(
            zip((op.results[k] for k in buffers), finals[len(plain) :], strict=True)
        )


def _joined(join: Callable[..., Value], total: Value, term: Value, lane: Value) -> Value:
    return join(total, term)


def _reads(user: Op | Block) -> list[Value]:
    return values_read(user) if isinstance(user, Op) else user.yields


class _Lane(Rewriter):
    """Copies operations for one lane. `current` has the buffers that its loop also writes to."""

    def __init__(self, batch: Batch, number: Value, current: dict[Value, Value]) -> None:
        super().__init__(batch.b)
        self.batch, self.number, self.current = batch, number, current

    def runs(self) -> Value:
        return all_of(test(self) for test in self.batch.mask)

    def __getitem__(self, old: Value) -> Value:
        batch = self.batch
        if isinstance(old, Const) or old in self.values:
            return super().__getitem__(old)
        if old in batch.values:
            return batch.values[old]
        if old in batch.buffers:
            buffer = batch.buffers[old]
            return load(self.current.get(buffer, buffer), [self.number]).called(old.name)
        if old.op is None:
            return (batch.first + self.number).called(old.name)
        return self.b.emit(old.op.primitive, *self.all(old.op.operands))

    def visit(self, op: Op) -> None:
        if isinstance(op.primitive, Access) and self.batch.divergence.is_private(op.operands[0]):
            operands = [*self.all(op.operands), self.number]
            return self.bind(op.result, self.b.emit(op.primitive, *operands, axes=op["axes"] + "i"))
        # What both arms read is loaded once, with no mask.
        self.all(values_read(op) if op.blocks else ())
        return super().visit(op)
