"""Polynomials as arrays of coefficients."""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from s2sgrad.library.intrinsics import constant, refuse
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements
from s2sgrad.primitives.rules import is_moving

# At the top level of NumPy, the highest power comes first.


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    value = np.zeros(x.shape, np.result_type(p, x)) + np.zeros(p.shape[1:], p.dtype)
    for coefficient in p:
        value = value * x + coefficient
    return value


def _times(m: int) -> tuple[None, ...]:
    """A tuple of length `m`, so that a loop over it is unrolled."""
    if m < 0:
        raise ValueError("the order must not be negative")
    return (None,) * int(constant(m))


@implements(np.polyder)
def polyder(p: Any, m: int = 1) -> Any:
    p = np.asarray(p)
    for _ in _times(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    p, constants = np.asarray(p), np.ravel(0.0 if k is None else k)
    if len(constants) != 1 and len(constants) < m:
        raise ValueError("there must be one constant of integration, or one for each integral")
    for step, _ in enumerate(_times(m)):
        lowest = constants[min(step, len(constants) - 1)]
        p = np.concatenate((p / np.arange(len(p), 0, -1), [lowest]))
    return p


def _of_one_length(a1: Any, a2: Any) -> list[Any]:
    a1, a2 = np.atleast_1d(a1), np.atleast_1d(a2)
    length = max(len(a1), len(a2))
    return [np.concatenate((np.zeros(length - len(p), p.dtype), p)) for p in (a1, a2)]


@implements(np.polyadd)
def polyadd(a1: Any, a2: Any) -> Any:
    first, second = _of_one_length(a1, a2)
    return first + second


@implements(np.polysub)
def polysub(a1: Any, a2: Any) -> Any:
    first, second = _of_one_length(a1, a2)
    return first - second


def _without_leading_zeros(p: Any) -> Any:
    p = np.atleast_1d(p)
    if len(p) > 1 and p[0] == 0 and (is_moving(p[0].real) or is_moving(p[0].imag)):
        refuse(
            "np.polymul drops a leading coefficient of zero, and its derivative with it",
            "Use np.convolve, which keeps it.",
        )
    return p[np.argmax(p != 0) :] if np.any(p) else np.zeros(1, p.dtype)


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    return np.convolve(_without_leading_zeros(a1), _without_leading_zeros(a2))


# In `np.polynomial`, the lowest comes first.


def _points_and_coefficients(x: Any, c: Any, tensor: bool) -> tuple[Any, Any]:
    """With `tensor`, every series along the further axes of `c` meets every point."""
    x, c = np.asarray(x) if isinstance(x, (tuple, list)) else x, floating(np.atleast_1d(c))
    return x, c[(..., *(None,) * np.ndim(x))] if tensor and c.ndim > 1 else c


@implements(polynomial.polyval)
def power_series(x: Any, c: Any, tensor: bool = True) -> Any:
    x, c = _points_and_coefficients(x, c, tensor)
    value = c[-1] + 0 * x
    for k in range(len(c) - 2, -1, -1):
        value = c[k] + value * x
    return value


@implements(polynomial.polyval2d)
def power_series_in_two(x: Any, y: Any, c: Any) -> Any:
    if np.shape(x) != np.shape(y):
        raise ValueError("x and y must have the same shape")
    return power_series(np.asarray(y), power_series(np.asarray(x), c), tensor=False)


@implements(polynomial.polyder)
def power_series_derivative(c: Any, m: int = 1, scl: Any = 1, axis: int = 0) -> Any:
    c = np.moveaxis(floating(np.array(c, ndmin=1)), axis, -1)
    derived = c
    for _ in _times(m):
        derived = derived[..., 1:] * scl * np.arange(1, derived.shape[-1], dtype=c.dtype)
    return np.moveaxis(np.array(derived if m < c.shape[-1] else 0 * c[..., :1], c.dtype), -1, axis)


def _register_series(function: Any, a: Any, b: Any) -> None:
    """Sum series of polynomials with p[0] = 1 and p[k + 1] = a(k, x) p[k] - b(k) p[k - 1]."""

    @implements(function)
    def clenshaw_sum(x: Any, c: Any, tensor: bool = True) -> Any:
        x, c = _points_and_coefficients(x, c, tensor)
        value = c[-1] + 0 * x
        x, previous = np.asarray(x, value.dtype), np.zeros_like(value)[()]
        for k in range(len(c) - 2, -1, -1):
            value, previous = c[k] + a(k, x) * value - b(k + 1) * previous, value
        return value


_register_series(chebyshev.chebval, lambda k, x: (2 if k else 1) * x, lambda k: 1)
_register_series(legendre.legval, lambda k, x: (2 * k + 1) / (k + 1) * x, lambda k: k / (k + 1))
_register_series(hermite.hermval, lambda k, x: 2 * x, lambda k: 2 * k)
_register_series(hermite_e.hermeval, lambda k, x: x, lambda k: k)
_register_series(laguerre.lagval, lambda k, x: (2 * k + 1 - x) / (k + 1), lambda k: k / (k + 1))
