"""Special functions in float64 that both the `cpu` and the `cuda` target compile.

They are written as CUDA device functions. The `cpu` target binds `libdevice` to `math`, so they
may use only the functions that have one name and one result type in both.
"""

import math
from typing import Any

from s2sgrad.backends.support.cuda.language import device_function, inf, libdevice

E = math.e


@device_function
def lambert_w(x: float) -> Any:
    """Halley's iteration on w - x exp(-w), from a guess that four steps make exact."""
    if x == inf:
        return x
    w = libdevice.sqrt(2.0 * (E * x + 1.0)) - 1.0 if x < -0.25 else libdevice.log1p(x)
    w -= libdevice.log(w) if w > 2.0 else 0.0
    for _ in range(4):
        rest = x * libdevice.exp(-w)
        w -= (w - rest) / (1.0 + rest + (w - rest) * rest / (2.0 + 2.0 * rest))
    return w


@device_function
def _hurwitz_zeta(s: float, x: float) -> Any:
    """The sum of (x + k)^-s over k >= 0, for x > 0, by Euler-Maclaurin: DLMF 25.11.43."""
    total, y = 0.0, x
    # From there on the series is exact to rounding, or underflows.
    while y < 12.0 + 2.0 * s and y < 300.0:
        total += libdevice.pow(y, -s)
        y += 1.0
    r, series = 1.0 / (y * y), -691 / 1307674368000
    series = 1 / 47900160 + (s + 9.0) * (s + 10.0) * r * series
    series = -1 / 1209600 + (s + 7.0) * (s + 8.0) * r * series
    series = 1 / 30240 + (s + 5.0) * (s + 6.0) * r * series
    series = -1 / 720 + (s + 3.0) * (s + 4.0) * r * series
    series = 1 / 12 + (s + 1.0) * (s + 2.0) * r * series
    return total + libdevice.pow(y, 1.0 - s) * (1.0 / (s - 1.0) + 0.5 / y + s * r * series)


@device_function
def polygamma(order: float, x: float) -> Any:
    """(-1)^(n+1) n! zeta(n + 1, x), for a whole order n >= 1: DLMF 25.11.12."""
    s, factorial, k = order + 1.0, 1.0, 2.0
    while k < s and factorial < inf:
        factorial *= k
        k += 1.0
    sign = libdevice.pow(-1.0, s)
    if x > 0.0:
        return sign * factorial * _hurwitz_zeta(s, x)
    gap = -x % 1.0  # From x up to the next pole.
    if gap == 0.0 or x == -inf:
        return sign * inf
    # The terms at x, x + 1, ..., -gap are the difference of two sums over positive numbers.
    both_ways = sign * _hurwitz_zeta(s, 1.0 - gap) + _hurwitz_zeta(s, gap)
    return factorial * (both_ways - _hurwitz_zeta(s, 1.0 - x))
