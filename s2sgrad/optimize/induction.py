"""Induction variables: an integer that a loop moves in equal steps is a formula in its counter.

    for i in range(n):                  for i in range(n):
        a[top] = x[i]           ->          a[first + 2 * i] = x[i]
        top += 2                        top = first + 2 * max(n, 0)

The iterations then no longer wait for one another, and the derivative has nothing to store.
"""

from collections.abc import Hashable, Sequence

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.nodes import INT, ZERO, Block, Function, Op, Type, Value
from s2sgrad.ir.regions import FOR, IF, LOOPS, WHILE, carried, counter_of, inputs, is_invariant
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.optimize.conditions import arms_of, implied_by
from s2sgrad.primitives.logic import maximum, select

Steps = dict[Value, Affine]  # By the carried parameter.


def replace_inductions(function: Function) -> Function:
    loops = (op for op in function.body.walk() if op.primitive in LOOPS)
    steps = {op: found for op in loops if (found := _replaceable(op))}
    return _Replacer(steps).run(function) if steps else function


def induction_steps(loop: Op, certain: dict[Value, bool] | None = None) -> Steps:
    """Where conditions are `certain`, a variable need move evenly only while they hold."""
    steps = Steps()
    for parameter, following in zip(carried(loop), loop.blocks[0].yields, strict=True):
        if parameter.dtype == INT and not parameter.rank and following is not parameter:
            step = affine(_chosen(following, certain or {})) - affine(parameter)
            if all(is_invariant(atom, loop) for atom, _ in step.terms):
                steps[parameter] = step
    return steps


def _chosen(value: Value, certain: dict[Value, bool]) -> Value:
    while (op := value.op) and op.primitive in (IF, select) and op.operands[0] in certain:
        value = arms_of(value)[not certain[op.operands[0]]]
    return value


def _replaceable(loop: Op) -> Steps:
    """A `while` has no counter, and gets one only for a variable that its last iteration skips."""
    plain = induction_steps(loop)
    if loop.primitive is FOR:
        return plain
    steps = induction_steps(loop, dict(implied_by(loop.blocks[0].yields[0], holds=True)))
    return steps if steps.keys() - plain.keys() else {}


class _Replacer(Rewriter):
    def __init__(self, steps: dict[Op, Steps]) -> None:
        super().__init__()
        self.steps = steps
        self.dropped = {
            end
            for loop in steps
            if loop.primitive is FOR
            for parameter, result in zip(carried(loop), loop.results, strict=True)
            if parameter in steps[loop]
            for end in (parameter, result)
        }

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        return [] if channel in self.dropped else [plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [] if channel in self.dropped else [self[source]]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        if values:
            self.bind(channel, values[0])

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        is_counted = op in self.steps and op.primitive is WHILE
        return {op: Port(Type(INT), "step")} if is_counted else {}

    def copy_region(self, op: Op) -> Op:
        self.state |= dict.fromkeys(self.threaded(op), ZERO)
        new = super().copy_region(op)
        if op in self.steps and op.primitive is FOR:
            start, stop = self.all(op.operands[:2])
            bind_inductions(self, op, self.steps[op], maximum(stop - start, 0), op.results)
        return new

    def visit_block(self, op: Op, block: Block) -> None:
        if op in self.steps:
            bind_inductions(self, op, self.steps[op], self.iterations_done(op), carried(op))
        super().visit_block(op, block)
        if self.threaded(op):
            self.state[op] += 1

    def iterations_done(self, loop: Op) -> Value:
        if loop.primitive is WHILE:
            return self.state[loop]
        (start, stop), counter = self.all(loop.operands[:2]), self[counter_of(loop)]
        return stop - 1 - counter if loop.mode.reverse else counter - start


def bind_inductions(
    rewriter: Rewriter, loop: Op, steps: Steps, done: Value, ends: Sequence[Value]
) -> None:
    """Binds the `ends` of their channels to what they hold once that many iterations are `done`."""
    for first, parameter, end in zip(inputs(loop), carried(loop), ends, strict=True):
        if parameter in steps:
            rewriter.values[end] = rewriter[first] + rewriter.integer(steps[parameter]) * done
