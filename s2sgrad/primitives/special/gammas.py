"""The gamma and beta functions, complete and incomplete."""

import math
from collections.abc import Callable

from s2sgrad.ir.nodes import FLOAT, Value, const
from s2sgrad.primitives.functions import cos, exp, isinf, log, log1p
from s2sgrad.primitives.logic import select
from s2sgrad.primitives.special.base import Special
from s2sgrad.primitives.special.logarithms import beta_kernel, gamma_kernel


def _times_psi(y: Value, z: Value, reflected: Callable[[Value], Value]) -> Value:
    """`y * psi(z)` for y = c / gamma(z), which is finite at the poles of psi (DLMF 5.5.3, 5.5.4).

    `reflected(w)` gives c * gamma(w), for w = 1 - z.
    """
    is_left = z <= 0
    residue = reflected(select(is_left, 1 - z, 1)) * cos(math.pi * z)
    return y * psi(select(is_left, 1 - z, z)) - select(is_left, residue, 0)


def _beta_slope(a: Value, b: Value, y: Value) -> Value:
    return y * psi(a) - _times_psi(y, a + b, lambda w: gamma(a) * gamma(b) * gamma(w))


def _binom_term(n: Value, k: Value, y: Value) -> Value:
    return _times_psi(y, k + 1, lambda w: beta(n + 1, w))


def _gamma_density(a: Value, x: Value) -> Value:
    return gamma_kernel(x, a - 1, select(isinf(x), -math.inf, -x) - gammaln(a))


def _beta_density(a: Value, b: Value, x: Value) -> Value:
    return beta_kernel(x, a - 1, b - 1, -betaln(a, b))


def _student_density(df: Value, t: Value) -> Value:
    exponent = -0.5 * ((df + 1) * log1p(t * t / df) + log(df)) - betaln(df / 2, 0.5)
    return exp(select(isinf(df), -0.5 * (t * t + math.log(2 * math.pi)), exponent))


gamma: Special = Special("gamma", lambda x, y: y * psi(x), cpu="math.gamma({0})", cost=40.0)
gammaln = Special("gammaln", lambda x, y: psi(x), cpu="math.lgamma({0})", cost=40.0)
loggamma = Special("loggamma", lambda x, y: psi(x))
rgamma = Special("rgamma", lambda x, y: -_times_psi(y, x, gamma))
gammasgn = Special("gammasgn", lambda x, y: const(0, FLOAT))
psi: Special = Special("psi", lambda x, y: polygamma(1, x))
# For orders from 1 on.
polygamma: Special = Special(
    "polygamma",
    "order",
    lambda n, x, y: polygamma(n + 1, x),
    source="special.polygamma({0}, {1})[()]",
    cpu="polygamma({0}, {1})",
)

beta: Special = Special("beta", _beta_slope, lambda a, b, y: _beta_slope(b, a, y))
betaln = Special("betaln", lambda a, b, y: psi(a) - psi(a + b), lambda a, b, y: psi(b) - psi(a + b))
binom = Special(
    "binom",
    lambda n, k, y: y * psi(n + 1) - _binom_term(n, n - k, y),
    lambda n, k, y: _binom_term(n, n - k, y) - _binom_term(n, k, y),
)

_SHAPE = "shape parameter"
gammainc = Special("gammainc", _SHAPE, lambda a, x, y: _gamma_density(a, x))
gammaincc = Special("gammaincc", _SHAPE, lambda a, x, y: -_gamma_density(a, x))
gammaincinv = Special("gammaincinv", _SHAPE, lambda a, p, x: 1 / _gamma_density(a, x))
gammainccinv = Special("gammainccinv", _SHAPE, lambda a, p, x: -1 / _gamma_density(a, x))
betainc = Special("betainc", _SHAPE, _SHAPE, lambda a, b, x, y: _beta_density(a, b, x))
betaincc = Special("betaincc", _SHAPE, _SHAPE, lambda a, b, x, y: -_beta_density(a, b, x))
betaincinv = Special("betaincinv", _SHAPE, _SHAPE, lambda a, b, p, x: 1 / _beta_density(a, b, x))
betainccinv = Special("betainccinv", _SHAPE, _SHAPE, lambda a, b, p, x: -1 / _beta_density(a, b, x))
stdtr = Special("stdtr", "degrees of freedom", lambda df, t, p: _student_density(df, t))
stdtrit = Special("stdtrit", "degrees of freedom", lambda df, p, t: 1 / _student_density(df, t))
