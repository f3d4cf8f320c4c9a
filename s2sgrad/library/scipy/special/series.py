"""Functions that are computed here by a series, a continued fraction or an iteration.

Each has a fixed number of steps, so that the derivatives converge along with the value.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from s2sgrad.library.intrinsics import complex_from
from s2sgrad.library.promotion import as_float64, converted, result_dtype
from s2sgrad.library.registry import implements
from s2sgrad.library.scipy.special.ufuncs import in_float64, require_that


def _exponential_integral(n: Any, z: Any, steps: int) -> Any:
    """By the even part of DLMF 8.19.17, from its far end."""
    tail = z + (n + 2 * steps)
    for k in range(steps, 0, -1):
        tail = z + (n + 2 * k - 2) - k * (n + k - 1) / tail
    return np.exp(-z) / tail


@in_float64(special.expn)
def expn(n: Any, x: Any) -> Any:
    problem = "expn is supported only for a whole n from 1 to 50, and x other than 0"
    require_that((np.floor(n) == n) & (n >= 1) & (n <= 50) & (x != 0), problem)
    n, is_far = np.floor(n), x > 2
    # Up to 2, the recurrence in the order is stable.
    near = np.where(is_far, 1.0, x) + 0 * n
    value, decay = special.exp1(near), np.exp(-near)
    for k in range(1, int(np.max(n, initial=1))):
        value = np.where(k < n, (decay - near * value) / k, value)[()]
    return np.where(is_far, _exponential_integral(n, np.where(is_far, x, 2.0), 80), value)


_SINE_SERIES, _COSINE_SERIES = (
    np.array([(-1) ** (k // 2) / (k * math.factorial(k)) for k in range(last, 0, -2)])
    for last in (35, 36)
)


@in_float64(special.sici)
def sici(x: Any) -> Any:
    require_that(~np.isinf(x), "sici is supported only for finite arguments")
    is_far = np.abs(x) > 4
    near, size = np.where(is_far, 1.0, x), np.where(is_far, np.abs(x), 4.0)
    far = _exponential_integral(1, complex_from(0 * size, size), 64)
    sine = near * np.polyval(_SINE_SERIES, near * near)
    cosine = near * near * np.polyval(_COSINE_SERIES, near * near)
    return (
        np.where(is_far, np.sign(x) * (np.pi / 2 + far.imag), sine),
        np.where(is_far, -far.real, np.euler_gamma + np.log(np.abs(near)) + cosine),
    )


# B(2k) / (2k)!, which is zeta(2k) apart from a factor.
_EULER_MACLAURIN = np.array([-2 * special.zeta(2 * k) / (-4 * np.pi**2) ** k for k in range(1, 12)])


@implements(special.zeta)
def zeta(x: Any, q: Any = None) -> Any:
    """Twelve terms of the sum, and the Euler-Maclaurin formula for the rest."""
    dtype = result_dtype(special.zeta, x) if q is None else result_dtype(special.zeta, x, q)
    x, q = as_float64(x), as_float64(1.0 if q is None else q)
    problem = "zeta is supported only for x above 1 and up to 20, and q above 0"
    require_that(~((x <= 1) | (x > 20) | (q <= 0)), problem)
    end = q + 12
    total, term = end**-x * (end / (x - 1) + 0.5), x * end ** (-x - 1)
    for k in range(len(_EULER_MACLAURIN)):
        total = total + _EULER_MACLAURIN[k] * term
        term = term * (x + 2 * k + 1) * (x + 2 * k + 2) / (end * end)
    for k in range(11, -1, -1):
        total = total + (q + k) ** -x
    return converted(total, dtype)


@in_float64(special.ellipkm1)
def ellipkm1(p: Any) -> Any:
    """By the arithmetic-geometric mean, which settles within 16 steps from any pair of floats."""
    b = np.sqrt(p)
    a = 1 + np.zeros_like(b)
    for _ in range(16):
        a, b = (a + b) / 2, np.sqrt(a * b)
    return np.where(p == 0, np.inf, np.pi / (2 * a))


@in_float64(special.poch)
def poch(z: Any, m: Any) -> Any:
    top = z + m
    is_pole = (top <= 0) & (np.floor(top) == top)
    problem = "poch is supported only up to 170 in size, and where gamma(z + m) is finite"
    require_that(~(is_pole | (np.abs(z) > 170) | (np.abs(top) > 170)), problem)
    return special.gamma(top) * special.rgamma(z)
