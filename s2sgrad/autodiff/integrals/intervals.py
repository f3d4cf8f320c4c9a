"""Adaptive Gauss quadrature of several functions at once, over half of a range."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

_POINTS, _MOST_INTERVALS = 12, 4000


@functools.cache
def gauss(points: int) -> tuple[Any, Any]:
    """On the interval from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, weights / 2


def halves_of(low: float, high: float) -> list[tuple[float, float]]:
    """Each as a place and a signed length. An end is then at s = 0, where floats are densest."""
    if math.isfinite(high - low):
        return [(low, (high - low) / 2), (high, (low - high) / 2)]
    end, side = (low, 1.0) if math.isfinite(low) else (high, -1.0)
    return [(end, side), (end, side * math.inf)]


def mapped(end: float, length: float, s: Any) -> tuple[Any, Any]:
    """The place `end + length * s` or, for an infinite length, `end ± 1 / s`; and its slope."""
    if math.isfinite(length):
        return end + length * s, abs(length)
    return end + math.copysign(1, length) / s, 1 / s / s


class Half:
    """Intervals of s from 0 to 1, which is `mapped` to places."""

    def __init__(self, end: float, length: float, series: Callable[..., Any]) -> None:
        self.end, self.length, self.series = end, length, series
        self.starts, self.widths = np.arange(4) / 4, np.full(4, 0.25)
        self.sums, self.magnitudes, self.errors = self.estimates(self.starts, self.widths)

    def rule(self, starts: Any, widths: Any) -> tuple[Any, Any]:
        nodes, weights = gauss(_POINTS)
        places, lengths = mapped(self.end, self.length, starts[:, None] + widths[:, None] * nodes)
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
        first, last = (
            mapped(self.end, self.length, self.starts + part * self.widths)[0]
            for part in (0.25, 0.75)
        )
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
