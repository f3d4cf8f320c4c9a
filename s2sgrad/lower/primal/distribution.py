"""Loop distribution: runs the costly work that no iteration's state affects in a loop of its own.

    for i in range(n):                  for i in range(n): ys[i] = trace(x[i])
        y = trace(x[i])         ->      for i in range(n):
        if y > 0: kept.append(y)            if ys[i] > 0: kept.append(ys[i])

The first loop is independent, so it can have threads, lanes and a short tape.
"""

from functools import partial

from s2sgrad.ir.dataflow import has_effects, runs_once, values_read
from s2sgrad.ir.nodes import Block, Function, Op, Value
from s2sgrad.ir.regions import (
    FOR,
    IF,
    carried,
    counter_of,
    is_call,
    recurses,
    repeats,
    trip_count,
)
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.primitives.creation import empty
from s2sgrad.primitives.indexing import load, update
from s2sgrad.primitives.logic import maximum
from s2sgrad.primitives.reductions import Reduction, is_small

FEWEST_ITERATIONS = 16


def distribute_loops(function: Function) -> Function:
    plans = {op: plan for op in function.body.walk() if (plan := _plan(op))}
    return _Distributor(plans).run(function) if plans else function


def _is_costly(op: Op) -> bool:
    return any(
        repeats(x)
        or is_call(x)
        or (isinstance(x.primitive, Reduction) and not is_small(x.operands[0]))
        for x in op.walk()
    )


class _Plan:
    """Sorts a loop's operations, and those in the `branches` that its state does not steer."""

    def __init__(self, loop: Op) -> None:
        self.free: set[Op] = set()  # They need nothing that the loop carries.
        self.moved: set[Op] = set()  # Of those, the costly ones and all that follows from them.
        self.branches: set[Op] = set()
        self.passed: dict[Value, None] = {}  # What the rest needs of those that move.
        self._serial, self._costly = set(carried(loop)), set[Value]()
        self._sort(loop.blocks[0], is_checked=False)

    def _sort(self, block: Block, *, is_checked: bool) -> bool:
        """What follows a check of the state may rely on it, and so stays behind it."""
        for op in block.ops:
            read = values_read(op)
            if self._serial.isdisjoint(read) and not is_checked:
                self.free.add(op)
                if _is_costly(op) or not self._costly.isdisjoint(read):
                    self.moved.add(op)
                    self._costly.update(op.results)
                continue
            self._serial.update(op.results)
            if op.primitive is IF and op.operands[0] not in self._serial and not is_checked:
                self.branches.add(op)
                self._needs(op.operands)
                is_checked = any([self._sort(arm, is_checked=False) for arm in op.blocks])  # noqa: C419
            else:
                self._needs(read)
                is_checked |= has_effects(op)
        self._needs(block.yields)
        return is_checked

    def _needs(self, values: list[Value]) -> None:
        self.passed |= dict.fromkeys(each for each in values if each in self._costly)


def _plan(loop: Op) -> _Plan | None:
    if loop.primitive is not FOR or loop.mode.snapshots is not None or loop.mode.independent:
        return None
    count = trip_count(loop)
    if not (count.terms or count.constant >= FEWEST_ITERATIONS) or recurses(loop):
        return None
    if not any(map(_is_costly, loop.blocks[0].ops)) or Dependence(loop).is_independent():
        return None
    plan = _Plan(loop)
    is_plain = not (runs_once(loop) or any(each.rank for each in plan.passed))
    return plan if is_plain and any(each.is_float for each in plan.passed) else None


class _Distributor(Rewriter):
    def __init__(self, plans: dict[Op, _Plan]) -> None:
        super().__init__()
        self.plans = plans
        # For each moved operation, its loop and the buffers that stand in for the results.
        self.moved: dict[Op, tuple[Op, dict[Value, Value]]] = {}

    def visit(self, op: Op) -> None:
        if op in self.moved:
            loop, buffers = self.moved[op]
            for each in filter(buffers.__contains__, op.results):
                self.bind(each, load(buffers[each], [self.place(loop)]))
            return
        if op in self.plans:
            buffers = self.run_ahead(op)
            self.moved |= dict.fromkeys(self.plans[op].moved, (op, buffers))
        super().visit(op)

    def place(self, loop: Op) -> Value:
        return self[counter_of(loop)] - self[loop.operands[0]]

    def run_ahead(self, loop: Op) -> dict[Value, Value]:
        b, plan, (start, stop) = self.b, self.plans[loop], self.all(loop.operands[:2])

        def fill(block: Block, buffers: dict[Value, Value]) -> list[Value]:
            buffers = dict(buffers)
            for op in block.ops:
                if op in plan.branches:
                    arms = (partial(fill, arm, buffers) for arm in op.blocks)
                    buffers = dict(zip(buffers, b.branch(self[op.operands[0]], *arms), strict=True))
                elif op in plan.free:
                    self.visit_all([op])
                    for each in filter(buffers.__contains__, op.results):
                        with b.at(op.origin):
                            place = [self.place(loop)]
                            buffers[each] = update.apply(b, place, buffers[each], self[each])
            return list(buffers.values())

        def iteration(counter: Value, *buffers: Value) -> list[Value]:
            self.bind(counter_of(loop), counter)
            return fill(loop.blocks[0], dict(zip(plan.passed, buffers, strict=True)))

        blanks = [
            b.emit(empty, maximum(stop - start, 0), dtype=x.dtype).called(f"{x.name or 'value'}s")
            for x in plan.passed
        ]
        filled = b.loop(stop, blanks, iteration, counter_of(loop).name, 0, start)
        return dict(zip(plan.passed, filled, strict=True))
