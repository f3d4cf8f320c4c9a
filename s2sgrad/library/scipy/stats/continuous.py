"""Formulas of continuous distributions, where SciPy's are compiled or lose a slope or digits.

Those of `norm` only spare the commonest distribution the reading of SciPy's source.
"""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from s2sgrad.library.intrinsics import from_source
from s2sgrad.library.registry import implements
from s2sgrad.library.scipy.plumbing import private
from s2sgrad.library.scipy.stats.formulas import Formula, define
from s2sgrad.library.scipy.stats.kernels import like_beta, like_gamma

_LOG_2, _ROOT_2, _ROOT_HALF_PI = math.log(2), math.sqrt(2), math.sqrt(math.pi / 2)


def _from_log(logpdf: Formula) -> dict[str, Any]:
    return {"logpdf": logpdf, "pdf": lambda *arguments: np.exp(logpdf(*arguments))}


def _symmetric(cdf: Formula, ppf: Formula, log_cdf: Formula | None = None) -> dict[str, Any]:
    formulas = {
        "cdf": cdf,
        "sf": lambda z, *shapes: cdf(-z, *shapes),
        "ppf": ppf,
        "isf": lambda q, *shapes: -ppf(q, *shapes),
    }
    if log_cdf is None:
        return formulas
    return formulas | {"logcdf": log_cdf, "logsf": lambda z: log_cdf(-z)}


def _folded(tail: Formula, inverse: Formula) -> dict[str, Any]:
    """A symmetric distribution, from P(|Z| > z) and its inverse. `abs` would lose a slope at 0."""

    def cdf(z: Any, *shapes: Any) -> Any:
        beyond = tail(np.where(z < 0, -z, z), *shapes) / 2
        return np.where(z < 0, beyond, 1 - beyond)

    def ppf(q: Any, *shapes: Any) -> Any:
        return np.where(q < 0.5, -1, 1) * inverse(2 * np.where(q < 0.5, q, 1 - q), *shapes)

    return _symmetric(cdf, ppf)


def _log_normal(z: Any) -> Any:
    return -0.5 * z * z - 0.5 * math.log(2 * math.pi)


def _log_student(z: Any, df: Any) -> Any:
    spread = (df + 1) * np.log1p(z * z / df) + np.log(df)
    return np.where(np.isinf(df), _log_normal(z), -0.5 * spread - special.betaln(df / 2, 0.5))


def _log_gennorm(z: Any, beta: Any) -> Any:
    # Only for beta <= 1 is there a kink. Otherwise `abs` would lose the curvature at 0.
    size = np.where((z == 0) & (beta > 1), z, np.abs(z))
    return -(size**beta) - special.gammaln(1 + 1 / beta) - _LOG_2


def _gennorm_tail(z: Any, beta: Any) -> Any:
    # The slope of the incomplete gamma function is infinite where the power underflows.
    is_small = z**beta < 1e-18
    beyond = special.gammaincc(1 / beta, np.where(is_small, 1, z**beta))
    return np.where(is_small, 1 - z / special.gamma(1 + 1 / beta), beyond)


def _gennorm_inverse(p: Any, beta: Any) -> Any:
    near = (1 - p) * special.gamma(1 + 1 / beta)
    is_small = near**beta < 1e-18
    beyond = special.gammainccinv(1 / beta, np.where(is_small, 0.5, p)) ** (1 / beta)
    return np.where(is_small, near, beyond)


def _cauchy_ppf(q: Any) -> Any:
    # Each form keeps the digits of a different part of the range.
    is_central = np.abs(q - 0.5) < 0.25
    return np.where(is_central, np.tan(np.pi * (q - 0.5)), -1 / np.tan(np.pi * (q - np.rint(q))))


def _log_skewed_logistic(z: Any, c: Any) -> Any:
    return np.log(c) + c * special.log_expit(z) + special.log_expit(-z)


def _scaled_i0(x: Any) -> Any:
    """`i0e` for x >= 0, with its slope from the right at 0."""
    is_small = x < 1
    near = np.where(is_small, x, 0)
    return np.where(is_small, special.i0(near) * np.exp(-near), special.i0e(x))


def _log_von_mises(z: Any, kappa: Any) -> Any:
    return -2 * kappa * np.sin(z / 2) ** 2 - np.log(2 * math.pi * _scaled_i0(kappa))


