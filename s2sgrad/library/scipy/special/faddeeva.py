"""The Faddeeva function, and those that follow from it: Voigt, Fresnel and the complex `erf`."""

import math
from typing import Any

import numpy as np
from scipy import special

from s2sgrad.library.intrinsics import complex_from
from s2sgrad.library.promotion import converted, result_dtype
from s2sgrad.library.registry import implements, on_complex
from s2sgrad.library.scipy.special.ufuncs import in_float64, require_that

_TERMS = 48
_SCALE = math.sqrt(_TERMS / math.sqrt(2))
_ROOT_OF_PI = math.sqrt(math.pi)


def _fourier_coefficients() -> Any:
    """Those of (scale**2 + t**2) exp(-t**2), in the angle for which t = scale tan(angle / 2)."""
    angles = np.pi * np.arange(1 - 2 * _TERMS, 2 * _TERMS) / (2 * _TERMS)
    squares = (_SCALE * np.tan(angles / 2)) ** 2
    with np.errstate(under="ignore"):
        terms = np.cos(np.outer(np.arange(_TERMS, 0, -1), angles)) * np.exp(-squares)
        return terms @ (_SCALE**2 + squares) / (4 * _TERMS)


_COEFFICIENTS = _fourier_coefficients()
_ERF_SERIES = np.array([(-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(24)])[
    ::-1
].copy()


def _above_the_axis(z: Any) -> Any:
    """Weideman's rational approximation. Its error is a few roundings of the modulus."""
    require_that(~np.isinf(z), "this function is supported only for finite arguments")
    reciprocal = 1 / (_SCALE - 1j * z)
    series = np.polyval(_COEFFICIENTS, (_SCALE + 1j * z) * reciprocal)
    return (2 * series * reciprocal + 1 / _ROOT_OF_PI) * reciprocal


@implements(special.wofz)
def wofz(z: Any, /) -> Any:
    dtype, z = result_dtype(special.wofz, z), np.asarray(z, complex)
    is_below = z.imag < 0
    w, below = _above_the_axis(np.where(is_below, -z, z)), np.where(is_below, z, 0)
    return converted(np.where(is_below, 2 * np.exp(-below * below) - w, w), dtype)


@in_float64(special.voigt_profile)
def voigt_profile(x: Any, sigma: Any, gamma: Any) -> Any:
    problem = "voigt_profile is supported only for positive widths"
    require_that(~(sigma <= 0) & ~(gamma <= 0), problem)
    width = sigma * math.sqrt(2)
    return _above_the_axis((x + 1j * gamma) / width).real / (width * _ROOT_OF_PI)


def _erfc(z: Any) -> Any:
    is_left = z.real < 0
    right = np.exp(-z * z) * _above_the_axis(1j * np.where(is_left, -z, z))
    return np.where(is_left, 2 - right, right)


def _erf(z: Any) -> Any:
    is_near = np.abs(z) < 1.25
    near = np.where(is_near, z, 0)
    return np.where(
        is_near, 2 / _ROOT_OF_PI * near * np.polyval(_ERF_SERIES, near * near), 1 - _erfc(z)
    )


def _define_complex(function: Any, formula: Any) -> None:
    @on_complex(function)
    def evaluate(z: Any, /) -> Any:
        return converted(formula(np.asarray(z, complex)), result_dtype(function, z))


_define_complex(special.erf, _erf)
_define_complex(special.erfc, _erfc)


@in_float64(special.fresnel)
def fresnel(x: Any) -> Any:
    """C + iS is the integral of exp(i pi t**2 / 2). Its series keeps the digits of a small S."""
    is_near = np.abs(x) < 1
    near = np.where(is_near, x, 0.0)
    series = near * np.polyval(_ERF_SERIES, complex_from(0 * near, -np.pi / 2 * near * near))
    far = (1 + 1j) / 2 * (1 - _erfc(_ROOT_OF_PI / 2 * (1 - 1j) * x))
    both = np.where(is_near, series, far)
    return both.imag, both.real
