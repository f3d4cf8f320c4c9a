"""Continuous distributions, at location 0 and scale 1."""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from s2sgrad.library.scipy.stats.families import Formula, define, whole_line
from s2sgrad.library.scipy.stats.kernels import like_beta, like_gamma

_LOG_2, _ROOT_2 = math.log(2), math.sqrt(2)


def _symmetric(cdf: Formula, ppf: Formula, log_cdf: Formula | None = None) -> dict[str, Any]:
    formulas = {
        "support": whole_line,
        "cdf": cdf,
        "sf": lambda z, *shapes: cdf(-z, *shapes),
        "ppf": ppf,
        "isf": lambda q, *shapes: -ppf(q, *shapes),
    }
    if log_cdf is None:
        return formulas
    return formulas | {"log_cdf": log_cdf, "log_sf": lambda z: log_cdf(-z)}


def _folded(tail: Formula, inverse: Formula) -> dict[str, Any]:
    """A symmetric distribution, from P(|Z| > z) and its inverse. `abs` would lose a slope at 0."""

    def cdf(z: Any, *shapes: Any) -> Any:
        beyond = tail(np.where(z < 0, -z, z), *shapes) / 2
        return np.where(z < 0, beyond, 1 - beyond)

    def ppf(q: Any, *shapes: Any) -> Any:
        return np.where(q < 0.5, -1, 1) * inverse(2 * np.where(q < 0.5, q, 1 - q), *shapes)

    return _symmetric(cdf, ppf)


def _by_hazard(hazard: Formula, inverse: Formula) -> dict[str, Any]:
    """A distribution's formulas, from its cumulative hazard -logsf and the inverse of that."""
    return {
        "cdf": lambda *arguments: -np.expm1(-hazard(*arguments)),
        "sf": lambda *arguments: np.exp(-hazard(*arguments)),
        "log_sf": lambda *arguments: -hazard(*arguments),
        "ppf": lambda q, *shapes: inverse(-np.log1p(-q), *shapes),
        "isf": lambda q, *shapes: inverse(-np.log(q), *shapes),
    }


def _log_normal(z: Any) -> Any:
    return -0.5 * z * z - 0.5 * math.log(2 * math.pi)


def _log_student(z: Any, df: Any) -> Any:
    spread = (df + 1) * np.log1p(z * z / df) + np.log(df)
    return np.where(np.isinf(df), _log_normal(z), -0.5 * spread - special.betaln(df / 2, 0.5))


def _student_moments(df: Any) -> tuple[Any, Any]:
    variance = np.where(df > 2, 1 / (1 - 2 / df), np.where(df > 1, np.inf, np.nan))
    return np.where(df > 1, 0.0, np.inf), variance


def _weibull_moments(c: Any) -> tuple[Any, Any]:
    mean = special.gamma(1 + 1 / c)
    return mean, special.gamma(1 + 2 / c) - mean**2


def _inverse_gamma_moments(a: Any) -> tuple[Any, Any]:
    return np.where(a > 1, 1 / (a - 1), np.inf), np.where(a > 2, 1 / (a - 1) ** 2 / (a - 2), np.inf)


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


define(
    stats.norm,
    log_density=_log_normal,
    **_symmetric(special.ndtr, special.ndtri, special.log_ndtr),
    moments=lambda: (0.0, 1.0),
)
define(
    stats.t,
    log_density=_log_student,
    **_symmetric(lambda z, df: special.stdtr(df, z), lambda q, df: special.stdtrit(df, q)),
    moments=_student_moments,
)
define(
    stats.cauchy,
    log_density=lambda z: -2 * np.log(np.hypot(1, z)) - math.log(math.pi),
    **_symmetric(lambda z: np.arctan2(1, -z) / math.pi, _cauchy_ppf),
    moments=lambda: (math.nan, math.nan),
)
define(
    stats.logistic,
    log_density=lambda z: special.log_expit(z) + special.log_expit(-z),
    **_symmetric(special.expit, special.logit, special.log_expit),
    moments=lambda: (0.0, math.pi**2 / 3),
)
define(
    stats.laplace,
    log_density=lambda z: -np.abs(z) - _LOG_2,
    **_folded(lambda z: np.exp(-z), lambda p: -np.log(p)),
    moments=lambda: (0.0, 2.0),
)
define(
    stats.gennorm,
    log_density=_log_gennorm,
    **_folded(_gennorm_tail, _gennorm_inverse),
    moments=lambda beta: (0.0, np.exp(special.gammaln(3 / beta) - special.gammaln(1 / beta))),
)
define(
    stats.gumbel_r,
    support=whole_line,
    log_density=lambda z: -z - np.exp(-z),
    cdf=lambda z: np.exp(-np.exp(-z)),
    sf=lambda z: -np.expm1(-np.exp(-z)),
    log_cdf=lambda z: -np.exp(-z),
    ppf=lambda q: -np.log(-np.log(q)),
    isf=lambda q: -np.log(-np.log1p(-q)),
    moments=lambda: (np.euler_gamma, math.pi**2 / 6),
)

