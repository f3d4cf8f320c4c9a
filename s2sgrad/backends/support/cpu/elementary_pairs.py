"""Numbers as unrounded sums of two floats, for steps whose errors a function would magnify."""

import math
from dataclasses import dataclass
from fractions import Fraction

from s2sgrad.backends.llvm.formulas import Formula
from s2sgrad.backends.support.cpu.elementary_tools import (
    LN2,
    by_precision,
    mantissa_of,
    nearest,
    pieces_of,
    times_power_of_two,
)

__all__: list[str] = []


@dataclass(frozen=True)
class Pair:
    """`high + low`, where `low` is much the smaller. Beside an infinite `high` it may be NaN."""

    high: Formula
    low: Formula

    def rounded(self) -> Formula:
        return self.high + self.low

    def __add__(self, smaller: "Pair") -> "Pair":
        total = exact_sum(self.high, smaller.high)
        return Pair(total.high, total.low + (self.low + smaller.low))

    def __mul__(self, other: "Pair") -> "Pair":
        top = exact_product(self.high, other.high)
        return Pair(top.high, self.high.fma(other.low, self.low.fma(other.high, top.low)))

    def __truediv__(self, other: "Pair") -> "Pair":
        inverse = other.high.like(1) / other.high
        high = self.high * inverse
        left = (-high).fma(other.high, self.high) + (-high).fma(other.low, self.low)
        return Pair(high, left * inverse)


def exact_sum(larger: Formula, smaller: Formula) -> Pair:
    """The first operand is zero, or its exponent is at least that of the second."""
    high = larger + smaller
    return Pair(high, smaller - (high - larger))


def exact_product(x: Formula, y: Formula) -> Pair:
    high = x * y
    return Pair(high, x.fma(y, -high))


def precise_log(x: Formula) -> Pair:
    """log(x) with some 12 more bits than a float has, for a finite x > 0."""
    m, n = mantissa_of(x)
    # log(m) / 2 = artanh(s) = s + s ** 3 * (1/3 + s ** 2 / 5 + ...)
    s = Pair(m - 1, x.like(-0.0)) / exact_sum(x.like(1), m)
    square = s * s
    series = [1 / (2 * k + 5) for k in range(by_precision(x, 5, 11))]
    rest = square.rounded() * square.high.polynomial(series)
    third, left = map(x.like, pieces_of(x, Fraction(1, 3), 2))
    half = s + square * s * (Pair(third, left) + Pair(rest, x.like(-0.0)))
    high, low = pieces_of(x, LN2, 2)
    octaves = exact_product(n, x.like(high))
    total = Pair(octaves.high, n.fma(low, octaves.low)) + Pair(half.high * 2, half.low * 2)
    return exact_sum(total.high, total.low)


def precise_exp(t: Pair, factor: Pair | None = None) -> Formula:
    """exp(t) * factor, rounded once unless it is subnormal. The factor is between 0 and 2."""
    vanishes = t.high < by_precision(t.high, -105.0, -747.0)
    overflows = t.high > by_precision(t.high, 110.0, 760.0)
    # A result that underflows takes some processors a hundred times as long.
    x, correction = (each.where(vanishes | overflows, 0) for each in (t.high, t.low))
    (multiple, n), (high, low) = nearest(x, float(1 / LN2)), pieces_of(x, LN2, 2)
    r, correction = multiple.fma(-high, x), multiple.fma(-low, correction)
    second = exact_product(r, r * 0.5)
    start = exact_sum(x.like(1), r) + second
    series = [2 / math.factorial(k) for k in range(3, by_precision(x, 9, 15))]
    rest = (r * second.high).fma(r.polynomial(series), start.low)
    result = Pair(start.high, (start.high + rest).fma(correction, rest))
    scaled = times_power_of_two((result * factor if factor else result).rounded(), n)
    return scaled.where(vanishes, 0).where(overflows, math.inf)