def _fisher_ppf(q: Any, dfn: Any, dfd: Any) -> Any:
    share, rest = special.betaincinv(dfn / 2, dfd / 2, q), special.betainccinv(dfd / 2, dfn / 2, q)
    return dfd * share / (dfn * rest)


def _double(kernel: Formula) -> dict[str, Any]:
    """A density |z| ** (shape - 1) * exp(c) / 2, where `kernel` gives c for |z|."""

    def parts(z: Any, shape: Any) -> Any:
        # Only up to a power of 1 is there a kink. Otherwise `abs` would lose the curvature at 0.
        size = np.where((z == 0) & (shape > 2), z, np.abs(z))
        return size, shape - 1, kernel(size, shape) - _LOG_2

    return like_gamma(parts)


def _by_search(distribution: Any) -> Formula:
    """SciPy's generic quantile, which is a root of the cdf and has the derivative of one."""
    return lambda *arguments: from_source(stats.rv_continuous._ppf, distribution, *arguments)


define(
    stats.norm,
    **_from_log(_log_normal),
    **_symmetric(special.ndtr, special.ndtri, special.log_ndtr),
)
define(
    stats.t,
    **_from_log(_log_student),
    **_symmetric(lambda z, df: special.stdtr(df, z), lambda q, df: special.stdtrit(df, q)),
)
define(
    stats.cauchy,
    **_from_log(lambda z: -2 * np.log(np.hypot(1, z)) - math.log(math.pi)),
    **_symmetric(lambda z: np.arctan2(1, -z) / math.pi, _cauchy_ppf),
)
define(
    stats.logistic,
    **_from_log(lambda z: special.log_expit(z) + special.log_expit(-z)),
    **_symmetric(special.expit, special.logit, special.log_expit),
)
define(
    stats.laplace,
    **_from_log(lambda z: -np.abs(z) - _LOG_2),
    **_folded(lambda z: np.exp(-z), lambda p: -np.log(p)),
)
define(
    stats.gennorm,
    **_from_log(_log_gennorm),
    **_folded(_gennorm_tail, _gennorm_inverse),
)

define(
    stats.weibull_min,
    **like_gamma(lambda z, c: (z, c - 1, np.log(c) - z**c)),
)
define(
    stats.gamma,
    **like_gamma(lambda z, a: (z, a - 1, -z - special.gammaln(a))),
)
define(
    stats.chi2,
    **like_gamma(lambda z, df: (z / 2, df / 2 - 1, -z / 2 - special.gammaln(df / 2) - _LOG_2)),
    cdf=lambda z, df: special.gammainc(df / 2, z / 2),
    sf=lambda z, df: special.gammaincc(df / 2, z / 2),
    ppf=lambda q, df: 2 * special.gammaincinv(df / 2, q),
    isf=lambda q, df: 2 * special.gammainccinv(df / 2, q),
)

define(
    stats.beta,
    **like_beta(lambda z, a, b: (z, a - 1, b - 1, -special.betaln(a, b))),
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: special.betaincc(a, b, z),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
    isf=lambda q, a, b: special.betainccinv(a, b, q),
)
define(
    stats.f,
    cdf=lambda z, dfn, dfd: special.betainc(dfn / 2, dfd / 2, dfn * z / (dfn * z + dfd)),
    sf=lambda z, dfn, dfd: special.betainc(dfd / 2, dfn / 2, dfd / (dfn * z + dfd)),
    ppf=_fisher_ppf,
)
define(stats.dgamma, **_double(lambda z, a: -z - special.gammaln(a)))
define(
    stats.dweibull,
    **_double(lambda z, c: np.log(c) - z**c),
    **_folded(lambda z, c: np.exp(-(z**c)), lambda p, c: (-np.log(p)) ** (1 / c)),
)
define(
    stats.genlogistic,
    **_from_log(_log_skewed_logistic),
    ppf=lambda q, c: -np.log(np.expm1(-np.log(q) / c)),
)
define(
    stats.skewnorm,
    **_from_log(lambda z, a: _LOG_2 + _log_normal(z) + special.log_ndtr(a * z)),
    ppf=_by_search(stats.skewnorm),
)
define(stats.invgauss, ppf=_by_search(stats.invgauss))
define(stats.powerlaw, sf=lambda z, a: -np.expm1(a * np.log(z)))
define(stats.rice, pdf=lambda z, b: z * np.exp(-((z - b) ** 2) / 2) * _scaled_i0(z * b))
define(stats.vonmises, **_from_log(_log_von_mises))


