"""Scalar functions that kernels call: those that need a loop, or a branch with costly arms."""

import math
from typing import Any

from s2sgrad.backends.support import integers, special
from s2sgrad.backends.support.cuda.language import device_function, inf, libdevice, nan

__all__ = [
    "betaln_in_kernel",
    "lambert_w_in_kernel",
    "log_ndtr_in_kernel",
    "polygamma_in_kernel",
    "power_fits_in_kernel",
    "product_fits_in_kernel",
    "psi_in_kernel",
    "wrapping_power_in_kernel",
]

PI, ROOT_HALF = math.pi, math.sqrt(0.5)
# From here on, the asymptotic series below are exact to rounding.
FAR = 20.0

lambert_w_in_kernel = special.lambert_w
polygamma_in_kernel = special.polygamma
power_fits_in_kernel = integers.power_fits
product_fits_in_kernel = integers.product_fits
wrapping_power_in_kernel = integers.wrapping_power


@device_function
def log_ndtr_in_kernel(x: float) -> Any:
    if x < -1.0:
        return libdevice.log(0.5 * libdevice.erfcx(-ROOT_HALF * x)) - 0.5 * x * x
    return libdevice.log1p(-0.5 * libdevice.erfc(ROOT_HALF * x))


@device_function
def psi_in_kernel(x: float) -> Any:
    """By reflection, recurrence and the asymptotic series: DLMF 5.5.4, 5.5.2 and 5.11.2."""
    total, y = 0.0, x
    if x <= 0.0:
        if x == libdevice.floor(x):
            return libdevice.copysign(inf, -x) if x == 0.0 else nan
        total, y = -PI / libdevice.tan(PI * (x - libdevice.rint(x))), 1.0 - x
    while y < FAR:
        total -= 1.0 / y
        y += 1.0
    r = 1.0 / (y * y)
    series = r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132.0))))
    return total + libdevice.log(y) - 0.5 / y - series


@device_function
def _stirling_rest(x: float) -> Any:
    r = 1.0 / (x * x)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188.0)))) / x


@device_function
def betaln_in_kernel(a: float, b: float) -> Any:
    """Beside a large argument, Stirling's series takes the difference that would cancel."""
    small, large = a if a < b else b, b if a < b else a
    if not (small > 0.0 and large > FAR):
        return libdevice.lgamma(a) + libdevice.lgamma(b) - libdevice.lgamma(a + b)
    rest = _stirling_rest(large) - _stirling_rest(a + b)
    growth = (large - 0.5) * libdevice.log1p(small / large)
    return libdevice.lgamma(small) + (small * (1.0 - libdevice.log(a + b)) - growth) + rest
