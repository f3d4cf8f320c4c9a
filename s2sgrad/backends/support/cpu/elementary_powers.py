"""Powers and roots with no branch. Within 1 ulp, and exact where a float can hold the result."""

import math

import numpy as np

from s2sgrad.backends.llvm.formulas import Formula
from s2sgrad.backends.support.cpu.elementary import log_at_the_ends
from s2sgrad.backends.support.cpu.elementary_pairs import (
    Pair,
    exact_product,
    precise_exp,
    precise_log,
)
from s2sgrad.backends.support.cpu.elementary_tools import (
    as_intrinsic,
    by_precision,
    mantissa_of,
    nearest,
)

__all__ = ["cbrt", "hypot", "power"]


def _fraction(x: Formula) -> Formula:
    """The distance to the nearest integer. NaN at infinity."""
    return abs(x - x.intrinsic("rint"))


def _power(x: Formula, y: Formula) -> Formula:
    # The largest float acts as an infinite exponent does, and gives (-1) ** inf its value of 1.
    largest = float(np.finfo(x.dtype).max)
    y, logarithm = y.clipped(-largest, largest), precise_log(abs(x))
    top = exact_product(y, log_at_the_ends(logarithm.high, abs(x)))
    magnitude = precise_exp(Pair(top.high, y.fma(logarithm.low, top.low)))
    result = magnitude.where(_fraction(y * 0.5).equals(0.5), magnitude.intrinsic("copysign", x))
    is_complex = (x < 0) & (x > -math.inf) & (_fraction(y) > 0)
    return result.where(is_complex, math.nan).where(y.equals(0) | x.equals(1), 1)


def _binomial_series(exponent: float, terms: int) -> list[float]:
    """The Taylor coefficients of (1 + x) ** exponent."""
    return [math.prod((exponent - j) / (j + 1) for j in range(k)) for k in range(terms)]


def _cbrt(x: Formula) -> Formula:
    m, n = mantissa_of(abs(x))
    thirds, shift = nearest(n, 1 / 3)
    left = thirds.fma(-3, n)  # -1, 0 or 1
    cube = m.where(left < 0, m * 0.5).where(left > 0, m * 2)
    step = x.like(1).where(left < 0, 2 ** (-1 / 3)).where(left > 0, 2 ** (1 / 3))
    guess = (m - 1).polynomial(_binomial_series(1 / 3, by_precision(x, 5, 8))) * step
    # guess ** 3 = cube * (1 + excess), so the root is guess * (1 + excess) ** (-1/3).
    square = exact_product(guess, guess)
    excess = square.low.fma(guess, square.high.fma(guess, -cube)) / cube
    series = _binomial_series(-1 / 3, by_precision(x, 4, 5))[1:]
    root = (guess * excess).fma(excess.polynomial(series), guess)
    result = x.with_bits(root.bits() + (shift << np.finfo(x.dtype).nmant))
    return x.where((abs(x) > 0) & (abs(x) < math.inf), result.intrinsic("copysign", x))


def _hypot(x: Formula, y: Formula) -> Formula:
    x, y, octaves = abs(x), abs(y), np.finfo(x.dtype).maxexp
    larger, smaller = x.where(x < y, y), y.where(x < y, x)
    # A scale keeps the squares, and their rounding errors, in range.
    limit, factor = 2.0 ** (octaves // 3), 2.0 ** (octaves * 3 // 4)
    is_huge, is_tiny = larger > limit, larger < 1 / limit
    scale = x.like(1).where(is_huge, 1 / factor).where(is_tiny, factor)
    a, b = larger * scale, smaller * scale
    square = exact_product(a, a) + exact_product(b, b)
    root = square.high.intrinsic("sqrt")
    newton = ((-root).fma(root, square.high) + square.low) / (root * 2)
    unscale = x.like(1).where(is_huge, factor).where(is_tiny, 1 / factor)
    result = root.where(root > 0, root + newton) * unscale
    return result.where(x.equals(math.inf) | y.equals(math.inf), math.inf)


power, hypot, cbrt = as_intrinsic(_power), as_intrinsic(_hypot), as_intrinsic(_cbrt)
