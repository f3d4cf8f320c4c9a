"""Chooses nodes at which an integrand's derivatives, and not only its values, are resolved."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.autodiff.fragments import Compiler, fragment
from s2sgrad.autodiff.integrals import jumps, switches
from s2sgrad.autodiff.integrals.intervals import Half, halves_of, mapped
from s2sgrad.autodiff.taylor import tables
from s2sgrad.autodiff.taylor.propagation import stacked, taylor
from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, INT, Function, Value
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives.creation import empty, pack
from s2sgrad.primitives.indexing import load

_MOST_HALVINGS = 300
# Relative to the integral of the magnitude: the aim for one interval, and the limit for all.
_TOLERANCE, _WORST_ERROR = 1e-12, 1e-6
# Relative differences that count as rounding: between places, and across a switch.
_SAME_PLACE, _SAME_VALUE = 1e-13, 1e-10
# Where each half of a range is searched for switches: evenly, and ever nearer to its end.
_SAMPLES = np.concatenate([np.linspace(0, 1, 129)[1:], np.logspace(-30, -2.5, 23)])

Kernel = Callable[[list[Any]], list[Any]]


class Refiner:
    """Halves intervals until each Taylor coefficient along arbitrary directions has converged."""

    def __init__(
        self, integrand: Function, order: int, compile_: Compiler, location: Location | None
    ) -> None:
        self._integrand, self._order, self._compile = integrand, order, compile_
        self._location, self._kernels = location, functools.cache(self._made)

    def _made(self, moving: tuple[int, ...]) -> tuple[Kernel, Kernel | None]:
        """For the series at many nodes, and for the hashes of its switches, if it has any."""
        given = self._integrand.parameters

        def at_node(b: Builder, *values: Value) -> list[Value]:
            lines = {k + 1: x for k, x in zip(moving, values[len(given) :], strict=True)}
            (found,) = taylor(b, self._integrand, self._order, values[: len(given)], lines)
            return [stacked(b, found)]

        name = f"{self._integrand.name}_series"
        series = fragment(name, [*given, *(given[k + 1] for k in moving)], at_node)

        def tabulated(width: int, row: Callable[[Builder, list[Value]], Value]) -> Kernel:
            def body(b: Builder, nodes: Value, *values: Value) -> list[Value]:
                def fill(k: Value, table: Value) -> list[Value]:
                    return [tables.with_row(b, table, k, row(b, [load(nodes, [k]), *values]))]

                blank = b.emit(empty, nodes.shape[0], width, dtype=FLOAT)
                return b.loop(nodes.shape[0], [blank], fill, "k")

            likes = [Value(FLOAT, [Value(INT)]), *series.parameters[1:]]
            return self._compile(fragment(name, likes, body))

        def hashes(b: Builder, values: list[Value]) -> Value:
            found = switches.hashes(b, series, values, [k + 1 for k in moving])
            return b.emit(pack, *found, sizes=(2,))

        return (
            tabulated(self._order + 1, lambda b, values: inline(b, series, values)[0]),
            tabulated(2, hashes) if any(map(switches.is_switch, series.body.walk())) else None,
        )

    def rule(
        self,
        edges: Sequence[float],
        moving_ends: Sequence[float],
        parameters: list[Any],
        moving: tuple[int, ...],
        value: float,
    ) -> tuple[Any, Any, tuple[float, float]]:
        """Nodes and weights between rising `edges`, and where to take the integrand at each end.

        `value` is what the integral is known to be.
        """
        series_kernel, hash_kernel = self._kernels(moving)
        directions = _directions([parameters[k] for k in moving])

        def series(nodes: Any) -> Any:
            found = [series_kernel([nodes.ravel(), *parameters, *x])[0] for x in directions]
            # The highest coefficients come last.
            return np.stack(found, axis=-1).reshape(*nodes.shape, len(found) * (self._order + 1))

        def hashes(nodes: Any) -> Any:
            assert hash_kernel is not None
            return hash_kernel([np.ascontiguousarray(nodes), *parameters, *directions[0]])[0]

        low, high = edges[0], edges[-1]
        sides = np.zeros((0, 2)) if hash_kernel is None else _switches(hashes, edges, moving_ends)
        at_low, at_high = _are_close(sides[:, 0], low), _are_close(sides[:, 1], high)
        ends = sides[at_low, 1].max(initial=low), sides[at_high, 0].min(initial=high)
        marked, sides = sides, sides[~(at_low | at_high)]
        cuts = [x for x in sides[:, 0] if not _are_close(np.array(edges), x).any()]
        parts, magnitudes = _refined(sorted([*edges, *cuts]), series)
        length = high - low if math.isfinite(high - low) else 1
        typical = magnitudes / length
        if len(sides):
            moves = np.not_equal(*(hashes(each)[:, 1] for each in sides.T))
            self._refuse_jumps(series(sides[moves]), typical, len(directions))
        stretches = _outside(jumps.unseen(parts, low, high), marked)
        unmarked = jumps.located(series, stretches, typical, _SAME_VALUE, length)
        if len(unmarked):
            self._refuse_if_moving(unmarked, parameters, moving, directions)
            places = np.unique([*edges, *cuts, *unmarked.mean(1)]).tolist()
            parts, magnitudes = _refined(places, series)

        def inside(end: float, other: float) -> float:
            if end not in moving_ends or math.isinf(end):
                return end
            lower = slice(-len(directions))
            return jumps.from_inside(
                lambda x: series(x)[..., lower], end, other, typical[lower], _SAME_VALUE
            )

        ends = inside(ends[0], high), inside(ends[1], low)
        self._require_accuracy(parts, magnitudes, value)
        nodes, weights = zip(*(each.rule(each.starts, each.widths) for each in parts), strict=True)
        return np.concatenate(nodes).ravel(), np.concatenate(weights).ravel(), ends

    def _require_accuracy(self, parts: list[Half], scale: Any, value: float) -> None:
        error = np.sum([each.errors.sum(0) for each in parts], axis=0)
        total = sum(each.sums[:, 0].sum() for each in parts)
        if not ((error <= _WORST_ERROR * scale).all() and abs(total - value) <= 1e-3 * scale[0]):
            raise UnsupportedError(
                "the derivative of this integrand cannot be integrated accurately",
                "Substitute to remove a singularity, or name a narrow peak in `points`.",
                self._location,
            )

    @np.errstate(invalid="ignore")
    def _refuse_jumps(self, on_sides: Any, typical: Any, highest: int) -> None:
        """A moving jump in one coefficient would put a delta function in the next."""
        sizes = np.maximum(abs(on_sides).max(1), typical)
        differs = abs(on_sides[:, 1] - on_sides[:, 0]) > _SAME_VALUE * sizes
        if differs[:, :-highest].any():
            raise self._moving_jump()

    def _refuse_if_moving(
        self, sides: Any, parameters: list[Any], moving: tuple[int, ...], directions: list[Any]
    ) -> None:
        kernel, _ = self._kernels(moving)

        def series_after(line: list[Any], step: float) -> Any:
            moved = list(parameters)
            for k, change in zip(moving, line, strict=True):
                moved[k] = parameters[k] + float(step) * change
            return kernel([sides.ravel(), *moved, *line])[0].reshape(*sides.shape, -1)

        epsilon = max(float(np.finfo(parameters[k].dtype).eps) for k in moving)
        if any(jumps.moves(functools.partial(series_after, x), epsilon) for x in directions):
            raise self._moving_jump()

    def _moving_jump(self) -> UnsupportedError:
        return UnsupportedError(
            "this integrand, or a derivative of it, jumps at a place that is differentiated",
            "Split the integral there, so that the place is a limit.",
            self._location,
        )


def _outside(stretches: Any, sides: Any) -> Any:
    """Those that hold none of the switches with these `sides`, which are in order."""
    before = np.searchsorted(sides[:, 1], stretches[:, 0])
    return stretches[before == np.searchsorted(sides[:, 0], stretches[:, 1], "right")]


def _refined(edges: Sequence[float], series: Callable[[Any], Any]) -> tuple[list[Half], Any]:
    """With the integral of the magnitude of each coefficient."""
    parts = [Half(*x, series) for pair in itertools.pairwise(edges) for x in halves_of(*pair)]
    for _ in range(_MOST_HALVINGS):
        scale = np.sum([each.magnitudes.sum(0) for each in parts], axis=0)
        scale = np.maximum(scale, _WORST_ERROR * scale[0])
        if not sum([each.refine(_TOLERANCE * scale) for each in parts]):
            break
    return parts, scale


def _directions(parameters: list[Any]) -> list[list[Any]]:
    """One is in proportion to the parameters and one not, so that none is hidden by its size."""
    random = np.random.default_rng(0)
    even = [np.asarray(random.uniform(0.5, 1, np.shape(x)), x.dtype)[()] for x in parameters]
    return [even, [line * x for line, x in zip(even, parameters, strict=True)]]


def _are_close(places: Any, other: Any) -> Any:
    return abs(places - other) <= _SAME_PLACE * np.minimum(abs(places), abs(other)) + 1e-40


def _switches(
    hashes: Callable[[Any], Any], edges: Sequence[float], moving_ends: Sequence[float]
) -> Any:
    """The two sides of each place. A tie is a formula of its own, so changes come in clusters."""
    halves = [x for pair in itertools.pairwise(edges) for x in halves_of(*pair)]
    samples = np.concatenate([mapped(*each, _SAMPLES)[0] for each in halves])
    # An integrand need not be defined at a fixed end.
    samples = samples[~(_are_close(samples, edges[0]) | _are_close(samples, edges[-1]))]
    sides = switches.changes(hashes, np.unique([*samples, *filter(math.isfinite, moving_ends)]))
    is_first = np.append(True, ~_are_close(sides[1:, 0], sides[:-1, 1]))[: len(sides)]
    return np.column_stack([sides[is_first, 0], sides[np.roll(is_first, -1), 1]])
