"""The derivatives of an integral by Leibniz's rule: those of a quadrature, and of its two ends."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.autodiff.fragments import Compiler, fragment
from s2sgrad.autodiff.taylor import tables
from s2sgrad.autodiff.taylor.propagation import stacked, taylor
from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, INT, Function, Value, const
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives.arithmetic import stop_gradient
from s2sgrad.primitives.creation import empty, pack
from s2sgrad.primitives.functions import isfinite
from s2sgrad.primitives.indexing import load
from s2sgrad.primitives.rules import is_moving, surrogate

_POINTS, _MOST_INTERVALS, _MOST_HALVINGS = 12, 4000, 300
# Relative to the integral of the magnitude: the aim for one interval, and the limit for all.
_TOLERANCE, _WORST_ERROR = 1e-12, 1e-6


def _gauss(points: int) -> tuple[Any, Any]:
    """On the interval from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, weights / 2


def quadrature(
    b: Builder, integrand: Function, parameters: Sequence[Value], nodes: Value, weights: Value
) -> Value:
    def add_node(k: Value, total: Value) -> list[Value]:
        return [
            total + load(weights, [k]) * inline(b, integrand, [load(nodes, [k]), *parameters])[0]
        ]

    return b.loop(nodes.shape[0], [const(0, FLOAT)], add_node, "k")[0]


def beyond(
    b: Builder, integrand: Function, parameters: Sequence[Value], limit: Value, order: int
) -> Value:
    """Zero: the integral from where the limit is to where it moves, exact to that order."""

    def sliver() -> list[Value]:
        points, width = (order + 1) // 2, b.emit(surrogate, const(0, FLOAT), limit)
        nodes, weights = (
            b.emit(pack, *(const(x, FLOAT) for x in each), sizes=(points,))
            for each in _gauss(points)
        )
        nodes = stop_gradient(limit) + width * nodes
        return [width * quadrature(b, integrand, parameters, nodes, weights)]

    if limit.builder is None:
        return const(0, FLOAT)
    return b.branch(is_moving(limit) & isfinite(limit), sliver, lambda: [const(0, FLOAT)])[0]


class Refiner:
    """Chooses nodes at which the integrand's derivatives, and not only its values, are resolved.

    It halves intervals until each Taylor coefficient along an arbitrary direction has converged.
    """

    def __init__(
        self, integrand: Function, order: int, compile_: Compiler, location: Location | None
    ) -> None:
        self._integrand, self._order, self._compile = integrand, order, compile_
        self._location, self._kernel = location, functools.cache(self._made)

    def _made(self, moving: tuple[int, ...]) -> Callable[[list[Any]], list[Any]]:
        given = self._integrand.parameters[1:]

        def body(b: Builder, nodes: Value, *values: Value) -> list[Value]:
            lines = {k + 1: x for k, x in zip(moving, values[len(given) :], strict=True)}

            def fill(k: Value, table: Value) -> list[Value]:
                arguments = [load(nodes, [k]), *values[: len(given)]]
                (series,) = taylor(b, self._integrand, self._order, arguments, lines)
                return [tables.with_row(b, table, k, stacked(b, series))]

            blank = b.emit(empty, nodes.shape[0], self._order + 1, dtype=FLOAT)
            return b.loop(nodes.shape[0], [blank], fill, "k")

        likes = [Value(FLOAT, [Value(INT)]), *given, *(given[k] for k in moving)]
        return self._compile(fragment(f"{self._integrand.name}_series", likes, body))

    def rule(
        self, edges: Sequence[float], parameters: list[Any], moving: tuple[int, ...], value: float
    ) -> tuple[Any, Any]:
        """Nodes and weights between rising `edges`. `value` is what the integral is known to be."""
        random = np.random.default_rng(0)
        lines = [
            (random.uniform(0.5, 1, np.shape(x)) * np.where(x == 0, 1, x)).astype(x.dtype)
            for x in (parameters[k] for k in moving)
        ]

        def series(nodes: Any, shift: float = 0) -> Any:
            moved = {k: parameters[k] + shift * x for k, x in zip(moving, lines, strict=True)}
            given = [moved.get(k, x) for k, x in enumerate(parameters)]
            return self._kernel(moving)([nodes.ravel(), *given, *lines])[0].reshape(
                *nodes.shape, -1
            )

        pieces = [_Piece(*x, series) for pair in itertools.pairwise(edges) for x in _halves(*pair)]
        for _ in range(_MOST_HALVINGS):
            scale = np.sum([each.magnitudes.sum(0) for each in pieces], axis=0)
            scale = np.maximum(scale, _WORST_ERROR * scale[0])
            if not sum([each.refine(_TOLERANCE * scale) for each in pieces]):
                break
        error = np.sum([each.errors.sum(0) for each in pieces], axis=0)
        total = sum(each.sums[:, 0].sum() for each in pieces)
        if not ((error <= _WORST_ERROR * scale).all() and abs(total - value) <= 1e-3 * scale[0]):
            raise UnsupportedError(
                "the derivative of this integrand cannot be integrated accurately",
                "Substitute to remove a singularity, or name a narrow peak in `points`.",
                self._location,
            )
        if any(each.has_moving_jump() for each in pieces):
            raise UnsupportedError(
                "this integrand, or a derivative of it, jumps at a place that is differentiated",
                "Split the integral there, so that the place is a limit.",
                self._location,
            )
        nodes, weights = zip(*(each.rule(each.starts, each.widths) for each in pieces), strict=True)
        return np.concatenate(nodes).ravel(), np.concatenate(weights).ravel()


