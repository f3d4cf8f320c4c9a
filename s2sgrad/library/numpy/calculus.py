"""Differences, integrals and interpolation on grids."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import constant, stretched
from s2sgrad.library.numpy.dimensions import along, axes_of, axis_of, with_sizes
from s2sgrad.library.numpy.outputs import cast
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements


def _neighbours(a: Any, axis: int) -> tuple[Any, Any]:
    """`a` without its last element along `axis`, and without its first."""
    axis = axis_of(axis, a.ndim)
    return a[along(axis, slice(None, -1))], a[along(axis, slice(1, None))]


def _extension(values: Any, a: Any, axis: int) -> tuple[Any, ...]:
    if values is None:
        return ()
    shape = with_sizes(a.shape, axis, 1)
    return (values if np.ndim(values) else stretched(np.asarray(values), shape),)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if constant(n) == 0:
        return a
    if n < 0 or np.ndim(a) == 0:
        raise ValueError("diff takes an array with an axis, and an order that is not negative")
    a, axis = np.asarray(a), axis_of(axis, np.ndim(a))
    if prepend is not None or append is not None:
        a = np.concatenate((*_extension(prepend, a, axis), a, *_extension(append, a, axis)), axis)
    for each in (axis,) * constant(n):
        earlier, later = _neighbours(a, each)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    values = np.ravel(ary)

    def edge(given: Any) -> tuple[Any, ...]:
        return () if given is None else (cast(np.ravel(given), values.dtype, "same_kind"),)

    return np.concatenate((*edge(to_begin), values[1:] - values[:-1], *edge(to_end)))


def _slopes_along_last(f: Any, spacing: Any, edge_order: int) -> Any:
    """The slope of the parabola through three points. For order 1, the ends take a chord's."""
    length = f.shape[-1]
    if length <= edge_order:
        raise ValueError("a gradient needs more points along each axis than `edge_order`")
    if np.ndim(spacing) and np.shape(spacing) != (length,):
        raise ValueError("a spacing must be a number, or one coordinate for each point")
    steps = diff(floating(spacing)) if np.ndim(spacing) else np.full(length - 1, spacing * 1.0)
    chords, spans = diff(f) / steps, steps[1:] + steps[:-1]
    bends = diff(chords) / spans
    slopes = np.empty(f.shape, f.dtype)
    inside = (f[..., 2:] - f[..., :-2]) / spans
    if np.ndim(spacing):
        # On an even grid the middle point has no weight, even if it is not finite.
        is_ignored = np.all(steps == steps[0]) & ~np.isfinite(bends)
        inside = inside - np.where(is_ignored, 0, diff(steps) * bends)
    slopes[..., 1:-1] = inside
    if edge_order == 1:
        slopes[..., 0], slopes[..., -1] = chords[..., 0], chords[..., -1]
    else:
        slopes[..., 0] = chords[..., 0] - steps[0] * bends[..., 0]
        slopes[..., -1] = chords[..., -1] + steps[-1] * bends[..., -1]
    return slopes


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = floating(f)
    axes, spacings = axes_of(axis, f.ndim), varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("gradient takes one spacing for all axes, or one for each")
    if edge_order > 2:
        raise ValueError("`edge_order` must be 1 or 2")
    slopes = [
        np.moveaxis(_slopes_along_last(np.moveaxis(f, each, -1), spacing, edge_order), -1, each)
        for each, spacing in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.asarray(y)
    if x is None:
        steps = dx
    elif np.ndim(x) == 1:
        steps = diff(x)[(slice(None), *(None,) * (y.ndim - 1 - axis_of(axis, y.ndim)))]
    else:
        steps = diff(x, axis=axis)
    earlier, later = _neighbours(y, axis)
    return np.sum(steps * (later + earlier) / 2.0, axis)


def _one_period(xp: Any, fp: Any, period: Any) -> tuple[Any, Any]:
    """The knots folded into one period, with one more on each side of it."""
    order = np.argsort(xp % period)
    knots, values = (xp % period)[order], fp[order]
    return (
        np.concatenate((knots[-1:] - period, knots, knots[:1] + period)),
        np.concatenate((values[-1:], values, values[:1])),
    )


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """At a knot the slope is that of the segment to its right, except at the last."""
    x, xp, fp = cast(x, float, "safe"), cast(xp, float, "safe"), np.asarray(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) == 0:
        raise ValueError("the knots and their values must be vectors of one length, not empty")
    fp = np.asarray(fp, np.result_type(fp, np.float64))
    if period is not None:
        if period == 0:
            raise ValueError("the period must not be zero")
        x, left, right = x % abs(period), None, None
        xp, fp = _one_period(xp, fp, abs(period))
    knot = np.maximum(np.searchsorted(xp, x, "right") - 1, 0)
    end = np.minimum(knot + 1, len(xp) - 1)
    start = np.maximum(end - 1, 0)
    slope = (fp[end] - fp[start]) / (xp[end] - xp[start])
    line = slope * (x - xp[knot]) + fp[knot]
    # Beside an infinity that formula gives NaN, where the value may still be clear.
    is_level = (x == xp[knot]) | ((fp[start] == fp[end]) & ~np.isnan(x)) | (len(xp) == 1)
    from_end = np.where(is_level, fp[knot], slope * (x - xp[end]) + fp[end])
    inside = np.where(np.isnan(line), from_end, line)
    outside = np.where(
        x < xp[0], fp[0] if left is None else left, fp[-1] if right is None else right
    )
    return np.where((x < xp[0]) | (x > xp[-1]), outside, inside)[()]
