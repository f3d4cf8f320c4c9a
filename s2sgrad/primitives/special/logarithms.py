"""Products with a logarithm, which are zero where their factor is, and the logistic family."""

from importlib import import_module

import numpy as np

from s2sgrad.primitives.arithmetic import scale, unscale
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.functions import exp, expit, log, log1p
from s2sgrad.primitives.special.base import Special

xlogy = Special("xlogy", lambda x, y, z: log(y), lambda x, y, z: unscale(x, y), cost=25.0)
xlog1py = Special("xlog1py", lambda x, y, z: log1p(y), lambda x, y, z: unscale(x, 1 + y), cost=25.0)
entr = Special("entr", lambda x, y: -1 - log(x), cost=25.0)
rel_entr = Special("rel_entr", lambda x, y, z: log(x) - log(y) + 1, lambda x, y, z: -unscale(x, y))
kl_div = Special("kl_div", lambda x, y, z: log(x) - log(y), lambda x, y, z: 1 - unscale(x, y))

logit = Special("logit", lambda x, y: 1 / (x * (1 - x)), cost=30.0)
log_expit = Special("log_expit", lambda x, y: expit(-x), cost=45.0)
wrightomega = Special("wrightomega", lambda x, y: y / (1 + y))

# x ** a * exp(c), with no overflow in either factor. Composed of `exp` and `log`, it would lose
# its derivatives at x = 0.
gamma_kernel: Elementwise = Elementwise(
    "gamma_kernel",
    lambda x, a, c: np.exp(xlogy.function(a, x) + c),
    "np.exp(special.xlogy({1}, {0}) + {2})",
    lambda x, a, c, y, dx: scale(scale(a, gamma_kernel(x, a - 1, c)), dx),
    lambda x, a, c, y, da: scale(scale(y, log(x)), da),
    lambda x, a, c, y, dc: scale(y, dc),
    cpu="math.exp(scipy_special('xlogy', {1}, {0}) + {2})",
    cost=45.0,
)

# Likewise x ** a * (1 - x) ** b * exp(c).
beta_kernel: Elementwise = Elementwise(
    "beta_kernel",
    lambda x, a, b, c: gamma_kernel.function(x, a, xlog1py.function(b, -x) + c),
    "np.exp(special.xlogy({1}, {0}) + special.xlog1py({2}, -{0}) + {3})",
    lambda x, a, b, c, y, dx: scale(
        scale(a, beta_kernel(x, a - 1, b, c)) - scale(b, beta_kernel(x, a, b - 1, c)), dx
    ),
    lambda x, a, b, c, y, da: scale(scale(y, log(x)), da),
    lambda x, a, b, c, y, db: scale(scale(y, log1p(-x)), db),
    lambda x, a, b, c, y, dc: scale(y, dc),
    cpu="math.exp(scipy_special('xlogy', {1}, {0}) + scipy_special('xlog1py', {2}, -{0}) + {3})",
    cost=70.0,
)

# The principal branch of Lambert's function, where it is real.
lambert_w = Elementwise(
    "lambert_w",
    lambda x: import_module("scipy.special").lambertw(x).real,
    "special.lambertw({0}).real.copy()",
    lambda x, w, dx: scale(exp(-w) / (1 + w), dx),
    cpu="lambert_w({0})",
    cost=150.0,
)
