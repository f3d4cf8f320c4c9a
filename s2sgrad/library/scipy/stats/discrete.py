"""Distributions on the integers, at location 0."""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from s2sgrad.library.scipy.stats.families import define
from s2sgrad.library.scipy.stats.kernels import like_beta, like_gamma


def _log_ways(successes: Any, failures: Any) -> Any:
    """The log of the binomial coefficient. Differences of `gammaln` cancel for many trials."""
    return -np.log1p(successes + failures) - special.betaln(successes + 1, failures + 1)


define(
    stats.poisson,
    accepts=lambda mu: mu >= 0,
    **like_gamma(lambda k, mu: (mu, k, -mu - special.gammaln(k + 1))),
    cdf=lambda k, mu: special.gammaincc(k + 1, mu),
    sf=lambda k, mu: special.gammainc(k + 1, mu),
    moments=lambda mu: (mu, mu),
)
define(
    stats.bernoulli,
    accepts=lambda p: (p >= 0) & (p <= 1),
    support=lambda p: (0.0, 1.0),
    **like_beta(lambda k, p: (p, k, 1 - k, 0.0)),
    cdf=lambda k, p: 1 - p + 0 * k,
    sf=lambda k, p: p + 0 * k,
    moments=lambda p: (p, p * (1 - p)),
)
define(
    stats.binom,
    accepts=lambda n, p: (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1),
    support=lambda n, p: (0.0, n),
    **like_beta(lambda k, n, p: (p, k, n - k, _log_ways(k, n - k))),
    cdf=lambda k, n, p: special.betaincc(k + 1, np.floor(n) - k, p),
    sf=lambda k, n, p: special.betainc(k + 1, np.floor(n) - k, p),
    moments=lambda n, p: (n * p, n * p * (1 - p)),
)
define(
    stats.nbinom,
    accepts=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    **like_beta(lambda k, n, p: (p, n, k, -np.log(n + k) - special.betaln(n, k + 1))),
    cdf=lambda k, n, p: special.betainc(n, k + 1, p),
    sf=lambda k, n, p: special.betaincc(n, k + 1, p),
    moments=lambda n, p: (n * (1 - p) / p, n * (1 - p) / p**2),
)
define(
    stats.geom,
    accepts=lambda p: (p > 0) & (p <= 1),
    support=lambda p: (1.0, math.inf),
    **like_beta(lambda k, p: (p, 1.0, k - 1, 0.0)),
    cdf=lambda k, p: special.betainc(1, k, p),
    sf=lambda k, p: special.betaincc(1, k, p),
    log_sf=lambda k, p: k * np.log1p(-p),
    moments=lambda p: (1 / p, (1 - p) / p**2),
)
