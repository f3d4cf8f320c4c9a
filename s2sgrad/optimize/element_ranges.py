"""Bounds on all elements of an array of integers, which spare the checks of an index array."""

from itertools import product

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.facts import Facts
from s2sgrad.ir.nodes import INT, Op, Value
from s2sgrad.primitives.arithmetic import remainder, wrapping_add, wrapping_subtract
from s2sgrad.primitives.creation import full, iota
from s2sgrad.primitives.gathering import gather
from s2sgrad.primitives.logic import Order, maximum, minimum, select
from s2sgrad.primitives.ordering import argsort, search
from s2sgrad.primitives.shifts import pad

DEEPEST, MOST_BOUNDS = 8, 3
MODEST = 2**60  # Integers within this can be added with no overflow.

# Forms that no element is below, and forms that none is above.
Range = tuple[list[Affine], list[Affine]]


def decided(facts: Facts, comparison: Op) -> bool | None:
    """The outcome of an order comparison of integers, if it is the same for all elements."""
    order = comparison.primitive
    assert isinstance(order, Order)
    smaller, larger = comparison.operands[:: order.sign]
    (lows, highs), (floors, ceilings) = (_range(facts, x, DEEPEST) for x in (smaller, larger))
    if any(facts.proves(y - x - int(order.strict)) for x, y in product(highs, floors)):
        return True
    fails = any(facts.proves(x - y - int(not order.strict)) for x, y in product(lows, ceilings))
    return False if fails else None


def _range(facts: Facts, value: Value, depth: int) -> Range:
    op = value.op
    if not value.rank:
        return [affine(value)], [affine(value)]
    if op is None or op.blocks or not depth or value.dtype != INT or op.primitive is pad:
        return [], []
    primitive, zero = op.primitive, [Affine()]
    if primitive.is_view or primitive in (full, gather):
        return _range(facts, op.operands[0], depth - 1)
    if primitive in (iota, argsort):
        return zero, [affine(value.shape[op.attributes.get("axis", 0)]) - 1]
    if primitive is search:
        return zero, [affine(op.operands[0].shape[0])]
    if primitive not in (remainder, maximum, minimum, select, wrapping_add, wrapping_subtract):
        return [], []
    lows, highs = _of_two(facts, op, *(_range(facts, x, depth - 1) for x in op.operands[-2:]))
    return list(dict.fromkeys(lows))[:MOST_BOUNDS], list(dict.fromkeys(highs))[:MOST_BOUNDS]


def _of_two(facts: Facts, op: Op, x: Range, y: Range) -> Range:
    def shared(side: int) -> list[Affine]:
        pairs = [*product(x[side], y[side]), *product(y[side], x[side])]
        return [a for a, b in pairs if facts.proves(a - b if side else b - a)]

    def is_modest(bounds: Range) -> bool:
        is_above = any(facts.proves(each + MODEST) for each in bounds[0])
        return is_above and any(facts.proves(-each + MODEST) for each in bounds[1])

    if op.primitive is remainder:
        is_positive = any(facts.proves(each - 1) for each in y[0])
        return ([Affine()], [each - 1 for each in y[1]]) if is_positive else ([], [])
    if op.primitive in (maximum, minimum, select):
        lows = x[0] + y[0] if op.primitive is maximum else shared(0)
        return lows, x[1] + y[1] if op.primitive is minimum else shared(1)
    if not (is_modest(x) and is_modest(y)):
        return [], []
    if op.primitive is wrapping_subtract:
        y = [-each for each in y[1]], [-each for each in y[0]]
    return [a + b for a, b in product(x[0], y[0])], [a + b for a, b in product(x[1], y[1])]
