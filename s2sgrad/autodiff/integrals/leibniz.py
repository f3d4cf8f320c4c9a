"""The terms of Leibniz's rule."""

from collections.abc import Sequence

from s2sgrad.autodiff.integrals.intervals import gauss
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, Function, Value, const
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives.creation import pack
from s2sgrad.primitives.functions import isfinite
from s2sgrad.primitives.indexing import load
from s2sgrad.primitives.rules import is_moving, surrogate


def quadrature(
    b: Builder, integrand: Function, parameters: Sequence[Value], nodes: Value, weights: Value
) -> Value:
    def add_node(k: Value, total: Value) -> list[Value]:
        return [
            total + load(weights, [k]) * inline(b, integrand, [load(nodes, [k]), *parameters])[0]
        ]

    return b.loop(nodes.shape[0], [const(0, FLOAT)], add_node, "k")[0]


def beyond(
    b: Builder,
    integrand: Function,
    parameters: Sequence[Value],
    limit: Value,
    inside: Value,
    order: int,
) -> Value:
    """Zero: the integral from where the limit is to where it moves, exact to that order.

    `inside` is a constant: the limit, or the next place inward if the integrand switches there.
    """

    def sliver() -> list[Value]:
        points, width = (order + 1) // 2, b.emit(surrogate, const(0, FLOAT), limit)
        nodes, weights = (
            b.emit(pack, *(const(x, FLOAT) for x in each), sizes=(points,))
            for each in gauss(points)
        )
        nodes = inside + width * nodes
        return [width * quadrature(b, integrand, parameters, nodes, weights)]

    if limit.builder is None:
        return const(0, FLOAT)
    return b.branch(is_moving(limit) & isfinite(limit), sliver, lambda: [const(0, FLOAT)])[0]
