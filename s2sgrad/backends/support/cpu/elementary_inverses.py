"""Inverse circular and hyperbolic functions with no branch. Within 4 ulp."""

import math

import numpy as np

from s2sgrad.backends.llvm.formulas import Formula
from s2sgrad.backends.support.cpu.elementary import log1p_of
from s2sgrad.backends.support.cpu.elementary_tools import (
    HALF_PI,
    LN2,
    as_intrinsic,
    by_precision,
    pieces_of,
)

__all__ = ["arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh"]

# From here on, 1 is lost in rounding beside x.
_FAR = (2.0**25, 2.0**54)


def _angle(y: Formula, x: Formula) -> Formula:
    """arctan2(y, x), as a multiple of pi / 4 and the arctangent of a t with |t| <= tan(pi / 8)."""
    is_steep, is_left = abs(y) > abs(x), x.bits() < 0
    a, b = abs(y).where(is_steep, abs(x)), abs(x).where(is_steep, abs(y))
    is_diagonal = a * (1 + math.sqrt(2)) > b
    t = a.where(is_diagonal, a - b) / b.where(is_diagonal, a + b)
    # Two zeros, or two infinities, have no quotient.
    t, eighths = t.where(a.equals(b), 0), x.like(0).where(is_diagonal | a.equals(math.inf), 1)
    series = [(-1) ** k / (2 * k + 1) for k in range(1, by_precision(x, 9, 20))]
    rest = (t * t * t).fma((t * t).polynomial(series), t)
    for is_mirrored, mirror in ((is_steep, 2), (is_left, 4)):
        eighths, rest = (
            eighths.where(is_mirrored, -eighths + mirror),
            rest.where(is_mirrored, -rest),
        )
    high, low = pieces_of(x, HALF_PI / 2, 2)
    return eighths.fma(high, eighths.fma(low, rest)).intrinsic("copysign", y)


def _arctan2(y: Formula, x: Formula) -> Formula:
    # The sum of the two may not overflow, and a subnormal product would round too coarsely.
    size, limit = abs(x) + abs(y), 2.0 ** (np.finfo(x.dtype).maxexp // 2)
    scale = (
        x.like(1).where((abs(x) > limit) & (abs(y) > limit), 0.25).where(size < 1 / limit, limit)
    )
    return _angle(y * scale, x * scale)


def _arctan(x: Formula) -> Formula:
    return _angle(x, x.like(1))


def _other_leg(x: Formula) -> Formula:
    return abs((-x).fma(x, 1).intrinsic("sqrt"))


def _arcsin(x: Formula) -> Formula:
    return _angle(x, _other_leg(x))


def _arccos(x: Formula) -> Formula:
    return _angle(_other_leg(x), x)


def _area(x: Formula, less_one: Formula) -> Formula:
    """log(1 + less_one), or log(2 x) where x is so large that the two agree."""
    is_far = x > by_precision(x, *_FAR)
    return log1p_of(less_one.where(is_far, x)) + x.like(0).where(is_far, float(LN2))


def _arcsinh(x: Formula) -> Formula:
    a = abs(x)
    return _area(a, a.fma(a / (a.fma(a, 1).intrinsic("sqrt") + 1), a)).intrinsic("copysign", x)


def _arccosh(x: Formula) -> Formula:
    return _area(x, x - 1 + x.fma(x, -1).intrinsic("sqrt")).where(x < 1, math.nan)


def _arctanh(x: Formula) -> Formula:
    a = abs(x)
    return (log1p_of(a * 2 / (-a + 1)) * 0.5).intrinsic("copysign", x)


arcsin, arccos, arctan = map(as_intrinsic, (_arcsin, _arccos, _arctan))
arctan2 = as_intrinsic(_arctan2)
arcsinh, arccosh, arctanh = map(as_intrinsic, (_arcsinh, _arccosh, _arctanh))
