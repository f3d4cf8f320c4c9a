"""Reduction variables, or totals: the scalars in which a loop keeps a sum, maximum or minimum."""

from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.regions import carried
from s2sgrad.lower.loops.dependence import Dependence
from s2sgrad.primitives.device import narrow_sum
from s2sgrad.primitives.reductions import Reduction, max_, min_

REDUCTIONS: dict[str, Reduction] = {"sums": narrow_sum, "maxima": max_, "minima": min_}


def kind_of_total(dependence: Dependence, scalar: Value) -> str | None:
    """The key in `REDUCTIONS`, or None if threads cannot each keep a partial result."""
    kind = dependence.combination(scalar)
    # Threads combine integers as int64, which orders a uint64 wrongly.
    return kind if kind == "sums" or scalar.dtype.name != "uint64" else None


def kinds_of_totals(loop: Op) -> dict[Value, str]:
    """The kind of each scalar result, for a loop whose scalars are all totals."""
    dependence, kinds = Dependence(loop), {}
    for parameter, result in zip(carried(loop), loop.results, strict=True):
        if not result.rank:
            kind = kind_of_total(dependence, parameter)
            assert kind is not None
            kinds[result] = kind
    return kinds
