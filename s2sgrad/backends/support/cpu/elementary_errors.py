"""The error function and the normal distribution, with no branch. Within 4 ulp, in the tails too.

Each table interpolates at Chebyshev's nodes, as `mpmath.chebyfit` does. The first is for float32.
"""

import math

from s2sgrad.backends.llvm.formulas import Formula
from s2sgrad.backends.support.cpu.elementary import exp_of, log_of
from s2sgrad.backends.support.cpu.elementary_pairs import (
    Pair,
    exact_product,
    exact_sum,
    precise_exp,
)
from s2sgrad.backends.support.cpu.elementary_tools import as_intrinsic, by_precision, fitted

__all__ = ["erf", "erfc", "erfcx", "log_ndtr", "ndtr"]

_C = 0.5641895835477563  # 1 / sqrt(pi)
# erf(x) / x - 1, in x ** 2 from 0 to 1.
_CENTRE = (
    """
    0.12837917 -0.37612626 0.11283594 -0.026854211 0.0051890872 -0.00080168643 7.875875e-05
    """,
    """
    0.12837916709551256 -0.37612638903183543 0.11283791670945006 -0.02686617064323777
    0.0052239776071164225 -0.0008548325975389692 0.00012055294904839716 -1.49247369074198e-05
    1.6447424703319065e-06 -1.620848380188456e-07 1.3720064546832111e-08 -7.795898827101144e-10
    """,
)
# ((x + C) erfcx(x) - C) / (w (1 - w)) for w = x / (x + 3), in 2 w - 1 from -1 to 1.
_TAIL = (
    """
    0.2952178 -0.35500535 0.2631547 -0.13426082 0.04300246 -0.0038874114 -0.0034230968 0.0012822776
    0.00017014558 -0.0001474221
    """,
    """
    0.29521781974404365 -0.3550053976830204 0.2631540540357951 -0.13425859806895762
    0.04300752818197834 -0.0039055208730667964 -0.003437365311962143 0.0013349825597179508
    0.0001867146807923745 -0.0002130623437912461 -7.157343919023491e-06 3.3834501483493486e-05
    6.913478000145851e-07 -5.822917191698606e-06 -4.458553415267053e-07 1.0478397171892474e-06
    2.0102662841949835e-07 -1.803202318019446e-07 -6.343007248383049e-08 2.5967198480823792e-08
    1.3543911060977255e-08 -2.5101244589625038e-09 -1.4737273791043534e-09 9.693737179925557e-11
    """,
)


def _bulge(x: Formula) -> Formula:
    """(x + C) erfcx(x) - C, for x >= 0. It is at most C / 5, and so its errors count for little."""
    x = x.clipped(None, 2.0**60)
    w = x / (x + 3)
    return (-w).fma(w, w) * fitted(w.fma(2, -1), by_precision(x, *_TAIL))


def _scaled_tail(x: Formula) -> Pair:
    """erfcx(x), for a finite x >= 0."""
    c = x.like(_C)
    return exact_sum(c, _bulge(x)) / exact_sum(x.where(x < c, c), c.where(x < c, x))


def _erf(x: Formula) -> Formula:
    a = abs(x).clipped(None, 6)
    centre = a.fma(fitted(a * a, by_precision(x, *_CENTRE)), a)
    tail = exp_of(-a * a).fma((_bulge(a) + _C) / (-a - _C), 1)
    return centre.where(a > 1, tail).intrinsic("copysign", x)


def _erfc(x: Formula) -> Formula:
    tail = precise_exp(exact_product(-x, x), _scaled_tail(abs(x)))
    return tail.where(x < 0, -tail + 2)


def _erfcx(x: Formula) -> Formula:
    tail = _scaled_tail(abs(x)).rounded().where(abs(x).equals(math.inf), 0)
    left = x.clipped(None, 0)
    return tail.where(x < 0, precise_exp(exact_product(left, left)).fma(2, -tail))


def _normal_tail(x: Formula) -> tuple[Pair, Pair]:
    """t and f for which ndtr(-|x|) = exp(t) * f."""
    whole = _scaled_tail(abs(x) * math.sqrt(0.5))
    return exact_product(x * -0.5, x), Pair(whole.high * 0.5, whole.low * 0.5)


def _ndtr(x: Formula) -> Formula:
    tail = precise_exp(*_normal_tail(x))
    return tail.where(x > 0, -tail + 1)


def _log_ndtr(x: Formula) -> Formula:
    exponent, factor = _normal_tail(x)
    right = exact_sum(x.like(1), -precise_exp(exponent, factor))
    high = right.high.where(x < 0, factor.high)
    logarithm = log_of(high, right.low.where(x < 0, factor.low) / high)
    return (-abs(logarithm)).where(x < 0, logarithm + exponent.high).where(x.equals(-math.inf), x)


erf, erfc, erfcx, ndtr, log_ndtr = map(as_intrinsic, (_erf, _erfc, _erfcx, _ndtr, _log_ndtr))
