"""Elementary functions. On a branch cut, the sign of the zero picks the side.

The inverses follow Kahan's "Branch cuts for complex elementary functions". Where a formula takes
the size of a part, it multiplies by the sign: `abs` would lose the slope on the axes.
"""

import math
from typing import Any

import numpy as np

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.complex.growth import grown
from s2sgrad.library.intrinsics import complex_from
from s2sgrad.library.registry import on_complex


def _sign(x: Any) -> Any:
    return np.copysign(1.0, stop_gradient(x))


def _times_i(z: Any) -> Any:
    return complex_from(-z.imag, z.real)


def _over_i(z: Any) -> Any:
    return complex_from(z.imag, -z.real)


@on_complex(np.sqrt)
def sqrt(z: Any) -> Any:
    x, y = z.real, z.imag
    larger = np.where(np.isinf(y), np.inf, np.sqrt(0.5 * abs(z) + 0.5 * _sign(x) * x))
    smaller = np.where((larger == 0) | np.isinf(y), y, y / (2 * larger))
    is_left = _sign(x) < 0
    return complex_from(
        np.where(is_left, _sign(y) * smaller, larger), np.where(is_left, _sign(y) * larger, smaller)
    )


def _define_logarithm(function: Any, base: float) -> None:
    unit = math.log(base)

    @on_complex(function)
    def logarithm(z: Any) -> Any:
        natural = np.log(z)
        return complex_from(natural.real / unit, natural.imag / unit)


_define_logarithm(np.log2, 2)
_define_logarithm(np.log10, 10)


@on_complex(np.log1p)
def log1p(z: Any) -> Any:
    return np.log(complex_from(1 + z.real, z.imag))


@on_complex(np.exp2)
def exp2(z: Any) -> Any:
    return np.exp(complex_from(math.log(2) * z.real, math.log(2) * z.imag))


@on_complex(np.expm1)
def expm1(z: Any) -> Any:
    x, y = z.real, z.imag
    return complex_from(np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2, np.exp(x) * np.sin(y))


def _hyperbolic(function: Any, slope: Any, z: Any) -> Any:
    x, y = z.real, z.imag
    return complex_from(
        grown(function, x, np.cos(y), both_ways=True), grown(slope, x, np.sin(y), both_ways=True)
    )


@on_complex(np.sinh)
def sinh(z: Any) -> Any:
    return _hyperbolic(np.sinh, np.cosh, z)


@on_complex(np.cosh)
def cosh(z: Any) -> Any:
    return _hyperbolic(np.cosh, np.sinh, z)


@on_complex(np.tanh)
def tanh(z: Any) -> Any:
    # (sinh x cosh x + i sin y cos y) / (sinh² x + cos² y), divided through by cosh² x.
    x, y = z.real, z.imag
    decay = np.exp(-2 * _sign(x) * x)
    sech_squared = 4 * decay / (1 + decay) ** 2
    bottom = np.tanh(x) ** 2 + np.cos(y) ** 2 * sech_squared
    return complex_from(np.tanh(x) / bottom, np.sin(y) * np.cos(y) * sech_squared / bottom)


@on_complex(np.sin)
def sin(z: Any) -> Any:
    return _over_i(sinh(_times_i(z)))


@on_complex(np.cos)
def cos(z: Any) -> Any:
    return cosh(_times_i(z))


@on_complex(np.tan)
def tan(z: Any) -> Any:
    return _over_i(tanh(_times_i(z)))


def _roots_about_one(z: Any) -> tuple[Any, Any]:
    """The square roots of `1 - z` and `1 + z`."""
    return sqrt(complex_from(1 - z.real, -z.imag)), sqrt(complex_from(1 + z.real, z.imag))


@on_complex(np.arcsin)
def arcsin(z: Any) -> Any:
    u, v = _roots_about_one(z)
    return complex_from(np.arctan2(z.real, (u * v).real), np.arcsinh((u.conjugate() * v).imag))


@on_complex(np.arccos)
def arccos(z: Any) -> Any:
    u, v = _roots_about_one(z)
    return complex_from(2 * np.arctan2(u.real, v.real), np.arcsinh((v.conjugate() * u).imag))


@on_complex(np.arccosh)
def arccosh(z: Any) -> Any:
    u, v = sqrt(complex_from(z.real - 1, z.imag)), sqrt(complex_from(z.real + 1, z.imag))
    return complex_from(np.arcsinh((u.conjugate() * v).real), 2 * np.arctan2(u.imag, v.real))


@on_complex(np.arcsinh)
def arcsinh(z: Any) -> Any:
    return _over_i(arcsin(_times_i(z)))


@on_complex(np.arctanh)
def arctanh(z: Any) -> Any:
    # For large z the squares would overflow, and the result is 1 / z ± iπ/2.
    is_far = abs(z) > 1 / np.finfo(z.real.dtype).eps
    near, inverse = _arctanh(np.where(is_far, 0, z)), 1 / np.where(is_far, z, 1)
    far = complex_from(inverse.real, inverse.imag + _sign(z.imag) * (math.pi / 2))
    return np.where(is_far, far, near)[()]


def _arctanh(z: Any) -> Any:
    # The logarithm would cancel near -1, so this uses that the function is odd.
    sign = _sign(z.real)
    x, y = sign * z.real, z.imag
    real = np.log1p(4 * x / ((1 - x) ** 2 + y * y)) / 4
    return complex_from(sign * real, np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


@on_complex(np.arctan)
def arctan(z: Any) -> Any:
    return _over_i(arctanh(_times_i(z)))
