"""Integrals of samples and of functions."""

from typing import Any

import numpy as np
from scipy import integrate

from s2sgrad.library.functions import with_arguments
from s2sgrad.library.intrinsics import as_integral, refuse, solved_in_python
from s2sgrad.library.numpy.calculus import trapezoid
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements

implements(integrate.trapezoid)(trapezoid)


@implements(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    samples = np.moveaxis(np.asarray(y), axis, -1)
    if samples.shape[-1] == 0 or (initial is not None and initial != 0):
        raise ValueError("there must be a sample, and `initial` must be None or 0")
    steps = dx if x is None else np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    if x is not None and steps.shape[-1] != samples.shape[-1] - 1:
        raise ValueError("there must be one coordinate for each sample")
    areas = np.cumsum(steps * (samples[..., 1:] + samples[..., :-1]) / 2.0, axis=-1)
    if initial is not None:
        areas = np.concatenate([np.zeros((*areas.shape[:-1], 1), areas.dtype), areas], axis=-1)
    return np.moveaxis(areas, -1, axis)


@implements(integrate.simpson)
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    """Over a step h, a parabola of leading coefficient c has the trapezoid less c h^3 / 6."""
    samples = np.moveaxis(floating(y), axis, -1)
    count = samples.shape[-1]
    if count == 0 and x is None:
        raise IndexError("there must be a sample")
    if x is not None and np.ndim(x) not in (1, samples.ndim):
        raise ValueError("the coordinates must be a vector, or have the rank of the samples")
    if x is None:
        steps = np.full(count - 1, dx, float)
    else:
        points = floating(x) if np.ndim(x) == 1 else np.moveaxis(floating(x), axis, -1)
        if points.shape[-1] != count or count == 0:
            raise ValueError("there must be samples, and one coordinate for each")
        steps = np.diff(points)
    if samples.dtype not in (np.float64, np.complex128) or np.any(steps == 0):
        refuse(
            "Simpson's rule is supported for samples in double precision at distinct points",
            "Convert the samples, or use trapezoid.",
        )
    area = np.sum(steps * (samples[..., 1:] + samples[..., :-1]), axis=-1) / 2
    if count < 3:
        return area
    curvatures = np.diff(np.diff(samples) / steps) / (steps[..., 1:] + steps[..., :-1])
    # Steps share a parabola in pairs. One that is left over takes the last.
    own = np.minimum(np.arange(count - 1) // 2 * 2, count - 3)
    return area - np.sum(curvatures[..., own] * steps**3, axis=-1) / 6


@implements(integrate.quad)
def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
    limit: Any = 50,
    points: Any = None,
) -> Any:
    integrand = with_arguments(func, args)
    options = {"epsabs": epsabs, "epsrel": epsrel, "limit": limit, "points": points}
    value, error = solved_in_python(integrate.quad, integrand, 0.0, (a, b), options, (0.0, 0.0))
    cuts = np.zeros(0) if points is None else np.asarray(points)
    return as_integral(value, integrand, a, b, cuts), error
