"""Functions of a whole order or degree."""

from typing import Any

import numpy as np
from scipy import special

from s2sgrad.library.intrinsics import complex_from, constant, refuse
from s2sgrad.library.promotion import as_float64, converted, result_dtype
from s2sgrad.library.registry import implements
from s2sgrad.library.scipy.special.ufuncs import require_that
from s2sgrad.primitives.special import bessel, gammas, hypergeometric


def _whole(n: Any) -> Any:
    """An order or a degree, in the float64 that the primitives take."""
    if np.asarray(n).dtype.kind == "f" and np.any(np.floor(n) != n):
        refuse("an order or degree that is not whole is not supported", "Pass an integer.")
    return as_float64(n)


def _of_whole_order(function: Any, primitive: Any) -> None:
    @implements(function)
    def evaluate(n: Any, /, *rest: Any) -> Any:
        dtype = result_dtype(function, n, *rest)
        return converted(primitive(_whole(n), *rest), dtype)


_of_whole_order(special.yn, bessel.yv)
_of_whole_order(special.kn, bessel.kv)
for _polynomial in hypergeometric.POLYNOMIALS:
    _of_whole_order(getattr(special, _polynomial.name), _polynomial)


@implements(special.polygamma)
def polygamma(n: Any, x: Any) -> Any:
    n, x = _whole(n), as_float64(x)
    higher: Any = gammas.polygamma(np.maximum(n, 1), x)
    return np.where(n > 0, higher, np.where(n == 0, special.psi(x), np.nan))


def _spherical(function: Any, primitive: Any, parity: int) -> None:
    """The function of order n is even if n + parity is, and odd otherwise."""

    def value(n: Any, z: Any) -> Any:
        flips = (z < 0) & ((n + parity) % 2 == 1)
        return np.where(flips, -1, 1) * primitive(n, np.where(z < 0, -z, z))

    @implements(function)
    def evaluate(n: Any, z: Any, derivative: bool = False) -> Any:
        dtype, n, z = result_dtype(function, n, z), _whole(n), np.asarray(z)
        if not constant(derivative):
            return converted(value(n, z), dtype)
        below = np.where(n == 0, 0, n * value(np.where(n == 0, 0, n - 1), z))
        return converted((below - (n + 1) * value(n + 1, z)) / (2 * n + 1), dtype)


_spherical(special.spherical_jn, bessel.spherical_jn, 0)
_spherical(special.spherical_yn, bessel.spherical_yn, 1)


@implements(special.lpmv)
def lpmv(m: Any, v: Any, x: Any, /) -> Any:
    """By DLMF 14.3.21 and 14.9.3. Unlike the recurrences, this has the right slopes at x = 1."""
    dtype, m, v, x = result_dtype(special.lpmv, m, v, x), _whole(m), _whole(v), np.asarray(x, float)
    order, degree = np.abs(m), np.maximum(v, -v - 1)
    odd_factorial = special.gamma(order + 0.5) / np.sqrt(np.pi) * 2**order
    ratio = special.binom(degree + order, 2 * order) * special.gamma(2 * order + 1)
    factor = np.where(m < 0, 1 / np.where(ratio == 0, np.nan, ratio), (-1) ** order) * odd_factorial
    sine_squared = np.where((np.abs(x) > 1) & (order > 0), np.nan, (1 - x) * (1 + x))
    polynomial = hypergeometric.gegenbauer(degree - order, order + 0.5, x)
    return converted(factor * sine_squared ** (order / 2) * polynomial, dtype)


def _hankel(function: Any, sign: int) -> None:
    @implements(function)
    def evaluate(v: Any, z: Any, /) -> Any:
        dtype, v, z = result_dtype(function, v, z), as_float64(v), as_float64(z)
        require_that(~(z <= 0), "a Hankel function is supported only for positive arguments")
        second = sign * special.yv(v, z)
        overflow = np.where(np.isinf(second), np.nan, 0.0)
        return converted(complex_from(special.jv(v, z) + overflow, second + overflow), dtype)


_hankel(special.hankel1, 1)
_hankel(special.hankel2, -1)
