"""Every method of every distribution, inside and outside its support."""

import numpy as np
import pytest
from scipy import stats
from support.checker import assert_close, check, check_value, sample
from support.library.table.distributions import CONTINUOUS, DISCRETE

import s2sgrad as sg

POINTS = np.array([-np.inf, -2.0, 0.0, 0.3, 0.5, 1.0, 2.0, 3.0, 30.0, np.nan])


def name_of(distribution):
    return distribution.name


def assert_same(function, *arguments):
    with np.errstate(all="ignore"):
        expected = function(*arguments)
    actual = sg.differentiate(function, target="numpy")(*arguments)
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-10, atol=1e-15, strict=True)


@pytest.mark.parametrize("distribution", CONTINUOUS, ids=name_of)
def test_continuous_distributions(distribution):
    shapes = CONTINUOUS[distribution]

    def methods(x, loc, scale):
        d = distribution(*shapes, loc, scale=scale)
        tails = d.cdf(x), d.sf(x), d.logcdf(x), d.logsf(x), d.ppf(x), d.isf(x)
        return *tails, d.pdf(x), d.logpdf(x), d.mean(), d.var(), d.std(), d.median()

    assert_same(methods, POINTS[:, None], np.array([0.0, -0.5, 0.0]), np.array([1.0, 2.0, -1.0]))


@pytest.mark.parametrize("distribution", DISCRETE, ids=name_of)
def test_discrete_distributions(distribution):
    shapes = DISCRETE[distribution]

    def methods(k, p):
        d = distribution(*shapes, p, loc=-1)
        tails = d.cdf(k), d.sf(k), d.logcdf(k), d.logsf(k)
        return *tails, d.pmf(k), d.logpmf(k), d.mean(), d.var(), d.std()

    assert_same(methods, POINTS[:, None], np.array([0.3, 0.9]))


def test_arguments_bind_as_in_scipy():
    def densities(x):
        return stats.gamma.pdf(scale=2, a=[1, 2], x=x), stats.binom.pmf(k=1, p=x, n=3)

    check_value(densities, np.float32(0.25), target="numpy")
    with pytest.raises(TypeError):
        sg.differentiate(lambda x: stats.gamma.pdf(x), target="numpy")(1.0)


def test_the_forms_of_multivariate_arguments():
    def densities(x, shares):
        normal, alpha = stats.multivariate_normal, [1.0, 2.0, 3.0]
        diagonal = normal.pdf(x, x[0], shares), normal(x[0], cov=2).logpdf(x[1])
        return *diagonal, normal.logpdf(x[0], 0.5), stats.dirichlet.logpdf(shares, alpha)

    assert_same(densities, np.linspace(0, 1, 18).reshape(6, 3), np.array([0.2, 0.3, 0.5]))


def test_slopes_at_the_edge_and_outside_of_the_support():
    def masses(p):
        outside = stats.lognorm.pdf(p - 1, 0.5)
        return stats.binom.pmf(np.arange(3), 2, p), stats.poisson.pmf(1, p), outside

    slopes = sg.differentiate(masses, target="numpy").jvp(0.0, 1.0)[1]
    assert_close(slopes, ([-2.0, 2.0, 0.0], 1.0, 0.0))


def test_folded_distributions_are_smooth_at_their_centre():
    def centre(x):
        return stats.laplace.cdf(x), stats.gennorm.cdf(x, 2), stats.gennorm.ppf(x + 0.5, 2)

    slopes = sg.differentiate(centre, target="numpy").jvp(0.0, 1.0)[1]
    assert_close(slopes, (0.5, np.pi**-0.5, np.pi**0.5))
    assert sg.differentiate(lambda x: stats.gennorm.logpdf(x, 2), target="numpy").grad.grad(0) == -2


@pytest.mark.parametrize(
    "function", [lambda a: stats.gamma.cdf(1.0, a), lambda a: stats.norm(a).entropy()]
)
def test_what_has_no_formula_is_refused(function):
    with pytest.raises(sg.UnsupportedError):
        sg.differentiate(function, target="numpy").grad(2.0)


def test_a_distribution_frozen_outside():
    prior, joint = stats.gamma(2, scale=1.5), stats.multivariate_normal(np.zeros(5), 2.0)

    def density(x, given):
        return np.sum(prior.logpdf(x) * given.cdf(x)) + joint.logpdf(x) * prior.entropy()

    check(density, sample(5, low=0.1), stats.norm(0.3, 2.0), target="numpy", order=1)
