"""Formulas of discrete distributions, where SciPy's are compiled or lose a slope at an edge."""

from typing import Any

import numpy as np
from scipy import special, stats

from s2sgrad.library.scipy.stats.formulas import Formula, define
from s2sgrad.library.scipy.stats.kernels import like_beta, like_gamma


def _log_ways(successes: Any, failures: Any) -> Any:
    """The log of the binomial coefficient. Differences of `gammaln` cancel for many trials."""
    return -np.log1p(successes + failures) - special.betaln(successes + 1, failures + 1)


def _stepped(tail: Formula) -> Formula:
    return lambda z, *shapes: tail(np.floor(z), *shapes)


define(
    stats.poisson,
    **like_gamma(lambda k, mu: (mu, k, -mu - special.gammaln(k + 1)), "pmf"),
    cdf=_stepped(lambda k, mu: special.gammaincc(k + 1, mu)),
    sf=_stepped(lambda k, mu: special.gammainc(k + 1, mu)),
)
define(
    stats.bernoulli,
    **like_beta(lambda k, p: (p, k, 1 - k, 0.0), "pmf"),
    cdf=_stepped(lambda k, p: 1 - p + 0 * k),
    sf=_stepped(lambda k, p: p + 0 * k),
)
define(
    stats.binom,
    **like_beta(lambda k, n, p: (p, k, n - k, _log_ways(k, n - k)), "pmf"),
    cdf=_stepped(lambda k, n, p: special.betaincc(k + 1, np.floor(n) - k, p)),
    sf=_stepped(lambda k, n, p: special.betainc(k + 1, np.floor(n) - k, p)),
)
define(
    stats.nbinom,
    **like_beta(lambda k, n, p: (p, n, k, -np.log(n + k) - special.betaln(n, k + 1)), "pmf"),
    cdf=_stepped(lambda k, n, p: special.betainc(n, k + 1, p)),
    sf=_stepped(lambda k, n, p: special.betaincc(n, k + 1, p)),
)
define(
    stats.geom,
    **like_beta(lambda k, p: (p, 1.0, k - 1, 0.0), "pmf"),
    cdf=_stepped(lambda k, p: special.betainc(1, k, p)),
    sf=_stepped(lambda k, p: special.betaincc(1, k, p)),
)