def _halves(low: float, high: float) -> list[tuple[float, float]]:
    """Each as a place and a signed length. An end is then at s = 0, where floats are densest."""
    if math.isfinite(high - low):
        return [(low, (high - low) / 2), (high, (low - high) / 2)]
    end, side = (low, 1.0) if math.isfinite(low) else (high, -1.0)
    return [(end, side), (end, side * math.inf)]


class _Piece:
    """Intervals of s from 0 to 1, at `end + length * s`. An infinite length gives `end ± 1 / s`."""

    def __init__(self, end: float, length: float, series: Callable[..., Any]) -> None:
        self.end, self.length, self.series = end, length, series
        self.starts, self.widths = np.arange(4) / 4, np.full(4, 0.25)
        self.sums, self.magnitudes, self.errors = self.estimates(self.starts, self.widths)

    def mapped(self, s: Any) -> tuple[Any, Any]:
        """The place, and the length that a unit of s has there."""
        if math.isfinite(self.length):
            return self.end + self.length * s, abs(self.length)
        return self.end + math.copysign(1, self.length) / s, 1 / s / s

    def rule(self, starts: Any, widths: Any) -> tuple[Any, Any]:
        nodes, weights = _gauss(_POINTS)
        places, lengths = self.mapped(starts[:, None] + widths[:, None] * nodes)
        return places, lengths * widths[:, None] * weights

    @np.errstate(all="ignore")
    def estimates(self, starts: Any, widths: Any) -> tuple[Any, Any, Any]:
        nodes, weights = self.rule(
            np.concatenate([starts, starts, starts + widths / 2]),
            np.concatenate([widths, widths / 2, widths / 2]),
        )
        whole, left, right = np.split(self.series(nodes) * weights[..., None], 3)
        return whole.sum(1), abs(whole).sum(1), abs((whole - left - right).sum(1))

    def refine(self, tolerance: Any) -> bool:
        """Halve the intervals that are off by more than that, and say whether there were any."""
        first, last = (self.mapped(self.starts + part * self.widths)[0] for part in (0.25, 0.75))
        has_room = (abs(last - first) > 1e-13 * abs(first)) & (self.widths > 1e-13 * self.starts)
        is_rough = (self.errors > tolerance).any(1) & has_room
        if not is_rough.any() or len(self.starts) > _MOST_INTERVALS:
            return False
        halves = np.tile(self.widths[is_rough] / 2, 2)
        starts = np.tile(self.starts[is_rough], 2) + halves * np.repeat([0, 1], is_rough.sum())
        old = self.starts, self.widths, self.sums, self.magnitudes, self.errors
        new = starts, halves, *self.estimates(starts, halves)
        self.starts, self.widths, self.sums, self.magnitudes, self.errors = (
            np.concatenate([kept[~is_rough], added]) for kept, added in zip(old, new, strict=True)
        )
        return True

    def has_moving_jump(self) -> bool:
        """Each jump lies where two intervals meet. One that moves is gone after a small shift."""
        margin = 1e-8
        centres = np.append(self.starts[self.starts > 2 * margin], 1.0)
        sides = self.mapped(centres[:, None] + [-margin, margin])[0]
        here, shifted = self.series(sides), self.series(sides, 1e-4)
        jump, later = (abs(x[:, 1, :-1] - x[:, 0, :-1]) for x in (here, shifted))
        typical = self.magnitudes.sum(0)[:-1] / self.mapped(0.5)[1]
        return bool(((jump > 1e-4 * typical) & (later < jump / 2)).any())
