"""Hoists bounds checks: a loop's indices are checked once, at the ends of its range.

    for i in range(m):                  if m > 0: require(m - 1 < n)
        require(i < n)          ->      for i in range(m):
        total += x[i]                       total += x[i]

A `for` never leaves early, so a check in its body runs for every index. The hoisted check may
raise sooner than the loop would have, so checks stay in a loop that calls Python.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from s2sgrad.ir.affine import affine
from s2sgrad.ir.nodes import Function, Op, Value
from s2sgrad.ir.regions import FOR, LOOPS, counter_of, is_affine_in, is_invariant
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives.arithmetic import is_index
from s2sgrad.primitives.checks import difference_fits, in_bounds, require, sum_fits
from s2sgrad.primitives.logic import Order
from s2sgrad.primitives.python import calls_python


def hoist_checks(function: Function) -> Function:
    loops = (op for op in function.body.walk() if op.primitive in LOOPS)
    if not any(op.primitive is require for loop in loops for op in loop.blocks[0].ops):
        return function
    hoister = _Hoister()
    hoisted = hoister.run(function)
    return hoisted if hoister.has_hoisted else function


@dataclass
class _Check:
    source: Op
    condition: Value
    details: list[Value]


class _Hoister(Rewriter):
    has_hoisted = False

    def copy_region(self, op: Op) -> Op:
        loop = super().copy_region(op)
        if loop.primitive in LOOPS and not calls_python(loop):
            ops = self.b.block.ops
            position = ops.index(loop)
            rest, ops[position:] = ops[position:], []
            self.hoist(loop)
            ops += rest
        return loop

    def hoist(self, loop: Op) -> None:
        (body,) = loop.blocks
        runs = loop.operands[0] < loop.operands[1] if loop.primitive is FOR else loop.operands[0]
        strictest: dict[Hashable, tuple[int, _Check]] = {}
        for op in [op for op in body.ops if op.primitive is require]:
            checks = self.outside(op, loop)
            if checks is None:
                continue
            body.ops.remove(op)
            self.has_hoisted = True
            for check in checks:
                kind, slack = _strength(check.condition)
                key = op.operands[1], kind
                if key not in strictest or slack < strictest[key][0]:
                    strictest[key] = slack, check
        for _, check in strictest.values():
            with self.b.at(check.source.origin):
                when = runs & check.source.operands[1]
                attributes = check.source.attributes
                self.b.effect(require, check.condition, when, *check.details, **attributes)

    def outside(self, op: Op, loop: Op) -> list[_Check] | None:
        """Checks before the loop that succeed exactly if `op` does in every iteration."""
        condition, when, *details = op.operands
        if all(is_invariant(each, loop) for each in op.operands):
            return [_Check(op, condition, details)]
        test = condition.op
        if loop.primitive is not FOR or test is None or not is_invariant(when, loop):
            return None
        counter = counter_of(loop)
        forms = [affine(each) for each in test.operands + details if not is_invariant(each, loop)]
        if not is_index(test) or not all(is_affine_in(counter, each, loop) for each in forms):
            return None
        ends = [loop.operands[0], loop.operands[1] - 1]
        if isinstance(test.primitive, Order):
            ends = [ends[test.primitive.margin(test).factor(counter) < 0]]
        elif test.primitive not in (in_bounds, sum_fits, difference_fits):
            return None

        def at(end: Value, values: list[Value]) -> list[Value]:
            return [
                each
                if is_invariant(each, loop)
                else self.b.integer(affine(each).substitute(counter, affine(end)))
                for each in values
            ]

        return [
            _Check(op, self.b.emit(test.primitive, *at(end, test.operands)), at(end, details))
            for end in ends
        ]


def _strength(condition: Value) -> tuple[Hashable, int]:
    """Of conditions of one kind, the one with the least slack implies the others."""
    test = condition.op
    if test is not None and isinstance(test.primitive, Order) and is_index(test):
        margin = test.primitive.margin(test)
        return margin.terms, margin.constant
    return condition, 0
