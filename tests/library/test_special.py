"""Special functions at the points where a careless formula fails."""

import math

import mpmath
import numpy as np
import pytest
import scipy.special as sc
from support.checker import assert_close, check_value

import s2sgrad as sg

# A function, a point, and its first two derivatives there.
DELICATE = {
    "sinc": (lambda x: np.sinc(x), 0.0, 0.0, -(math.pi**2) / 3),
    "logaddexp": (lambda x: np.logaddexp(x, 1e17), 1e17, 0.5, 0.25),
    "expit": (lambda x: sc.expit(x), 45.0, math.exp(-45), -math.exp(-45)),
    "log_ndtr": (lambda x: sc.log_ndtr(x), -1e8, 1e8, -1.0),
    "dawsn": (lambda x: sc.dawsn(x), 1e8, -0.5e-16, 1e-24),
    "owens_t at h = 0": (lambda x: sc.owens_t(0, x), 1.0, 0.25 / math.pi, -0.25 / math.pi),
    "owens_t at a = inf": (
        lambda x: sc.owens_t(x, np.inf),
        1.0,
        -1 / math.sqrt(8 * math.pi * math.e),
        1 / math.sqrt(8 * math.pi * math.e),
    ),
    "rgamma": (lambda x: sc.rgamma(x), 0.0, 1.0, 2 * np.euler_gamma),
    "binom": (lambda x: sc.binom(x, 3), 0.0, 1 / 3, -1.0),
    "gammainc": (lambda x: sc.gammainc(2, x), 0.0, 0.0, 1.0),
    "betainc": (lambda x: sc.betainc(2, 1, x), 1.0, 2.0, 2.0),
    "exprel": (lambda x: sc.exprel(x), 0.0, 1 / 2, 1 / 3),
    "boxcox": (lambda x: sc.boxcox(math.e, x), 0.0, 1 / 2, 1 / 3),
    "j1": (lambda x: sc.j1(x), 0.0, 0.5, 0.0),
    "spherical_jn": (lambda x: sc.spherical_jn(0, x), 0.0, 0.0, -1 / 3),
    "ellipk": (lambda x: sc.ellipk(x), 0.0, math.pi / 8, 9 * math.pi / 64),
    "lpmv": (lambda x: sc.lpmv(2, 2, x), 1.0, -6.0, -6.0),
    "xlogy": (lambda x: sc.xlogy(0, x), 0.0, 0.0, 0.0),
    "logsumexp": (lambda x: sc.logsumexp([x, 0.0, -np.inf]), 0.0, 0.5, 0.25),
    "zero weight": (lambda x: sc.logsumexp([0.0, 0.0], b=[1.0, x]), 0.0, 1.0, -1.0),
}


@pytest.mark.parametrize("name", DELICATE)
def test_derivatives_at_delicate_points(name):
    function, point, *expected = DELICATE[name]
    actual = sg.differentiate(function, target="numpy").grad.value_and_grad(point)
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


def test_logsumexp_of_infinities_and_signed_weights():
    def sums(a, b):
        return sc.logsumexp(a, 1), sc.logsumexp(a, -1, b), sc.logsumexp(a, 1, b, return_sign=True)

    a = np.array([[-np.inf] * 3, [np.inf, 1, 2], [900, 900, 3], [np.nan, 0, 1]])
    check_value(sums, a, np.array([0.0, -1.0, 2.0]), target="numpy")
    assert sg.differentiate(lambda a: sc.logsumexp(a), target="numpy")(np.array([0, -40.0])) > 0


def test_dtypes_and_exact_counts():
    def values(x, n):
        exact = sc.comb(n, 2, exact=True), sc.perm(n, 2, exact=True), sc.factorial(n, exact=True)
        singles = sc.jv(1, x), sc.eval_legendre(n, x), sc.boxcox(x, 0), sc.softmax(x)
        return *exact, *singles, sc.gammaln(n), sc.spherical_jn(1, -n, derivative=True)

    check_value(values, np.array([0.25, 0.5], np.float32), 5, target="numpy")


def test_compiled_polygamma_at_and_between_its_poles():
    n, x = np.arange(4)[:, None], np.array([-3.0, -2.3, 0.0, 0.01, 7.0, 1e5, np.inf])
    f = sg.differentiate(lambda n, x: sc.polygamma(n, x), target="cpu")
    np.testing.assert_allclose(f(n, x), sc.polygamma(n, x), rtol=1e-12)


@pytest.mark.parametrize("order", [1, 2, 6, 20])
def test_compiled_polygamma_keeps_its_digits_on_both_sides(order):
    x = np.array([-200.3, -7.5, -1 + 1e-9, -1e-12, 1e-8, 1.5, 15.9, 53.0, 1e9])
    with mpmath.workdps(60):
        exact = [float(mpmath.psi(order, each)) for each in x]
    f = sg.differentiate(lambda n, x: sc.polygamma(n, x), target="cpu")
    np.testing.assert_allclose(f(np.full(len(x), order), x), exact, rtol=1e-14)


def test_a_parameter_without_a_rule_is_refused_only_if_it_varies():
    f = sg.differentiate(lambda v, x: sc.jv(v, x), target="numpy")
    with pytest.raises(sg.UnsupportedError, match="jv in its order"):
        f.grad(0.0, 2.0)
    assert_close(sg.grad(f, wrt=1)(0.0, 2.0), -sc.j1(2.0))
    with pytest.raises(sg.UnsupportedError, match="not whole"):
        sg.differentiate(lambda n: sc.eval_legendre(n, 0.5), target="numpy")(1.5)
