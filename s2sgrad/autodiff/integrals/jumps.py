"""Finds, from its values, where a function jumps with no comparison to mark the place.

`arctan(1 / t)` and `t / sqrt(t * t)` do. Adaptive quadrature closes in on a jump unless it lies in
a gap that no rule has a node in, so the gaps and the narrow intervals are searched.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.autodiff.integrals.intervals import Half

# An odd number, so that no sample is at the middle of a gap, where round numbers lie.
_CELLS = 7
_MOST_ZOOMS, _NARROW, _FINEST = 14, 1e-3, 1e-13
_FEW, _MOST_JUMPS, _LEAST_AREA = 4, 200, 1e-6

# Gives the values of several functions at each place, along a new last axis.
Functions = Callable[[Any], Any]


def unseen(parts: Sequence[Half], low: float, high: float) -> Any:
    """A row with the two ends of each stretch in which the quadrature may have left a jump."""
    spans, is_narrow = [], []
    for part in parts:
        widths = np.tile(part.widths / 2, 2)
        nodes, _ = part.rule(np.concatenate([part.starts, part.starts + part.widths / 2]), widths)
        spans.append(np.sort(nodes[:, [0, -1]]))
        is_narrow.append(widths < _NARROW)
    rows = np.concatenate(spans)
    firsts, lasts = np.sort(rows, axis=0).T
    gaps = [np.column_stack([lasts[:-1], firsts[1:]]), rows[np.concatenate(is_narrow)]]
    # An integrand need not be defined at an end.
    for end, node in (low, firsts[0]), (high, lasts[-1]):
        if np.isfinite(end) and (inside := end + 1e-6 * (node - end)) != end:
            gaps.append(np.sort([[inside, node]]))
    return np.concatenate(gaps)


@np.errstate(all="ignore")
def located(values_at: Functions, stretches: Any, typical: Any, share: float, length: float) -> Any:
    """The two sides of each jump by that `share` of a function's size.

    That size is at least `typical`, its mean over a range of that `length`.
    """
    _, rises, sizes = _sampled(values_at, stretches, typical)
    found = [np.zeros((0, 2))]
    for k, roughness in enumerate(np.nan_to_num(_roughness(rises) / sizes).T):
        roughest = np.argsort(-roughness)[: min(np.sum(roughness > share), _MOST_JUMPS)]

        def one(places: Any, k: int = k) -> Any:
            return values_at(places)[..., k]

        found.append(_zoomed(one, np.sort(stretches[roughest], axis=0), typical[k], share, length))
    return np.concatenate(found)


def _sampled(values_at: Functions, stretches: Any, typical: Any) -> tuple[Any, Any, Any]:
    """Even places in each stretch, the rises between them, and the function's size there."""
    places = np.linspace(stretches[:, 0], stretches[:, 1], _CELLS + 1, axis=1)
    values = values_at(places)
    # Right at a jump there may be 0 / 0.
    is_undefined = np.isnan(values).reshape(*places.shape, -1).any(2) if values.size else False
    if np.any(is_undefined):
        places = np.where(is_undefined, np.nextafter(places, np.inf), places)
        values = values_at(places)
    rises = np.nan_to_num(np.diff(values, axis=1), posinf=0, neginf=0)
    return places, rises, np.fmax(abs(values).max(1), typical)


def _roughness(rises: Any) -> Any:
    """The highest difference, which for a smooth function is no more than rounding."""
    return abs(np.diff(rises, _CELLS - 1, axis=1)[:, 0])


def _zoomed(function: Functions, stretches: Any, typical: Any, share: float, length: float) -> Any:
    """`located` for one function, and stretches that are in order."""
    sides = stretches.copy()
    for _ in range(_MOST_ZOOMS):
        is_wide = np.ptp(sides, axis=1) > _FINEST * abs(sides[:, 0])
        if not is_wide.any():
            break
        places, rises, sizes = _sampled(function, sides[is_wide], typical)
        cells = abs(rises - np.median(rises, axis=1, keepdims=True)).argmax(1)
        sides[is_wide] = np.take_along_axis(places, cells[:, None] + [0, 1], 1)
        is_kept = ~is_wide
        is_kept[is_wide] = _roughness(rises) > share * sizes
        sides, stretches = sides[is_kept], stretches[is_kept]
    if not len(sides):
        return sides
    places, rises, sizes = _sampled(function, sides, typical)
    sides, heights = places[:, [0, -1]], abs(rises.sum(1))
    is_jump = (heights > share * sizes) & _stands_out(sides[:, 0], heights, typical * length)
    # Noise is rough on either side as well.
    for k in (0, 1):
        beside = np.column_stack([stretches[:, k], sides[:, k]])
        is_jump &= _roughness(_sampled(function, beside, typical)[1]) < 0.1 * heights
    return sides[is_jump]


def _stands_out(places: Any, heights: Any, area: float) -> Any:
    """Rounding makes a staircase, of like steps with next to none of the `area` under each."""
    if len(places) <= _FEW:
        return True
    treads, around = np.pad(np.diff(places), 1), np.pad(heights, 1)
    has_area = heights * np.maximum(treads[:-1], treads[1:]) > _LEAST_AREA * area
    return has_area | (heights > 1e3 * np.maximum(around[:-2], around[2:]))


@np.errstate(all="ignore")
def from_inside(
    values_at: Functions, end: float, other: float, typical: Any, share: float
) -> float:
    """`end`, or a place just inside it if a function jumps right there."""
    inward = 4 * np.spacing(abs(end)) + 1e-30 * min(abs(other - end), 1)
    places = end + np.copysign(inward, other - end) * np.arange(3)
    at_end, near, next_ = values_at(places)
    allowed = 100 * abs(next_ - near) + share * np.fmax(abs(near), typical)
    is_jump = np.isfinite(allowed) & ~np.isinf(at_end) & ~(abs(at_end - near) <= allowed)
    return float(places[int(is_jump.any())])


@np.errstate(all="ignore")
def moves(series_after: Callable[[float], Any], epsilon: float) -> bool:
    """Whether a jump passes one of its sides after a small step, and the other after a step back.

    `series_after(step)` gives Taylor coefficients along the line of the step, indexed by jump, side
    and order. Steps of several lengths must agree, which they do not for noise.
    """
    here = series_after(0.0)
    values, slopes = here[..., :-1], here[..., 1:] * np.arange(1, here.shape[-1])
    heights = values[:, ::-1] - values
    rightward = leftward = np.ones(heights[:, 0].shape, bool)
    for step in np.sqrt(epsilon) * np.array([1, -1, 8, -8, 64, -64]):
        found = series_after(step)[..., :-1]
        stays = abs(found - values - step * slopes) < 0.1 * abs(heights)
        crosses = abs(found - (values + step * slopes)[:, ::-1]) < 0.1 * abs(heights)
        passes = stays[:, 0] & crosses[:, 1], crosses[:, 0] & stays[:, 1]
        rightward, leftward = rightward & passes[int(step < 0)], leftward & passes[int(step > 0)]
    return bool((rightward | leftward).any())
