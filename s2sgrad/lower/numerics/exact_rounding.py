"""Keeps Python's own rounding on the way to a comparison, a rounding or the edge of a domain.

Fused, `i * dt - start >= 0` could come out otherwise than in Python, and `sqrt(r**2 - x**2)` be NaN
at `x == r`. A test could also differ between the two sweeps, which would put a tape out of step.

    t = i * dt              t = i * dt
    gap = t - start   ->    gap = unfused_add(t, -start)
    late = gap >= 0         late = gap >= 0
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from s2sgrad.ir.calls import summary
from s2sgrad.ir.dataflow import closure, derivative_sources, flows, reached_from
from s2sgrad.ir.editing import insert
from s2sgrad.ir.nodes import Function, Op, Value, known
from s2sgrad.ir.regions import IF, LOOPS, carried, is_call, is_region
from s2sgrad.lower.numerics.filters import Flows, filter_comparisons
from s2sgrad.optimize.chains import chain_of
from s2sgrad.primitives import functions
from s2sgrad.primitives.arithmetic import add, multiply, negative, scale, subtract, unfused_add
from s2sgrad.primitives.decisions import (
    WITH_EDGE_AT_ONE,
    decides,
    is_reproducible,
    is_square,
    moves_elements,
    operand_with_edge,
    pairwise_sum,
    rounds,
)
from s2sgrad.primitives.gathering import scatter
from s2sgrad.primitives.indexing import index, update
from s2sgrad.primitives.lanes import NEVER_IN_LANES
from s2sgrad.primitives.reductions import is_small, max_, min_, sum_
from s2sgrad.primitives.scans import running_sum

_PRODUCTS = (multiply, scale, functions.integer_power, functions.half_power)
# Besides the elementwise operations, these give NumPy's very bits.
_EXACT = (max_, min_, running_sum, scatter, update)


def unfuse_before_decisions(function: Function, *, is_compared: bool = False) -> Function:
    """Stops fused multiply-adds that feed a decision within one pass of a loop. Works in place.

    It marks each call whose results feed one. The outputs of its callee then count as compared.
    """
    ops = list(function.body.walk())
    compared = _compared(ops) + (function.outputs if is_compared else [])
    cancelling = [x for x in closure(_edges(ops), _factors) if _may_cancel(x)]
    for value in sorted(closure(compared + cancelling, _ingredients), key=lambda x: x.serial):
        op = value.op
        if op is not None and op.primitive in (add, subtract) and _has_product(op):
            _unfuse(op)
        _mark_if_call(op)
    return function


def keep_exact_for_decisions(
    function: Function, *, filters: bool, is_compared: bool = False
) -> Function:
    """Keeps Python's order of sums that feed a decision, across loops too. Works in place.

    With `filters`, a sum stays free where a check can tell that its order made no difference.
    """
    ops = list(function.body.walk())
    sources, targets = _float_flows(ops)
    # A check for a near tie would have to follow the sum into another function.
    filters &= not (is_compared or any(map(is_call, ops)))
    chains = (
        chain_of(op, x) for op in ops if op.primitive in LOOPS for x in carried(op) if not x.rank
    )
    totals = {step: chain.only_accumulates for chain in chains if chain for step in chain.steps}
    decisive = decisive_values(function, is_compared=is_compared)
    steps = [op for op in ops if not decisive.isdisjoint(op.results)]
    sums = [op for op in steps if totals.get(op) or _is_long_sum(op)]
    free = filter_comparisons(function, sums, decisive, sources, targets) if filters else set()
    for op in (each for each in steps if each not in free):
        _mark_if_call(op)
        if _is_long_sum(op):
            op.primitive, op.attributes = pairwise_sum, {}
        elif op.primitive in (add, subtract) and (op in totals or _has_product(op)):
            _unfuse(op)
    rounded = (x for op in ops if rounds(op) for x in op.operands if x.is_float)
    for value in closure(rounded, _ingredients):
        if value.op is not None and value.op.primitive in NEVER_IN_LANES:
            value.op.primitive = NEVER_IN_LANES[value.op.primitive]
    return function


def decisive_values(function: Function, *, is_compared: bool = False) -> set[Value]:
    """The floats whose very bits have to be Python's, because they lead to a decision."""
    ops = list(function.body.walk())
    sources, _ = _float_flows(ops)
    signed = closure(_edges(ops), lambda x: () if is_square(x) or _may_cancel(x) else sources[x])
    outputs = function.outputs if is_compared else []
    compared = {*_compared(ops), *outputs, *filter(_may_cancel, signed)} - _inexact(ops)
    return closure(compared, sources.__getitem__)


