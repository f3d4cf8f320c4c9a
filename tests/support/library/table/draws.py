import random

import numpy as np
from numpy.random import Generator, RandomState

from s2sgrad.library.random.draws import methods
from support.library.rows import row


def in_both(names, draw, *shapes, **bounds):
    """`draw(rng, ...)` for each class of generator. A last draw shows where the stream stands."""

    def call(*arguments):
        new, old = np.random.default_rng(1), RandomState(2)
        return draw(new, *arguments) * new.random() + draw(old, *arguments) * old.random()

    covers = tuple(each for name in names.split() for each in methods(name))
    return row(covers, *shapes, call=call, **bounds)


def each_of(names, *parameters):
    """Plain draws that take the same parameters."""
    each = tuple(names.split())

    def draw(rng, x):
        return x * sum([getattr(rng, name)(*parameters, size=len(x)) for name in each])

    return in_both(names, draw, "5")


def located(rng, x, y):
    return rng.normal(x, y) + rng.laplace(x) + rng.gumbel(scale=y) + rng.logistic(1, y, (2, len(y)))


def scaled(rng, x, y):
    spread = rng.exponential(y) + rng.rayleigh(y) + rng.gamma(0.7, y) + rng.lognormal(x, y)
    return spread + rng.uniform(-x, y)


def correlated(rng, mean, root):
    return rng.multivariate_normal(mean, root @ root.T + np.eye(3), 2)


def selected(rng, x):
    rows, items = x.copy(), [np.sum(x), 1.0, np.sum(x * x)]
    rng.shuffle(rows)
    rng.shuffle(items)
    return rows * items + rng.permutation(x) + rng.choice(x[0], 3) * rng.choice(3, p=[0, 0.5, 0.5])


def counted(rng, x):
    counts = rng.multinomial(9, [0.3, 0.2, 0.5], 2) + rng.hypergeometric(4, 5, 3)
    return counts + x * rng.dirichlet([1, 2, 3]) + rng.triangular(0, 1, 3)


def legacy(x):
    np.random.seed(len(x))
    first = np.random.rand(len(x)) * x + np.random.randn() + np.random.randint(1, 9)
    rng = RandomState()
    rng.seed(4)
    return first + np.random.ranf() + np.random.sample((2, 1)) * rng.randn(2, len(x))


BITS = np.random.MT19937, np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64


def from_bits(x):
    return x * sum([Generator(kind(3)).integers(9, size=len(x)) for kind in BITS])


def pythons_own(x, y):
    random.seed(5)
    items = [x, y, x * y]
    random.shuffle(items)
    total = random.gauss(x, y) + random.normalvariate(x, y) + random.lognormvariate(x, y)
    total += random.uniform(x, y) + random.expovariate(y) + random.random() + random.triangular()
    total += random.betavariate(1, 2) + random.gammavariate(1, 2) + random.paretovariate(3)
    total += random.vonmisesvariate(0, 1) + random.weibullvariate(1, 2)
    total += random.randint(1, 6) + random.randrange(6) + random.choice(items)
    return total + np.array(random.sample(items, 2)) * random.choices(items, [1, 2, 3], k=2)


PYTHONS_OWN = """seed shuffle gauss normalvariate lognormvariate uniform expovariate random
triangular betavariate gammavariate paretovariate vonmisesvariate weibullvariate randint randrange
choice sample choices"""
LEGACY = np.random.seed, np.random.ranf, np.random.sample, RandomState, RandomState.seed

ROWS = [
    in_both("normal laplace gumbel logistic", located, "n", "n", low=0.2),
    in_both("exponential rayleigh gamma lognormal uniform", scaled, "5", "", low=0.2),
    in_both("multivariate_normal", correlated, "3", "33"),
    in_both("shuffle permutation choice", selected, "53"),
    in_both("multinomial hypergeometric dirichlet triangular", counted, "3"),
    each_of("random standard_normal standard_exponential standard_cauchy"),
    each_of("chisquare pareto power standard_t standard_gamma weibull poisson zipf", 3.0),
    each_of("beta f noncentral_chisquare vonmises wald binomial negative_binomial", 4, 0.5),
    each_of("geometric logseries", 0.3),
    each_of("noncentral_f", 3, 4, 1),
    row(
        (
            *LEGACY,
            RandomState.rand,
            RandomState.randn,
            RandomState.randint,
            *methods("random_sample"),
        ),
        call=legacy,
    ),
    row((Generator, Generator.integers, np.random.default_rng, *BITS), call=from_bits),
    row(tuple(getattr(random, x) for x in PYTHONS_OWN.split()), "", "", call=pythons_own, low=0.2),
]
