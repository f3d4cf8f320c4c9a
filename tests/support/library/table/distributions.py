"""`scipy.stats`. Tails have no derivative in most shape parameters, so those are constant there."""

import numpy as np
from scipy import stats

from s2sgrad.library.scipy.plumbing import private
from support.library.rows import row

CONTINUOUS = {
    **dict.fromkeys([stats.norm, stats.cauchy, stats.logistic, stats.laplace, stats.gumbel_r], ()),
    **dict.fromkeys([stats.halfnorm, stats.expon, stats.uniform], ()),
    **dict.fromkeys([stats.genextreme, stats.genpareto], (-0.2,)),
    **dict.fromkeys([stats.dgamma, stats.dweibull, stats.genlogistic, stats.powerlaw], (1.5,)),
    stats.f: (3.0, 7.0),
    stats.dpareto_lognorm: (0.3, 1.2, 1.5, 2.0),
    stats.truncnorm: (-0.9, 2.5),
    **dict.fromkeys([stats.t, stats.gamma, stats.chi2, stats.invgamma], (2.5,)),
    **dict.fromkeys([stats.gennorm, stats.weibull_min, stats.lognorm], (1.2,)),
    stats.beta: (1.5, 2.5),
}
# The parameters before the last, which is a probability or a rate.
DISCRETE = {
    **dict.fromkeys([stats.poisson, stats.bernoulli, stats.geom], ()),
    stats.binom: (3,),
    stats.nbinom: (2.5,),
}


def continuous(distribution, shapes):
    def call(x, y):
        moved = (shapes[0] + y, *shapes[1:]) if shapes else ()
        return distribution(*moved, scale=1 + y).pdf(x), distribution.cdf(x, *shapes)

    return _row(distribution, call)


def density(distribution):
    return _row(distribution, lambda x, y: distribution.logpdf(x, 1 + y))


def discrete(distribution, shapes):
    def call(x, p):
        k = np.floor(3 * x)
        return distribution(*shapes, p).pmf(k), distribution.cdf(k, *shapes, p)

    return _row(distribution, call)


def _row(distribution, call):
    """It covers the formulas that the distribution has or inherits, and the generic methods."""
    members = [x for kind in type(distribution).__mro__ for x in vars(kind).values()]
    return row((distribution, *members), "5", "", call=call, low=0.05, high=0.95)


def of_vectors(x, v):
    normal = stats.multivariate_normal.logpdf(x, v, x.T @ x + np.eye(3))
    return normal, stats.dirichlet(1 + v).pdf(x[:, :2].T / 3)


_VECTORS = [
    each for d in (stats.multivariate_normal, stats.dirichlet) for each in (d, d.pdf, d.logpdf)
]

_SKEWED = private("special._ufuncs", "_skewnorm_cdf")

ROWS = [
    row(tuple(_VECTORS), "53", "3", call=of_vectors, low=0.1),
    *(continuous(*each) for each in CONTINUOUS.items()),
    *map(density, [stats.invgauss, stats.rice, stats.skewnorm, stats.vonmises]),
    row(
        (*private("stats._continuous_distns", "_log_gauss_mass"), *_SKEWED),
        "5",
        call=lambda x: stats.skewnorm.cdf(x, 0.7) + stats.truncnorm.logcdf(0.1, x - 2, x + 2),
    ),
    *(discrete(*each) for each in DISCRETE.items()),
]