def _float_flows(ops: list[Op]) -> tuple[Flows, Flows]:
    """The sources of each float, and its targets."""
    sources, targets = defaultdict(list), defaultdict(list)
    for source, target in ((x, y) for x, y in flows(ops) if x.is_float and y.is_float):
        sources[target].append(source)
        targets[source].append(target)
    return sources, targets


def _is_long_sum(op: Op) -> bool:
    return op.primitive is sum_ and not is_small(op.operands[0])


def _compared(ops: list[Op]) -> list[Value]:
    """Returns the floats that are compared or rounded, or whose domain ends at 1."""
    tests = (
        x for x in ops if decides(x) or (x.primitive in WITH_EDGE_AT_ONE and not x.origin.derived)
    )
    passed = [op.operands[k] for op in ops if is_call(op) for k in _decisive(op["callee"])]
    return [x for op in tests for x in op.operands if x.is_float] + passed


@summary
def _decisive(callee: Function) -> list[int]:
    """The positions of the parameters that may feed a decision or an edge."""
    ops = list(callee.body.walk())
    backwards = ((y, x) for x, y in flows(ops) if x.is_float and y.is_float)
    reached = reached_from(_compared(ops) + _edges(ops), backwards)
    return [k for k, each in enumerate(callee.parameters) if each in reached]


def _mark_if_call(op: Op | None) -> None:
    if op is not None and is_call(op):
        op.attributes["is_compared"] = True


def _inexact(ops: list[Op]) -> set[Value]:
    """The values that could not be Python's very bits, whatever the order of sums."""
    seeds = [x for op in ops if _is_inexact(op) for x in op.results]
    seeds += [op.results[k] for op in ops if is_call(op) for k in _inexact_outputs(op["callee"])]
    edges = (x for op in ops for x in (_exact_flows(op) if is_call(op) else flows([op])))
    return reached_from(seeds, ((x, y) for x, y in edges if x.is_float and y.is_float))


def _exact_flows(call: Op) -> Iterator[tuple[Value, Value]]:
    for result, sources in zip(call.results, derivative_sources(call["callee"]), strict=True):
        yield from ((call.operands[k], result) for k in sources)


@summary
def _inexact_outputs(callee: Function) -> list[int]:
    inexact = _inexact(list(callee.body.walk()))
    return [k for k, each in enumerate(callee.outputs) if each in inexact]


def _edges(ops: list[Op]) -> list[Value]:
    return [x for op in ops if not op.origin.derived and (x := operand_with_edge(op)) is not None]


def _is_inexact(op: Op) -> bool:
    if is_region(op) or op.primitive.has_effect:
        return False
    is_whole_sum = op.primitive is sum_ and not op.result.rank
    is_exact = is_whole_sum or op.primitive in _EXACT or is_reproducible(op)
    return op.origin.derived or not is_exact


def _unfuse(op: Op) -> None:
    if op.primitive is subtract and op.result.block is not None:
        op.operands[1] = insert(op.result.block, op, negative, op.operands[1])
    op.primitive = unfused_add


def _ingredients(value: Value) -> Iterable[Value]:
    op = value.op
    if op is not None and op.primitive is IF:
        return [block.yields[op.results.index(value)] for block in op.blocks]
    if op is None or is_region(op) or not is_reproducible(op):
        return ()
    return [each for each in op.operands if each.is_float]


def _factors(value: Value) -> Iterable[Value]:
    """Returns the operands whose zeros can make `value` zero. A subtraction ends the search."""
    return () if value.op is None or value.op.primitive is subtract else _ingredients(value)


def _may_cancel(value: Value) -> bool:
    def is_negated(term: Value) -> bool:
        factors = closure([term], lambda x: _ingredients(x) if x.made_by(multiply) else ())
        return any(x.made_by(negative) or (known(x) or 0) < 0 for x in factors)

    op = value.op
    if op is None or op.primitive not in (add, unfused_add):
        return op is not None and (op.primitive is subtract or is_call(op))
    has_any_sign = (
        x.op is None or x.op.primitive is index for x in op.operands if known(x) is None
    )
    return any(map(is_negated, op.operands)) or (_has_product(op) and any(has_any_sign))


def _has_product(op: Op) -> bool:
    def sources(value: Value) -> Iterable[Value]:
        return _ingredients(value) if value.op is not None and moves_elements(value.op) else ()

    return any(x.op and x.op.primitive in _PRODUCTS for x in closure(op.operands, sources))