def _log1p_over(c: Any, z: Any) -> Any:
    """log1p(c z) / c, which is smooth through c = 0. A test for that would make its slope NaN."""
    product = np.where(np.isnan(c * z), 0, c * z)
    is_small = np.abs(product) < 0.5
    near = z / special.exprel(np.log1p(np.where(is_small, product, 0)))
    return np.where(is_small, near, np.log1p(product) / np.where(is_small, 1, c))


def _log_extreme(z: Any, c: Any) -> Any:
    power = _log1p_over(c, -z)
    at_end = np.where((z == 1) & (c == z), 0.0, -np.inf)
    return np.where(np.isinf(power), at_end, (1 - c) * power - np.exp(power))


def _log_pareto(z: Any, c: Any) -> Any:
    return np.where((z == 1) & (c == -z), 0.0, -(1 + c) * _log1p_over(c, z))


define(
    stats.genextreme,
    logpdf=_log_extreme,
    logcdf=lambda z, c: -np.exp(_log1p_over(c, -z)),
    ppf=lambda q, c: -special.boxcox(-np.log(q), c),
    isf=lambda q, c: -special.boxcox(-np.log1p(-q), c),
)
define(
    stats.genpareto,
    logpdf=_log_pareto,
    logsf=lambda z, c: -_log1p_over(c, z),
    cdf=lambda z, c: -np.expm1(-_log1p_over(c, z)),
    sf=lambda z, c: np.exp(-_log1p_over(c, z)),
)


def _log_double_pareto_cdf(x: Any, u: Any, s: Any, a: Any, b: Any) -> Any:
    """SciPy takes the logarithm of the tails' difference, and loses its slope where that is 0."""
    z = (np.log(x) - u) / s
    bulk = special.log_ndtr(z)
    upper, lower = (
        np.exp(special.log_ndtr(side * z - rate * s) + rate * s * (rate * s / 2 - side * z) - bulk)
        for side, rate in ((1, a), (-1, b))
    )
    return bulk + np.log1p((a * lower - b * upper) / (a + b))


define(stats.dpareto_lognorm, logcdf=_log_double_pareto_cdf)


def _log_normal_mass(a: Any, b: Any) -> Any:
    """log(ndtr(b) - ndtr(a)). SciPy takes the difference through a complex logarithm."""
    is_right = a > 0
    low, high = np.where(is_right, -b, a), np.where(is_right, -a, b)
    top = special.log_ndtr(high)
    aside = top + np.log(-np.expm1(special.log_ndtr(low) - top))
    return np.where(high > 0, np.log1p(-special.ndtr(low) - special.ndtr(-high)), aside)


def _inverse_log_ndtr(y: Any) -> Any:
    """For y up to about log(1/2). Where `exp` underflows, Newton's steps converge at once."""
    is_far = y < -700
    target = np.where(is_far, y, -700)
    z = -np.sqrt(-2 * target)
    for _ in range(4):
        z = z - (special.log_ndtr(z) - target) * special.erfcx(-z / _ROOT_2) * _ROOT_HALF_PI
    return np.where(is_far, z, special.ndtri(np.exp(np.where(is_far, -1, y))))


def _truncated_ppf(q: Any, a: Any, b: Any) -> Any:
    mass = _log_normal_mass(a, b)
    below = np.logaddexp(special.log_ndtr(a), np.log(q) + mass)
    above = np.logaddexp(special.log_ndtr(-b), np.log1p(-q) + mass)
    is_left = below < above
    return np.where(is_left, 1, -1) * _inverse_log_ndtr(np.where(is_left, below, above))


implements(*private("stats._continuous_distns", "_log_gauss_mass"))(_log_normal_mass)
define(stats.truncnorm, ppf=_truncated_ppf, isf=lambda q, a, b: -_truncated_ppf(q, -b, -a))


@implements(*private("special._ufuncs", "_skewnorm_cdf"))
def _skewed_normal_cdf(x: Any, loc: Any, scale: Any, a: Any) -> Any:
    """SciPy integrates the density where this has lost its digits."""
    z = (x - loc) / scale
    return special.ndtr(z) - 2 * special.owens_t(z, a)
