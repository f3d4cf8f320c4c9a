"""Exponentials, logarithms and circular functions with no branch and no table. Within 4 ulp.

Each reduces its argument to a short interval and sums a Taylor series there, so that LLVM can
vectorise it.
"""

import math
from fractions import Fraction

import numpy as np

from s2sgrad.backends.llvm.formulas import Formula
from s2sgrad.backends.support.cpu.elementary_tools import (
    HALF_PI,
    LN2,
    Unary,
    as_intrinsic,
    by_precision,
    mantissa_of,
    nearest,
    pieces_of,
    times_power_of_two,
    with_rare_case,
)

__all__ = [
    "cos",
    "cosh",
    "exp",
    "exp2",
    "expit",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "sin",
    "sinh",
    "tan",
    "tanh",
    "xlog1py",
    "xlogy",
]

_LN10 = Fraction("2.3025850929940456840179914546843642076011")


def _reduced(x: Formula, period: Fraction, pieces: int) -> tuple[Formula, Formula]:
    """r and n for which x = r + n * period, and |r| <= period / 2."""
    multiple, n = nearest(x, float(1 / period))
    for piece in pieces_of(x, period, pieces):
        x = multiple.fma(-piece, x)
    return x, n


# Exponentials


def _small_expm1(r: Formula) -> Formula:
    """exp(r) - 1, for |r| <= ln(2) / 2."""
    series = [1 / math.factorial(k) for k in range(2, by_precision(r, 8, 14))]
    return (r * r).fma(r.polynomial(series), r)


def exp_of(x: Formula, octaves: int = 0) -> Formula:
    reach = by_precision(x, 110.0, 760.0)
    # A result that underflows takes some processors a hundred times as long.
    vanishes = x < by_precision(x, -104.0, -746.0)
    r, n = _reduced(x.where(vanishes, 0.0).clipped(None, reach), LN2, 2)
    return times_power_of_two(_small_expm1(r) + 1, n + octaves).where(vanishes, 0.0)


def _exp2(x: Formula) -> Formula:
    x = x.clipped(*by_precision(x, (-160, 160), (-1100, 1100)))
    whole, n = nearest(x, 1.0)
    return times_power_of_two(_small_expm1((x - whole) * float(LN2)) + 1, n)


def _moderate_expm1(x: Formula) -> Formula:
    """exp(x) - 1, for |x| <= 40."""
    (r, n), limits = _reduced(x, LN2, 2), np.finfo(x.dtype)
    power = x.with_bits(n + (limits.maxexp - 1) << limits.nmant)
    return _small_expm1(r).fma(power, power - 1)


def _expm1(x: Formula) -> Formula:
    return _moderate_expm1(x.clipped(-40, 40)).intrinsic("copysign", x).where(x > 40, exp_of(x))


def _tanh(x: Formula) -> Formula:
    e = _moderate_expm1(abs(x).clipped(None, 20) * 2)
    return (e / (e + 2)).intrinsic("copysign", x)


def _sinh(x: Formula) -> Formula:
    e = _moderate_expm1(abs(x).clipped(None, 20))
    magnitude = ((e + e / (e + 1)) * 0.5).where(abs(x) > 20, exp_of(abs(x), octaves=-1))
    return magnitude.intrinsic("copysign", x)


def _cosh(x: Formula) -> Formula:
    half = exp_of(abs(x), octaves=-1)
    return half + x.like(0.25) / half


def _expit(x: Formula) -> Formula:
    e = exp_of(-abs(x))
    return e.where(x > 0, 1) / (e + 1)


# Logarithms


def _log_parts(x: Formula) -> tuple[Formula, Formula]:
    """n and log(m) for which x = m * 2 ** n, and m is between the roots of 1/2 and 2."""
    m, n = mantissa_of(x)
    f = m - 1
    # log(1 + f) = 2 artanh(s) = 2 s + s * rest, and 2 s = f - s * f.
    s = f / (f + 2)
    series = [2 / (2 * k + 3) for k in range(by_precision(x, 4, 10))]
    rest = s * s * (s * s).polynomial(series)
    return n, s.fma(rest - f, f)


