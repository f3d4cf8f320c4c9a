"""Simplifies control flow. The builder simplifies every other operation as it is copied.

    if x < 0: raise ValueError          require(not x < 0)
    else: y = a if c else b     ->      y = select(c, a, b)
    for i in range(1): y *= k           y *= k

It also removes branches that are decided, loops that never run and channels that never change,
and it gives the builder the ranges of induction variables.
"""

from collections.abc import Sequence

from s2sgrad.ir.affine import affine
from s2sgrad.ir.nodes import BOOL, INT, TRUE, Block, Const, Function, Op, Value, const, known
from s2sgrad.ir.regions import FOR, IF, LOOPS, RECURSIVE, WHILE, carried, inputs, recursive_calls
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.optimize.element_ranges import decided
from s2sgrad.primitives.arithmetic import add, convert, subtract
from s2sgrad.primitives.checks import always_fails, require
from s2sgrad.primitives.creation import full
from s2sgrad.primitives.logic import Order, select

# A counter that takes steps this small needs decades to travel this far.
_SMALL_STEP, _COUNTER_REACH = 16, 2**60


def simplify(function: Function) -> Function:
    return Simplifier().run(function)


class Simplifier(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.constant_channels: dict[Value, Value] = {}

    def visit(self, op: Op) -> None:
        if op.primitive is IF:
            self.visit_if(op)
        elif op.primitive in LOOPS:
            self.visit_loop(op)
        elif isinstance(op.primitive, Order) and op.result.rank and op.operands[0].dtype == INT:
            self.compare_indices(op)
        elif op.primitive is RECURSIVE and not recursive_calls(op):
            self.bind_all(op.results, self.inline(op.blocks[0], self.all(op.operands)))
        else:
            if op.primitive is RECURSIVE:
                self.find_constant_arguments(op)
            super().visit(op)

    def compare_indices(self, op: Op) -> None:
        super().visit(op)
        result = self[op.result]
        if (
            result.made_by(op.primitive)
            and (truth := decided(self.b.facts, self.remapped(op))) is not None
        ):
            self.bind(op.result, self.b.emit(full, const(truth, BOOL), *result.shape))

    def visit_if(self, op: Op) -> None:
        condition = self[op.operands[0]]
        truth = self.b.facts.truth(condition)
        fails = [any(map(always_fails, block.ops)) for block in op.blocks]
        if truth is not None:
            self.bind_all(op.results, self.inline(op.blocks[not truth]))
        elif any(fails):
            failing = fails.index(True)
            self.guard(op.blocks[failing], ~condition if failing else condition)
            self.bind_all(op.results, self.inline(op.blocks[1 - failing]))
        elif not any(block.ops for block in op.blocks) and not any(v.rank for v in op.results):
            arms = zip(*(self.all(block.yields) for block in op.blocks), strict=True)
            self.bind_all(op.results, [self.b.emit(select, condition, *pair) for pair in arms])
        else:
            for result, *pair in zip(op.results, *(b.yields for b in op.blocks), strict=True):
                if pair[0] is pair[1]:
                    self.constant_channels[result] = pair[0]
            self.copy_region(op)

    def guard(self, failing: Block, condition: Value) -> None:
        """A branch that always raises is only a check: what follows it need not be nested."""
        ops = failing.ops[: 1 + [always_fails(op) for op in failing.ops].index(True)]
        if len(ops) == 1:
            details = self.all(ops[0].operands[2:])
            self.b.effect(require, ~condition, TRUE, *details, **ops[0].attributes)
            return

        def fail() -> list[Value]:
            self.visit_all(ops)
            return []

        self.b.branch(condition, fail, list)
        self.b.facts.learn(condition, False)

    def visit_loop(self, op: Op) -> None:
        (body,) = op.blocks
        runs = self[op.operands[0]]
        if op.primitive is FOR:
            start, stop = self.all(op.operands[:2])
            if known(stop - start) == 1 and not (op.mode.parallel or op.mode.among):
                self.bind_all(op.results, self.inline(body, [start, *self.all(inputs(op))]))
                return
            runs = start < stop
        if self.b.facts.truth(runs) is False:
            self.bind_all(op.results, self.all(inputs(op)))
            return
        channels = list(zip(inputs(op), carried(op), body.yields, op.results, strict=True))
        for first, parameter, following, result in channels[op.primitive is WHILE :]:
            if _either_way(following) in (parameter, first):
                self.constant_channels[parameter] = self.constant_channels[result] = first
        self.copy_region(op)
        self.learn_about_counters(op, op.results)
        for result, last in zip(op.results, body.yields, strict=True):
            if isinstance(last, Const) and self.b.facts.truth(runs):
                self.bind(result, last)

    def find_constant_arguments(self, op: Op) -> None:
        calls = [inputs(call) for call in recursive_calls(op)]
        for first, parameter, *later in zip(inputs(op), carried(op), *calls, strict=True):
            if all(each is parameter or each is first for each in later):
                self.constant_channels[parameter] = first

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        return [] if channel in self.constant_channels else [plain]

    def send(self, channel: Value, source: Value) -> list[Value]:
        return [] if channel in self.constant_channels else [self[source]]

    def receive(self, channel: Value, values: Sequence[Value]) -> None:
        self.bind(channel, values[0] if values else self[self.constant_channels[channel]])

    def visit_block(self, op: Op, block: Block) -> None:
        if op.primitive in LOOPS:
            self.learn_about_counters(op, carried(op))
        super().visit_block(op, block)

    def learn_about_counters(self, loop: Op, ends: Sequence[Value]) -> None:
        """Bounds the carried integers that move in small steps, so that they cannot overflow."""
        channels = zip(inputs(loop), carried(loop), loop.blocks[0].yields, ends, strict=True)
        for first, parameter, following, end in channels:
            steps = _steps(following, parameter) if end.dtype == INT and not end.rank else None
            if steps:
                distance = affine(self[end]) - affine(self[first])
                self.b.facts.learn_nonnegative(distance + (_COUNTER_REACH if min(steps) < 0 else 0))
                self.b.facts.learn_nonnegative(
                    -distance + (_COUNTER_REACH if max(steps) > 0 else 0)
                )


def _either_way(value: Value) -> Value:
    """Sees through branches whose arms give the same."""
    if (branch := value.made_by(IF)) is None:
        return value
    first, second = (arm.yields[branch.results.index(value)] for arm in branch.blocks)
    return _either_way(first) if first is second else value


def _steps(value: Value, start: Value) -> set[int] | None:
    """The small steps by which `value` is reached from `start`; None if it is made otherwise."""
    steps: set[int] = set()
    pending, seen = [value], {start}
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        op = value.op
        if op is None:
            return None
        if op.primitive in (add, subtract):
            flag = op.operands[1].made_by(convert)
            is_flag = flag is not None and flag.operands[0].dtype == BOOL
            step = 1 if is_flag else known(op.operands[1])
            if step is None or abs(step) > _SMALL_STEP:
                return None
            steps.add(step if op.primitive is add else -step)
            pending.append(op.operands[0])
        elif op.primitive is IF or op.primitive in LOOPS:
            position = op.results.index(value)
            pending += [block.yields[position] for block in op.blocks]
            if op.primitive in LOOPS:
                seen.add(carried(op)[position])
                pending.append(inputs(op)[position])
        else:
            return None
    return steps
