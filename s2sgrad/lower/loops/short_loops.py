"""Compiles in the lengths of a call's short inner loops, which could not fill a vector.

    for t in range(n):                  require(len(w) == 6)
        for k in range(len(w)):   ->    for t in range(n):
            total += w[k] * x[t, k]         for k in range(6): total += w[k] * x[t, k]

A call with other lengths raises `OtherLengthsError`, and gets code for any length.
"""

from collections.abc import Sequence
from typing import Any

from s2sgrad.core.errors import OtherLengthsError
from s2sgrad.ir.nodes import TRUE, Const, Function, Op, Value, known
from s2sgrad.ir.regions import FOR, repeats, trip_count
from s2sgrad.optimize.examples import Example
from s2sgrad.optimize.simplify import Simplifier
from s2sgrad.primitives.checks import Failure, assume, assume_size, require
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.logic import all_of, equal

OTHER_LENGTHS = Failure(OtherLengthsError, "this code is for other lengths")
MOST_ITERATIONS, MOST_OPERATIONS = 16, 256


def is_short(op: Op) -> bool:
    """Whether it is an innermost loop that is small enough to unroll."""
    if op.primitive is not FOR or op.mode.parallel or (count := trip_count(op)).terms:
        return False
    inside = list(op.blocks[0].walk())
    is_small = count.constant <= MOST_ITERATIONS and count.constant * len(inside) <= MOST_OPERATIONS
    return is_small and not any(map(repeats, inside))


def fix_short_lengths(function: Function, arguments: Sequence[Any]) -> Function:
    example, numbers = Example(function, arguments), dict[Value, Value]()
    loops = [op for op in function.body.walk() if repeats(op)]
    for loop in (x for op in loops for x in op.blocks[0].walk() if x.primitive is FOR):
        form = trip_count(loop)
        found = {x: example.number(x) for x, _ in form.terms if x.made_by(size)}
        short = {x: n for x, n in found.items() if n is not None and known(n) <= MOST_ITERATIONS}
        if len(short) == len(form.terms):
            numbers |= short
    if not numbers:
        return function
    fixer = _Fixer(numbers)
    parameters = fixer.copy_parameters(function)
    lengths = {x: fixer[x.op.operands[0]].shape[x.op["axis"]] for x in numbers if x.op}
    guard = all_of(equal(lengths[x], number) for x, number in numbers.items())
    fixer.b.effect(require, guard, TRUE, failure=OTHER_LENGTHS)
    return fixer.b.finish(function.name, fixer.inline(function.body, parameters))


class _Fixer(Simplifier):
    def __init__(self, numbers: dict[Value, Any]) -> None:
        super().__init__()
        self.numbers = numbers

    def visit(self, op: Op) -> None:
        # As part of an argument's type, a constant would fold away the guard that proves it.
        equality = op.operands[0].made_by(equal) if op.primitive is assume else None
        sizes = (
            equality.operands if equality else op.operands if op.primitive is assume_size else []
        )
        if not any(isinstance(self[each], Const) for each in sizes):
            super().visit(op)

    def bind(self, old: Value, new: Value) -> None:
        super().bind(old, self.numbers.get(old, new))
