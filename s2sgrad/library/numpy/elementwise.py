"""Elementwise arithmetic that is a composition of other ufuncs."""

import math
from typing import Any

import numpy as np

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.numpy.dimensions import along, axis_of
from s2sgrad.library.promotion import converted, promoted
from s2sgrad.library.registry import implements
from s2sgrad.primitives.special import bessel

# Of sin(y) / y in powers of y ** 2, highest first. Enough for several derivatives if |y| < 1.
_SINC_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11)))


@implements(np.positive)
def positive(x: Any, /) -> Any:
    return +np.asarray(x)


@implements(np.square)
def square(x: Any, /) -> Any:
    x = promoted(np.square, x)
    return x * x


@implements(np.reciprocal)
def reciprocal(x: Any, /) -> Any:
    x = promoted(np.reciprocal, x)
    return x * (np.abs(x) == 1) if x.dtype.kind in "iu" else 1 / x


@implements(np.float_power)
def float_power(x1: Any, x2: Any, /) -> Any:
    return np.power(*promoted(np.float_power, x1, x2))


@implements(np.fabs)
def fabs(x: Any, /) -> Any:
    return np.absolute(promoted(np.fabs, x))


@implements(np.logical_xor)
def logical_xor(x1: Any, x2: Any, /) -> Any:
    return np.logical_not(x1) != np.logical_not(x2)


@implements(np.divmod)
def quotient_and_remainder(x1: Any, x2: Any, /) -> tuple[Any, Any]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@implements(np.gcd)
def gcd(x1: Any, x2: Any, /) -> Any:
    first, second = promoted(np.gcd, x1, x2)
    divisor, rest = first + 0 * second, second + 0 * first
    while np.any(rest):
        divisor, rest = np.where(rest == 0, divisor, rest)[()], divisor % rest
    return np.abs(divisor)


@implements(np.lcm)
def lcm(x1: Any, x2: Any, /) -> Any:
    first, second = promoted(np.lcm, x1, x2)
    return np.abs(first) // gcd(first, second) * np.abs(second)


@implements(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    a, unit = promoted(np.round, a), 10.0 ** abs(decimals)
    if decimals < 0:
        return converted(np.rint(a / unit) * unit, a.dtype)
    return +stop_gradient(a) if a.dtype.kind in "iu" else np.rint(a * unit) / unit


@implements(np.radians, np.deg2rad)
def radians(x: Any, /) -> Any:
    return promoted(np.radians, x) * (math.pi / 180)


@implements(np.degrees, np.rad2deg)
def degrees(x: Any, /) -> Any:
    return promoted(np.degrees, x) * (180 / math.pi)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    result = np.array(p, np.result_type(np.asarray(p), period))
    axis = axis_of(axis, result.ndim)
    later = along(axis, slice(1, None))
    steps = result[later] - result[along(axis, slice(-1))]
    half = period / 2 if result.dtype.kind == "f" else period // 2
    wrapped = (steps + half) % period - half
    # A step of exactly half a period keeps its direction.
    wrapped = np.where((2 * wrapped == -period) & (steps > 0), half, wrapped)
    is_small = np.abs(steps) < (period / 2 if discont is None else discont)
    result[later] += np.cumsum(np.where(is_small, 0, wrapped - steps), axis)
    return result


@implements(np.sinc)
def sinc(x: Any) -> Any:
    # The derivatives of the quotient cancel catastrophically near 0.
    angle = math.pi * np.asarray(x)
    is_small = np.abs(angle) < 1
    near, far = np.where(is_small, angle, 0), np.where(is_small, 1, angle)
    series = _SINC_SERIES[0]
    for coefficient in _SINC_SERIES[1:]:
        series = series * (near * near) + coefficient
    return np.where(is_small, series, np.sin(far) / far)[()]


@implements(np.i0)
def i0(x: Any) -> Any:
    return bessel.i0(np.multiply(x, 1.0))
