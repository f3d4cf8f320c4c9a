"""Strength reduction in kernels, whose threads can branch where SIMD lanes cannot.

p = x ** y                  p = x ** y
q = x ** (y - 1)    ->      q = p / x if is_normal(p) else x ** (y - 1)
tape = grow(tape, n)        tape = grow(tape, max(n, FIRST_ROWS))
"""

import math

import numpy as np

from s2sgrad.ir.nodes import Function, Op, Value, known
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.device.kernels.placement import is_parallel
from s2sgrad.primitives.arithmetic import subtract
from s2sgrad.primitives.functions import absolute, power
from s2sgrad.primitives.layout import grow
from s2sgrad.primitives.logic import maximum

# The threads' tapes are interleaved, so unused rows cost no time, whereas regrowing does.
FIRST_ROWS = 256


def economize_threads(function: Function) -> Function:
    inside = {op for loop in filter(is_parallel, function.body.walk()) for op in loop.walk()}
    is_needed = any(op.primitive in (power, grow) for op in inside)
    return _Economizer(inside).run(function) if is_needed else function


class _Economizer(Rewriter):
    def __init__(self, inside: set[Op]) -> None:
        super().__init__()
        self.inside = inside
        self.powers: list[Op] = []

    def visit(self, op: Op) -> None:
        if op in self.inside and op.primitive is grow and op.result.rank == 1:
            tape, rows = self.all(op.operands)
            return self.bind(op.result, grow(tape, maximum(rows, FIRST_ROWS)))
        if op in self.inside and op.primitive is power and op.result.is_float:
            if (higher := next((x for x in self.powers if self.is_above(x, op)), None)) is not None:
                return self.bind(op.result, self.divided(self[higher.result], op))
            self.powers.append(op)
        return super().visit(op)

    def is_above(self, earlier: Op, op: Op) -> bool:
        """Whether `earlier` is `x ** y`, and `op` is the `x ** (y - 1)` of its derivative."""
        (x, y), (base, exponent) = earlier.operands, op.operands
        if x is not base or not self.b.sees(self[earlier.result]) or not op.origin.derived:
            return False
        if (number := known(y)) is not None:
            return bool(known(exponent) == x.dtype.type(number) - 1)
        maker = exponent.made_by(subtract)
        return maker is not None and maker.operands[0] is y and known(maker.operands[1]) == 1

    def divided(self, higher: Value, op: Op) -> Value:
        """Divides the higher power by the base, unless that power has underflowed or overflowed."""
        x, exponent = self.all(op.operands)
        is_normal = (absolute(higher) >= float(np.finfo(x.dtype).tiny)) & (
            absolute(higher) < math.inf
        )
        return self.b.branch(is_normal, lambda: [higher / x], lambda: [power(x, exponent)])[0]
