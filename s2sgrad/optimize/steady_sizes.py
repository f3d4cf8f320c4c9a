"""Speculates that a loop-carried array keeps its size, if it does so for an example.

    for t in range(n):                  require(len(w) == len(h))
        h = w @ h  # any size   ->      for t in range(n):
                                            h = w @ h  # one size

Without the guess, the tape of `h` would be a stack of arrays of any shape. The guard at entry
raises `OtherSizesError`, and the call then gets code with no guess.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from s2sgrad.ir.dataflow import with_operands
from s2sgrad.ir.nodes import TRUE, Function, Op, Value
from s2sgrad.ir.regions import LOOPS, carried, inputs
from s2sgrad.ir.rewriter import Port, Rewriter, varying_axes
from s2sgrad.optimize.examples import OTHER_SIZES, Example
from s2sgrad.primitives.checks import require
from s2sgrad.primitives.logic import all_of, equal

Axis = tuple[Op, int, int]  # A loop, the slot of an array that it carries, and an axis of that.


def steady_sizes(function: Function, arguments: Sequence[Any]) -> Function:
    guesses = {
        (loop, slot, axis)
        for loop in function.body.walk()
        for slot, axes in enumerate(varying_axes(loop) if loop.primitive in LOOPS else ())
        for axis in axes
    }
    # Each guess may rest on the others, so the wrong ones are dropped until none is left.
    while guesses:
        steadier = _Steadier(guesses)
        steady = steadier.run(function)
        example = Example(steady, arguments)
        numbers = {axis: set(map(example.number, sizes)) for axis, sizes in steadier.sizes.items()}
        right = {axis for axis, found in numbers.items() if len(found) == 1 and None not in found}
        if right == guesses:
            return _guarded(steady, list(steadier.sizes.values()))
        guesses = right
    return function


class _Steadier(Rewriter):
    def __init__(self, guesses: set[Axis]) -> None:
        super().__init__()
        self.guesses = guesses
        self.steady = {
            (end[slot], axis)
            for loop, slot, axis in guesses
            for end in (carried(loop), loop.results)
        }
        self.sizes: dict[Axis, tuple[Value, Value]] = {}  # Before an iteration, and after.

    def ports(self, channel: Value, plain: Port) -> list[Port]:
        varying = frozenset(k for k in plain.varying if (channel, k) not in self.steady)
        return [replace(plain, varying=varying)]

    def copy_region(self, op: Op) -> Op:
        new = super().copy_region(op)
        for slot, axis in sorted((slot, axis) for loop, slot, axis in self.guesses if loop is op):
            first, following = inputs(new)[slot], new.blocks[0].yields[slot]
            self.sizes[op, slot, axis] = first.shape[axis], following.shape[axis]
        return new


def _guarded(function: Function, pairs: list[tuple[Value, Value]]) -> Function:
    copier = Rewriter()
    parameters = copier.copy_parameters(function)
    needed = with_operands(size for pair in pairs for size in pair)
    copier.visit_all(op for op in function.body.walk() if not needed.isdisjoint(op.results))
    holds = all_of(equal(*copier.all(pair)) for pair in pairs)
    copier.b.effect(require, holds, TRUE, failure=OTHER_SIZES)
    return copier.b.finish(function.name, copier.inline(function.body, parameters))
