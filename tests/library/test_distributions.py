"""Every method of every distribution, inside and outside its support."""

import numpy as np
import pytest
from scipy import stats
from support.checker import assert_close, check, check_value, sample
from support.library.table.distributions import CONTINUOUS, DISCRETE

import s2sgrad as sg

POINTS = np.array([-np.inf, -2.0, 0.0, 0.3, 0.5, 1.0, 2.0, 3.0, 30.0, np.nan])


class Tilted(stats.rv_continuous):
    def _argcheck(self, c):
        return np.isfinite(c)

    def _pdf(self, x, c):
        return np.where(c == 0, 1.0, c * np.exp(c * x) / np.expm1(c))


class Shifted(type(stats.norm)):
    def _pdf(self, x):
        return super()._pdf(x - 1)


class Coin(stats.rv_discrete):
    def _pmf(self, k, p):
        return p**k * (1 - p) ** (1 - k)


TILTED, SHIFTED, COIN = Tilted(a=0, b=1, badvalue=-7.0), Shifted(), Coin(a=0, b=1)


def total(*parts):
    return sum([(1 + k) * np.sum(np.array(each)) for k, each in enumerate(parts)])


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
    "function",
    [
        lambda a: stats.gamma.cdf(1.0, a),
        lambda a: stats.landau(a).pdf(0.0),
        lambda a: stats.poisson_binom.pmf(1, [0.1, a / 3]),
        lambda a: stats.multivariate_normal.pdf([a, a], cov=np.ones((2, 2)), allow_singular=True),
        lambda a: SHIFTED.pdf(a),
    ],
)
def test_what_has_no_formula_is_refused(function):
    with pytest.raises(sg.UnsupportedError):
        sg.differentiate(function, target="numpy").grad(2.0)


def test_a_distribution_frozen_outside():
    prior, joint = stats.gamma(2, scale=1.5), stats.multivariate_normal(np.zeros(5), 2.0)

    def density(x, given):
        return np.sum(prior.logpdf(x) * given.cdf(x)) + joint.logpdf(x) * prior.entropy()

    check(density, sample(5, low=0.1), stats.norm(0.3, 2.0), target="numpy", order=1)


def test_distributions_of_the_users():
    frozen = TILTED(0.7, scale=2.0)

    def densities(x, c):
        own = TILTED.logpdf(x, c, scale=1.5), TILTED(c).cdf(x[0] / 3), frozen.pdf(x)
        return total(*own, COIN.logpmf([0, 1], c), COIN(c).cdf(0), TILTED.pdf(x, c, scale=-1))

    check(densities, sample(3, low=0.1), 0.4, target="numpy", order=1)


def test_a_slope_at_a_value_with_its_own_formula_is_right_or_nan():
    data = np.array([0.3, 1.2, 2.2, 0.4, 3.0])

    def smooth(c):
        extreme, pareto = stats.genextreme(c), stats.genpareto(c)
        quantiles = extreme.ppf(0.3), extreme.isf(0.3), pareto.ppf(0.3)
        values = extreme.logpdf(0.5), extreme.sf(0.5), pareto.pdf(0.5), pareto.cdf(0.5)
        return *values, *quantiles, *stats.yeojohnson(data - 1, c), *stats.yeojohnson(-data, c + 2)

    def singled_out(c):
        powers = stats.pmean(data, c), stats.boxcox_llf(c, data)
        return TILTED.pdf(0.2, c), stats.genextreme.mean(c), stats.pearson3.logpdf(0.5, c), *powers

    differences = np.subtract(smooth(1e-5), smooth(-1e-5)) / 2e-5
    assert_close(sg.differentiate(smooth, target="numpy").jvp(0.0, 1.0)[1], differences, 1e-7)
    values, slopes = sg.differentiate(singled_out, target="numpy").jvp(0.0, 1.0)
    assert_close(values, singled_out(0.0))
    assert np.isnan(slopes).all()


def test_the_other_methods():
    def summaries(p, x):
        frozen, theta = stats.lomax(5 + p[0], p[1], scale=p[2]), p * np.array([1, -1, 1])
        spread = frozen.entropy(), frozen.interval(0.9), stats.gamma.entropy(1 + x, scale=p[2])
        moments = frozen.stats("mvsk"), stats.dweibull.stats(1 + p[0], moments="vk")
        losses = stats.fisk.nnlf(theta, x), stats.poisson.nnlf([p[0], 0], [1, 2])
        return total(*spread, *moments, *losses)

    check(summaries, sample(3, low=0.1), sample(5, low=0.1), target="numpy", order=1)


def test_what_carries_no_derivative_is_left_to_scipy():
    dice, gaps = stats.rv_discrete(values=([0.5, 2], [0.3, 0.7])), np.array([1, 2, 5, np.nan])
    singular = stats.multivariate_normal(cov=np.ones((2, 2)), allow_singular=True)

    def weighted(x):
        compiled = (
            stats.landau(0.1).pdf(0.3),
            stats.poisson(2.0).ppf(0.4),
            stats.nct(3, 1).moment(2),
        )
        others = stats.gumbel_l(1.0).expect(np.cos), stats.lomax(2.0).a
        irregular = dice.pmf(0.5), stats.poisson_binom([0.1, 0.4]).pmf(1), singular.pdf([1, 1])
        return x * total(*compiled, *others, *irregular, stats.skew(gaps, nan_policy="omit"))

    check(weighted, 0.3, target="numpy", order=1)


def test_a_covariance_that_may_be_singular_and_is_not():
    def density(x):
        return stats.multivariate_normal.logpdf(x[:2], cov=np.eye(2) * x[2], allow_singular=True)

    check(density, sample(3, low=0.1), target="numpy", order=1)
