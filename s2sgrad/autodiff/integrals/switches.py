"""Finds where a function of one variable goes over from one smooth formula to another.

Sampling its values would miss a small jump. So it is made to give a hash of the outcomes of all its
comparisons, roundings and searches, and bisection finds the two floats between which that changes.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.dataflow import varied
from s2sgrad.ir.nodes import FLOAT, Function, Op, Type, Value, const
from s2sgrad.ir.regions import is_region
from s2sgrad.ir.rewriter import Port, Rewriter
from s2sgrad.primitives import functions
from s2sgrad.primitives.arithmetic import convert, remainder
from s2sgrad.primitives.creation import element_count, size
from s2sgrad.primitives.decisions import ROUNDINGS
from s2sgrad.primitives.indexing import load
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.logic import select

# Their derivatives are smooth, but they jump where this does.
_CUTS: dict[Any, Callable[..., Value]] = {
    remainder: lambda x, y, z: functions.rint((x - z) / y),
    functions.fmod: lambda x, y, z: functions.rint((x - z) / y),
    functions.arctan2: lambda y, x, z: functions.sign(z),
    functions.copysign: lambda x, y, z: functions.sign(z),
}
# Products of two numbers below the modulus are exact.
_MULTIPLIER, _MODULUS = 48_271, 67_108_859
_MOST_PLACES, _MOST_BISECTIONS = 2000, 200


def is_switch(op: Op) -> bool:
    if is_region(op) or not op.results or not any(each.is_float for each in op.operands):
        return False
    is_discrete = not op.result.is_float and op.primitive is not size
    return is_discrete or op.primitive in ROUNDINGS or op.primitive in _CUTS


def hashes(
    b: Builder, function: Function, arguments: Sequence[Value], moving: Sequence[int]
) -> list[Value]:
    """Emit one for all switches, and one for those that depend on the parameters at `moving`."""
    hasher = _Hasher(b, varied(function.body, [function.parameters[k] for k in moving]))
    hasher.inline(function.body, arguments)
    return [hasher.state["all"], hasher.state["moving"]]


class _Hasher(Rewriter):
    def __init__(self, b: Builder, moving: set[Value]) -> None:
        super().__init__(b)
        self.moving = moving
        self.state = dict.fromkeys(["all", "moving"], const(0, FLOAT))

    def threaded(self, op: Op) -> dict[Hashable, Port]:
        return {key: Port(Type(FLOAT), "hash") for key in self.state}

    def visit(self, op: Op) -> None:
        super().visit(op)
        if not is_switch(op):
            return
        b, outcome = self.b, self[op.result]
        if op.primitive in _CUTS:
            outcome = _CUTS[op.primitive](*self.all(op.operands), outcome)
        outcome = convert(outcome, dtype=FLOAT)
        outcome = select(functions.isfinite(outcome), outcome, 0)
        for key in ["all", "moving"][: 2 - self.moving.isdisjoint(op.operands)]:
            self.state[key] = _mixed(b, self.state[key], outcome)


def _mixed(b: Builder, hash_: Value, outcome: Value) -> Value:
    if not outcome.rank:
        return (hash_ * _MULTIPLIER + outcome) % _MODULUS
    flat = reshape(outcome, element_count(outcome))
    return b.loop(flat.shape[0], [hash_], lambda k, old: [_mixed(b, old, load(flat, [k]))])[0]


def changes(hashes_at: Callable[[Any], Any], samples: Any) -> Any:
    """In order, a row for each change between rising `samples`: the floats on its two sides."""
    found, left, right = [np.zeros((0, 2))], samples[:-1], samples[1:]
    while len(left) and sum(map(len, found)) < _MOST_PLACES:
        first = hashes_at(left)
        differs = (first != hashes_at(right)).any(1)
        left, right, first = left[differs], right[differs], first[differs]
        end = right
        for _ in range(_MOST_BISECTIONS):
            middle = left / 2 + right / 2
            if not ((left < middle) & (middle < right)).any():
                break
            is_same = (hashes_at(middle) == first).all(1)
            left, right = np.where(is_same, middle, left), np.where(is_same, right, middle)
        found.append(np.column_stack([left, right]))
        left, right = right, end
    rows = np.concatenate(found)
    return rows[np.argsort(rows[:, 0])]
