"""Elementary functions in forms that keep their digits: of degrees, and near their zeros."""

from typing import Any

import numpy as np
from scipy import special

from s2sgrad.library.scipy.special.ufuncs import in_float64, require_that


def _shifted_sine(degrees: Any, quarters: int) -> Any:
    """The sine, so many quarter turns on. Whole quarters are taken out before any rounding."""
    require_that(~(np.abs(degrees) > 1e14), "an angle of over 1e14 degrees is not supported")
    turns = np.rint(degrees / 90)
    rest, quadrant = np.deg2rad(degrees - 90 * turns), (turns + quarters) % 4
    return np.where(quadrant % 2 == 0, np.sin(rest), np.cos(rest)) * np.where(quadrant < 2, 1, -1)


@in_float64(special.sindg)
def sindg(x: Any) -> Any:
    return _shifted_sine(x, 0)


@in_float64(special.cosdg)
def cosdg(x: Any) -> Any:
    return _shifted_sine(x, 1)


@in_float64(special.tandg)
def tandg(x: Any) -> Any:
    cosine = cosdg(x)
    return np.where(cosine == 0, np.inf, sindg(x) / cosine)


@in_float64(special.cosm1)
def cosm1(x: Any) -> Any:
    return -2 * np.sin(x / 2) ** 2


@in_float64(special.exp10)
def exp10(x: Any) -> Any:
    return 10.0**x


@in_float64(special.powm1)
def powm1(x: Any, y: Any) -> Any:
    exponent, power = y * np.log(np.where(x > 0, x, 1.0)), x**y
    require_that(~np.isinf(power), "powm1 is supported only where it is finite")
    return np.where((x > 0) & (np.abs(exponent) < 1), np.expm1(exponent), power - 1)


_LOG1P_OVER_ITSELF = tuple((-1) ** k / (k + 1) for k in range(10))


def _log_of_inverse(y: Any, lmbda: Any) -> Any:
    """log1p(lmbda * y) / lmbda, which is smooth through lmbda = 0."""
    u = np.where((lmbda == 0) & np.isinf(y), 0.0, lmbda * y)
    is_near = np.abs(u) < 0.01
    near = np.polynomial.polynomial.polyval(np.where(is_near, u, 0.0), _LOG1P_OVER_ITSELF)
    return np.where(is_near, y * near, np.log1p(u) / np.where(is_near, 1.0, lmbda))


@in_float64(special.inv_boxcox)
def inv_boxcox(y: Any, lmbda: Any) -> Any:
    return np.exp(_log_of_inverse(y, lmbda))


@in_float64(special.inv_boxcox1p)
def inv_boxcox1p(y: Any, lmbda: Any) -> Any:
    return np.expm1(_log_of_inverse(y, lmbda))
