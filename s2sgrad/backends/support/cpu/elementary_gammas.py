"""log(gamma(x)) and two derivatives in float64, with no branch for x >= 0. There, within 4 ulp.

Below 8, the recurrence leads to a polynomial on [1, 3], with the function's zeros divided out.
Each table interpolates at Chebyshev's nodes, as `mpmath.chebyfit` does. From 8 on, the series are
Stirling's.
"""

import functools
import math
from fractions import Fraction

from s2sgrad.backends.llvm.formulas import Formula
from s2sgrad.backends.support.cpu.elementary import log_of, sin_of, tan_of
from s2sgrad.backends.support.cpu.elementary_tools import (
    as_intrinsic,
    fitted,
    pieces_of,
    with_rare_case,
)

__all__ = ["gammaln", "psi", "trigamma"]

_FAR = 8
_ROOT = Fraction("-0.5383678550316376587373404576742786715318")  # psi(2 + _ROOT) = 0
# gammaln(2 + z) / (z (z + 1)), in z from -1 to 1.
_GAMMALN = """
    0.42278433509846713 -0.10031730167435392 0.03296500062115691 -0.012384192193371805
    0.004998641164627129 -0.0021081308339216706 0.0009153769240386907 -0.0004057073983775151
    0.0001825526153982638 -8.309511477709563e-05 3.816907658276083e-05 -1.7661767658452484e-05
    8.221234475942822e-06 -3.846858091533168e-06 1.811390687305907e-06 -8.545609089754404e-07
    3.9589404593628263e-07 -1.8784426446523814e-07 1.0420418266144353e-07 -4.9827532070022325e-08
    5.9105658529552364e-09 -2.7296358602805415e-09 1.619435923780315e-08 -7.842557719943835e-09
    -4.312495770458048e-09 2.098600215503294e-09 1.5746606982936875e-09 -7.639292345538346e-10
"""
# psi(2 + z) / (z - _ROOT), in z from -1 to 1.
_PSI = """
    0.7853075386041053 -0.2607389546830014 0.10899991701762626 -0.04955103291767291
    0.023447309597724546 -0.011338432553333682 0.005552254171350814 -0.0027395728831692795
    0.0013581421903714414 -0.000675313369799565 0.00033643237613001397 -0.00016781518722379916
    8.377966540530594e-05 -4.18462293193798e-05 2.0891708911122927e-05 -1.044106631983175e-05
    5.268719428968107e-06 -2.6338311326232417e-06 1.2119815782663144e-06 -6.059322794911275e-07
    4.6173797029062447e-07 -2.3086248082904934e-07 -5.642299489589738e-08 2.821220172079728e-08
    1.1540536833732169e-07 -5.7702592683718443e-08 -3.5705337307967805e-08 1.7852672193396242e-08
    1.02015451418936e-08 -5.1007702152681e-09
"""


@functools.cache
def _bernoulli(n: int) -> Fraction:
    earlier = sum(math.comb(n + 1, k) * _bernoulli(k) for k in range(n))
    return (Fraction(n == 0) - earlier) / (n + 1)


def _stirling(inverse: Formula, order: int) -> Formula:
    """The sum over even n >= 2 of B(n) (n + order - 2)! / n! * inverse ** (n - 2)."""
    terms = (
        _bernoulli(n) * math.factorial(n + order - 2) / math.factorial(n) for n in range(2, 22, 2)
    )
    return (inverse * inverse).polynomial(list(map(float, terms)))


def _descent(x: Formula) -> tuple[Formula, Formula, Formula]:
    """z in [-1, 1], p and dp/dx, where gamma(x) is gamma(2 + z) times p, or over p for x < 1."""
    z, product, slope = x - 2, x.like(1), x.like(0)
    for k in range(1, _FAR - 2):
        factor, steps = x - k, x > k + 2
        z = z.where(steps, z - 1)
        slope = slope.where(steps, slope.fma(factor, product))
        product = product.where(steps, product * factor)
    return z.where(x < 1, x - 1), product.where(x < 1, x), slope.where(x < 1, 1)


def _gammaln(x: Formula) -> Formula:
    (z, product, _), inverse = _descent(x), x.like(1) / x
    logarithm = log_of(product.where(x > _FAR, x))
    near = z.fma(z, z).fma(fitted(z, _GAMMALN), logarithm.where(x < 1, -logarithm))
    rest = inverse.fma(_stirling(inverse, 0), (math.log(2 * math.pi) - 1) / 2)
    return near.where(x > _FAR, (x - 0.5).fma(logarithm - 1, rest))


def _psi(x: Formula) -> Formula:
    (z, product, slope), (high, low) = _descent(x), pieces_of(x, _ROOT, 2)
    ratio = slope.where(x > _FAR, 1) / product.where(x > _FAR, x)
    near = (z - high - low).fma(fitted(z, _PSI), ratio.where(x < 1, -ratio))
    return near.where(x > _FAR, (-ratio).fma(ratio.fma(_stirling(ratio, 1), 0.5), log_of(x)))


def _trigamma(x: Formula) -> Formula:
    total, far = x.like(0), x.like(1) / (x + _FAR)
    for k in reversed(range(_FAR)):
        inverse = x.like(1) / (x + k)
        total = inverse.fma(inverse, total)
    return (far * far).fma(far.fma(_stirling(far, 2), 0.5), total) + far


def _from_pole(x: Formula) -> Formula:
    return x - x.intrinsic("rint")


def _reflected_psi(x: Formula) -> Formula:
    """For x < 0. The error is a few ulp of 1 or of the larger term, and the two may cancel."""
    gap = _from_pole(x)
    return (_psi(-x + 1) - x.like(math.pi) / tan_of(gap * math.pi)).where(gap.equals(0), math.nan)


def _reflected_trigamma(x: Formula) -> Formula:
    """For x < 0. Within 8 ulp."""
    ratio = x.like(math.pi) / sin_of(_from_pole(x) * math.pi)
    return ratio.fma(ratio, -_trigamma(-x + 1)).where(x.equals(-math.inf), math.inf)


gammaln = as_intrinsic(
    with_rare_case(_gammaln, lambda x: x < 0, lambda x: x.from_library("lgamma"))
)
psi = as_intrinsic(with_rare_case(_psi, lambda x: x < 0, _reflected_psi))
trigamma = as_intrinsic(with_rare_case(_trigamma, lambda x: x < 0, _reflected_trigamma))