define(
    stats.halfnorm,
    log_density=lambda z: _log_normal(z) + _LOG_2,
    cdf=lambda z: special.erf(z / _ROOT_2),
    sf=lambda z: special.erfc(z / _ROOT_2),
    ppf=lambda q: _ROOT_2 * special.erfinv(q),
    isf=lambda q: _ROOT_2 * special.erfcinv(q),
    moments=lambda: (math.sqrt(2 / math.pi), 1 - 2 / math.pi),
)
define(
    stats.lognorm,
    is_open=True,
    log_density=lambda z, s: _log_normal(np.log(z) / s) - np.log(z) - np.log(s),
    cdf=lambda z, s: special.ndtr(np.log(z) / s),
    sf=lambda z, s: special.ndtr(-np.log(z) / s),
    log_cdf=lambda z, s: special.log_ndtr(np.log(z) / s),
    log_sf=lambda z, s: special.log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * special.ndtri(q)),
    isf=lambda q, s: np.exp(-s * special.ndtri(q)),
    moments=lambda s: (np.exp(s * s / 2), np.exp(s * s) * np.expm1(s * s)),
)
define(
    stats.expon,
    log_density=np.negative,
    **_by_hazard(np.positive, np.positive),
    moments=lambda: (1.0, 1.0),
)
define(
    stats.weibull_min,
    **like_gamma(lambda z, c: (z, c - 1, np.log(c) - z**c)),
    **_by_hazard(np.power, lambda hazard, c: hazard ** (1 / c)),
    moments=_weibull_moments,
)
define(
    stats.gamma,
    **like_gamma(lambda z, a: (z, a - 1, -z - special.gammaln(a))),
    cdf=lambda z, a: special.gammainc(a, z),
    sf=lambda z, a: special.gammaincc(a, z),
    ppf=lambda q, a: special.gammaincinv(a, q),
    isf=lambda q, a: special.gammainccinv(a, q),
    moments=lambda a: (a, a),
)
define(
    stats.chi2,
    **like_gamma(lambda z, df: (z / 2, df / 2 - 1, -z / 2 - special.gammaln(df / 2) - _LOG_2)),
    cdf=lambda z, df: special.gammainc(df / 2, z / 2),
    sf=lambda z, df: special.gammaincc(df / 2, z / 2),
    ppf=lambda q, df: 2 * special.gammaincinv(df / 2, q),
    isf=lambda q, df: 2 * special.gammainccinv(df / 2, q),
    moments=lambda df: (df, 2 * df),
)
define(
    stats.invgamma,
    is_open=True,
    log_density=lambda z, a: -(a + 1) * np.log(z) - 1 / z - special.gammaln(a),
    cdf=lambda z, a: special.gammaincc(a, 1 / z),
    sf=lambda z, a: special.gammainc(a, 1 / z),
    ppf=lambda q, a: 1 / special.gammainccinv(a, q),
    isf=lambda q, a: 1 / special.gammaincinv(a, q),
    moments=_inverse_gamma_moments,
)

define(
    stats.uniform,
    support=lambda: (0.0, 1.0),
    log_density=lambda z: 0 * z,
    cdf=np.positive,
    sf=lambda z: 1 - z,
    ppf=np.positive,
    isf=lambda q: 1 - q,
    moments=lambda: (0.5, 1 / 12),
)
define(
    stats.beta,
    support=lambda a, b: (0.0, 1.0),
    **like_beta(lambda z, a, b: (z, a - 1, b - 1, -special.betaln(a, b))),
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: special.betaincc(a, b, z),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
    isf=lambda q, a, b: special.betainccinv(a, b, q),
    moments=lambda a, b: (a / (a + b), a * b / (a + b) ** 2 / (a + b + 1)),
)
