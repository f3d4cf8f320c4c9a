"""Index-set splitting: gives a loop an interior in which no index wraps, and no edge is tested.

    for i in range(n):                  for i in (0, n - 1):
        y[i] = x[(i + 1) % n]   ->          y[i] = x[(i + 1) % n] - x[i - 1]
            - x[i - 1]                  for i in range(1, n - 1):
                                            y[i] = x[i + 1] - x[i - 1]

Each test on the counter keeps, in the interior, the outcome that it has in the middle of the range.
`unswitch` then moves a branch that no longer depends on the counter out of the loop.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.nodes import Function, LoopMode, Op, Value
from s2sgrad.ir.regions import IF, counter_of, inputs, is_affine_in, is_invariant, trip_count
from s2sgrad.lower.estimates import Estimates
from s2sgrad.lower.loops.dependence import Dependence, is_innermost
from s2sgrad.lower.loops.strip_mining import keeps_its_shapes
from s2sgrad.lower.tuning import Tuning
from s2sgrad.optimize.narrow_ranges import bound_on
from s2sgrad.optimize.simplify import Simplifier
from s2sgrad.primitives.arithmetic import is_index, remainder
from s2sgrad.primitives.checks import wrap
from s2sgrad.primitives.logic import Equality, Extreme, Order, maximum, minimum, select

FEWEST_ITERATIONS, MOST_OPERATIONS = 16, 800
MODEST = 2**62  # A bound within this cannot have overflowed.


def split_index_sets(function: Function, tuning: Tuning) -> Function:
    estimates = Estimates(function, tuning.typical)
    loops = (op for op in function.body.walk() if _can_be_copied(op))
    limits = {op: found for op in loops if (found := _limits(op, estimates, tuning.is_eager))}
    limits = {op: found for op, found in limits.items() if Dependence(op).can_reorder()}
    return _Splitter(limits).run(function) if limits else function


def _can_be_copied(op: Op) -> bool:
    is_plain = is_innermost(op) and not op.mode.serial and keeps_its_shapes(op)
    return is_plain and sum(1 for _ in op.walk()) <= MOST_OPERATIONS


def _tests(op: Op) -> Iterator[Affine]:
    """Forms whose signs decide what `op` gives."""
    if op.blocks or not (op.operands and is_index(op)):
        return
    x, y = affine(op.operands[0]), affine(op.operands[-1])
    if isinstance(op.primitive, Order):
        yield op.primitive.margin(op)
    elif isinstance(op.primitive, Equality):
        yield from (x - y, y - x)
    elif isinstance(op.primitive, Extreme):
        yield x - y
    elif op.primitive is wrap:
        yield x
    elif op.primitive is remainder:
        yield from (x + y * turns for turns in (1, 0, -1, -2))


def _limits(loop: Op, estimates: Estimates, is_eager: bool) -> list[Affine]:
    """Forms in the counter that are not negative in most of its range."""
    counter, found = counter_of(loop), dict[Affine, None]()
    tests = [x for op in loop.walk() for x in _tests(op) if abs(x.factor(counter)) == 1]
    count = estimates.guess(trip_count(loop)) if tests else None
    if count is None or (count < FEWEST_ITERATIONS and not is_eager):
        return []
    for form in (each for each in tests if is_affine_in(counter, each, loop)):
        if (middle := estimates.guess(form)) is not None and 4 * abs(middle) >= count:
            found[form if middle >= 0 else -form - 1] = None
    return list(found)


class _Splitter(Simplifier):
    def __init__(self, limits: dict[Op, list[Affine]]) -> None:
        super().__init__()
        self.limits = limits

    def visit(self, op: Op) -> None:
        if op not in self.limits:
            return super().visit(op)
        b, (body,), (start, stop) = self.b, op.blocks, self.all(op.operands[:2])
        first, last = self.interior(op)
        if (first, last) == (start, stop):
            return super().visit(op)
        low = minimum(first, maximum(stop, start))
        gap, name = (maximum(last, low) - low).called("gap"), counter_of(op).name

        def at_an_edge(step: Value, *state: Value) -> Sequence[Value]:
            return self.inline(body, [select(step < low, step, step + gap), *state])

        def inside(*values: Value) -> Sequence[Value]:
            return self.inline(body, values)

        state, serial = self.all(inputs(op)), LoopMode(serial=True)
        state = b.loop(stop - gap, state, at_an_edge, "edge", start=start, mode=serial)
        mode = replace(op.mode, reverse=False)
        return self.bind_all(op.results, b.loop(last, state, inside, name, start=first, mode=mode))

    def interior(self, loop: Op) -> tuple[Value, Value]:
        counter, (starts, stops) = counter_of(loop), ([self[x]] for x in loop.operands[:2])
        ends = [affine(each).terms for each in (*starts, *stops)]
        for form in self.limits[loop]:
            bound = self.integer(bound_on(form, counter))
            is_modest = max(map(abs, self.b.facts.interval(bound))) < MODEST
            if is_modest or (affine(bound).terms in ends and abs(affine(bound).constant) < 2**24):
                (starts if form.factor(counter) > 0 else stops).append(bound)
        return reduce(maximum, starts), reduce(minimum, stops)


def unswitch(function: Function) -> Function:
    conditions = {
        loop: op.operands[0]
        for loop in filter(_can_be_copied, function.body.walk())
        for op in reversed(loop.blocks[0].ops)
        if op.primitive is IF and is_invariant(op.operands[0], loop)
        if any(each.rank for each in op.results) and Dependence(loop).can_reorder()
    }
    return _Unswitcher(conditions).run(function) if conditions else function


class _Unswitcher(Simplifier):
    def __init__(self, conditions: dict[Op, Value]) -> None:
        super().__init__()
        self.conditions = conditions

    def visit(self, op: Op) -> None:
        if op not in self.conditions:
            return super().visit(op)
        version = partial(self.copied, op)
        return self.bind_all(op.results, self.b.branch(self[self.conditions[op]], version, version))

    def copied(self, loop: Op) -> list[Value]:
        self.visit_loop(loop)
        return self.all(loop.results)