def log_at_the_ends(logarithm: Formula, x: Formula) -> Formula:
    return x.where(x < math.inf, logarithm).where(x < 0, math.nan).where(x.equals(0), -math.inf)


def log_of(x: Formula, correction: Formula | None = None) -> Formula:
    (n, rest), (high, low) = _log_parts(x), pieces_of(x, LN2, 2)
    return log_at_the_ends(n.fma(high, n.fma(low, rest + correction if correction else rest)), x)


def _log2(x: Formula) -> Formula:
    n, rest = _log_parts(x)
    return log_at_the_ends(rest.fma(float(1 / LN2), n), x)


def _log10(x: Formula) -> Formula:
    (n, rest), (high, low) = _log_parts(x), pieces_of(x, LN2 / _LN10, 2)
    return log_at_the_ends(n.fma(high, rest.fma(float(1 / _LN10), n * low)), x)


def log1p_of(x: Formula) -> Formula:
    rounded = x + 1
    return log_of(rounded, (x - (rounded - 1)) / rounded).where(x.equals(0), x)


def _logaddexp(x: Formula, y: Formula) -> Formula:
    gap = (x - y).where(x.equals(y), 0)
    return x.where(x < y, y) + log1p_of(exp_of(-abs(gap)))


def _xlogy(x: Formula, y: Formula) -> Formula:
    return (x * log_of(y)).where(x.equals(0) & y.equals(y), 0)


def _xlog1py(x: Formula, y: Formula) -> Formula:
    return (x * log1p_of(y)).where(x.equals(0) & y.equals(y), 0)


# Circular functions


def _quadrant(x: Formula) -> tuple[Formula, Formula, Formula]:
    """sin(r), cos(r) and n, for which x = r + n * pi / 2."""
    (r, n), terms = _reduced(x, HALF_PI, 3), by_precision(x, 5, 9)
    square, signs = r * r, [(-1) ** k for k in range(terms + 1)]
    odd = [signs[k] / math.factorial(2 * k + 1) for k in range(1, terms)]
    even = [signs[k] / math.factorial(2 * k) for k in range(1, terms + 1)]
    sine = (r * square).fma(square.polynomial(odd), r).where(x.equals(0), x)
    return sine, square.fma(square.polynomial(even), 1), n


def sin_of(x: Formula, quarters: int = 0) -> Formula:
    sine, cosine, n = _quadrant(x)
    magnitude, n = sine.where((n + quarters & 1) > 0, cosine), n + quarters
    return magnitude.where((n & 2) > 0, -magnitude)


def _cos(x: Formula) -> Formula:
    return sin_of(x, quarters=1)


def tan_of(x: Formula) -> Formula:
    sine, cosine, n = _quadrant(x)
    is_odd = (n & 1) > 0
    return sine.where(is_odd, -cosine) / cosine.where(is_odd, sine)


def _periodic(near: Unary, far: Unary) -> Unary:
    """`near(x)`, or the C library's `far(x)` where three pieces of pi cannot reduce x."""
    return with_rare_case(near, lambda x: abs(x) > by_precision(x, 2.0**15, 2.0**30), far)


exp, exp2, expm1, expit = map(as_intrinsic, (exp_of, _exp2, _expm1, _expit))
sinh, cosh, tanh = map(as_intrinsic, (_sinh, _cosh, _tanh))
log, log2, log10, log1p = map(as_intrinsic, (log_of, _log2, _log10, log1p_of))
logaddexp, xlogy, xlog1py = map(as_intrinsic, (_logaddexp, _xlogy, _xlog1py))
sin = as_intrinsic(_periodic(sin_of, lambda x: x.intrinsic("sin")))
cos = as_intrinsic(_periodic(_cos, lambda x: x.intrinsic("cos")))
tan = as_intrinsic(_periodic(tan_of, lambda x: x.intrinsic("sin") / x.intrinsic("cos")))
