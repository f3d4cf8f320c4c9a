"""Lets a sum that is only compared be added in any order, as a floating-point filter does.

Terms of one sign cannot cancel, so every order gives Python's sum to within a small relative error.
A comparison therefore comes out as Python's unless its sides are that close. A check notices such
a near tie, and the call runs again with code that keeps Python's order.

    r = sum(d * d)          r = sum(d * d)
    stop = r < tol    ->    require(not abs(r - tol) < MARGIN * abs(r))
                            stop = r < tol
"""

from collections.abc import Iterable, Mapping

from s2sgrad.core.errors import NearTieError
from s2sgrad.ir.dataflow import closure
from s2sgrad.ir.editing import insert
from s2sgrad.ir.nodes import FLOAT, TRUE, Function, Op, Value, const, known
from s2sgrad.ir.regions import is_region
from s2sgrad.primitives.arithmetic import add, divide, multiply, subtract
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.decisions import decides, is_square
from s2sgrad.primitives.functions import absolute, sqrt
from s2sgrad.primitives.logic import Equality, Order, less, logical_not, maximum, minimum, select
from s2sgrad.primitives.reductions import sum_

NEAR_TIE = Failure(NearTieError, "a reordered sum is too close to call", is_relied_on=False)
# Two orders of n terms differ by at most n * 2**-52, relatively. This covers 2**28 terms.
MARGIN = const(2.0**-24, FLOAT)

_SUMS, _PRODUCTS = (add, sum_), (multiply, divide)
_NEVER_AMPLIFY = (absolute, maximum, minimum, select, sqrt)

Flows = Mapping[Value, list[Value]]


def filter_comparisons(
    function: Function, sums: Iterable[Op], decisive: set[Value], sources: Flows, targets: Flows
) -> set[Op]:
    """Gives those of the `sums` that may be reordered, and adds their checks in place.

    The `decisive` values are all that flow into a decision.
    """

    def reached(value: Value) -> set[Value]:
        return closure([value], lambda x: decisive.intersection(targets[x]))

    def stays_close(value: Value) -> bool:
        op = value.op
        if value.rank or value.dtype != FLOAT:
            return False
        if op is not None and op.primitive in _PRODUCTS:
            # In a recurrence, the errors of the factors would pile up.
            return reached(value).isdisjoint(op.operands)
        if op is not None and op.primitive in _SUMS:
            return value not in signed
        return op is None or is_region(op) or op.primitive in _NEVER_AMPLIFY

    ends = (x for x in decisive if _brings_a_sign(x, sources))
    signed = closure(ends, lambda x: (y for y in targets[x] if not _drops_the_sign(y)))
    decisions = [op for op in function.body.walk() if decides(op)]
    unfiltered = {x for op in decisions if not _is_comparison(op) for x in op.operands}
    free = {
        op: values
        for op in sums
        if unfiltered.isdisjoint(values := reached(op.result)) and all(map(stays_close, values))
    }
    close = set().union(*free.values())
    for op in decisions:
        # A sum of such terms is zero in every order or in none.
        if not close.isdisjoint(op.operands) and 0 not in map(known, op.operands):
            _check_margin(op)
    return set(free)


def _brings_a_sign(value: Value, sources: Flows) -> bool:
    """Whether `value` may be negative even if no float that it is made of is."""
    op = value.op
    if known(value) is not None:
        return not known(value) >= 0
    if op is None or is_region(op):
        return not sources[value]
    return not (_drops_the_sign(value) or op.primitive in (*_SUMS, *_PRODUCTS, *_NEVER_AMPLIFY))


def _drops_the_sign(value: Value) -> bool:
    return is_square(value) or value.made_by(absolute) is not None


def _is_comparison(op: Op) -> bool:
    return isinstance(op.primitive, Order | Equality) and not op.result.rank


def _check_margin(comparison: Op) -> None:
    block, (left, right) = comparison.result.block, comparison.operands
    assert block is not None
    gap = insert(block, comparison, absolute, insert(block, comparison, subtract, left, right))
    margin = insert(block, comparison, multiply, MARGIN, insert(block, comparison, absolute, left))
    is_clear = insert(block, comparison, logical_not, insert(block, comparison, less, gap, margin))
    check = Op(require, [is_clear, TRUE], {"failure": NEAR_TIE}, origin=comparison.origin)
    block.ops.insert(block.ops.index(comparison), check)
