"""`scipy.stats`. Tails have no derivative in most shape parameters, so those are constant there."""

import numpy as np
from scipy import stats

from support.library.rows import row

_SHARED = ["cdf", "sf", "logcdf", "logsf", "mean", "var", "std"]
CONTINUOUS_METHODS = [*_SHARED, "pdf", "logpdf", "ppf", "isf", "median"]
DISCRETE_METHODS = [*_SHARED, "pmf", "logpmf"]
CONTINUOUS = {
    **dict.fromkeys([stats.norm, stats.cauchy, stats.logistic, stats.laplace, stats.gumbel_r], ()),
    **dict.fromkeys([stats.halfnorm, stats.expon, stats.uniform], ()),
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

    return _row(distribution, CONTINUOUS_METHODS, call)


def discrete(distribution, shapes):
    def call(x, p):
        k = np.floor(3 * x)
        return distribution(*shapes, p).pmf(k), distribution.cdf(k, *shapes, p)

    return _row(distribution, DISCRETE_METHODS, call)


def _row(distribution, methods, call):
    covers = (distribution, *(getattr(distribution, name) for name in methods))
    return row(covers, "5", "", call=call, low=0.05, high=0.95)


def of_vectors(x, v):
    normal = stats.multivariate_normal.logpdf(x, v, x.T @ x + np.eye(3))
    return normal, stats.dirichlet(1 + v).pdf(x[:, :2].T / 3)


_VECTORS = [
    each for d in (stats.multivariate_normal, stats.dirichlet) for each in (d, d.pdf, d.logpdf)
]

ROWS = [
    row(tuple(_VECTORS), "53", "3", call=of_vectors, low=0.1),
    *(continuous(*each) for each in CONTINUOUS.items()),
    *(discrete(*each) for each in DISCRETE.items()),
]
