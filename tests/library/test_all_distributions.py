"""Each of SciPy's univariate distributions, at ordinary points and at those that it singles out."""

import warnings

import numpy as np
import pytest
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete
from support.checker import assert_close

import s2sgrad as sg

# All the formulas of these are compiled code, or they have no parameter that could move.
_COMPILED = """genhyperbolic geninvgauss irwinhall ksone kstwo kstwobign landau levy_stable ncf nct
studentized_range tukeylambda nchypergeom_fisher nchypergeom_wallenius poisson_binom skellam zipf
zipfian hypergeom nhypergeom randint"""
_COMPILED_TAILS = "cosine ncx2 rice vonmises vonmises_line"
# Incomplete gamma and beta functions, Bessel functions and 2F1 have no derivative in a parameter.
_FIXED_SHAPES = "gausshyper ncx2"
_FIXED_IN_TAILS = """beta betaprime chi chi2 dgamma erlang f gamma gausshyper gengamma gennorm
halfgennorm invgamma jf_skew_t loggamma nakagami pearson3 rdist t"""
# Their quantiles are roots of the cdf, which are slow to find.
_SEARCHED = "dpareto_lognorm gausshyper norminvgauss recipinvgauss rel_breitwigner skewnorm wald"
SHAPES = {
    name: shapes
    for name, shapes in reversed(distcont + distdiscrete)
    if isinstance(name, str) and name not in _COMPILED.split()
}
CASES = [
    (name, method)
    for name in sorted(SHAPES)
    for method in ("logpdf", "cdf", "ppf")
    if method == "logpdf" or name not in _COMPILED_TAILS.split()
    if method != "ppf" or hasattr(getattr(stats, name), "pdf")
]
STEP = 1e-6


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


class Case:
    """A method as a function of points and of one vector: moving shapes, location and scale."""

    def __init__(self, name, method):
        self.family, shapes = getattr(stats, name), SHAPES[name]
        is_discrete = hasattr(self.family, "pmf")
        fixed = _FIXED_SHAPES if method == "logpdf" else _FIXED_IN_TAILS
        kinds = () if name in fixed.split() else self.family._shape_info()
        self.moving = moving = [k for k, each in enumerate(kinds) if not each.integrality]
        self.start = np.array([shapes[k] for k in moving] + ([] if is_discrete else [0, 1]), float)
        call = getattr(self.family, method.replace("pdf", "pmf") if is_discrete else method)
        shares = np.array([0.21, 0.47, 0.83])

        def function(p, x, call=call):
            given = [p[moving.index(k)] if k in moving else v for k, v in enumerate(shapes)]
            return call(x, *given) if is_discrete else call(x, *given, loc=p[-2], scale=p[-1])

        # Some examples have the very shapes that have formulas of their own.
        self.ordinary = self.start + 0.01
        self.points = (
            shares if method == "ppf" else function(self.ordinary, shares, self.family.ppf)
        )
        self.function = function
        self.compiled = sg.differentiate(lambda p, x: function(p, x), wrt="p", target="numpy")

    def slopes(self, p, x):
        """The values, the Jacobian, and its estimates from the left and from the right."""
        value, pullback = self.compiled.vjp(p, x)
        jacobian = np.array([pullback(each) for each in np.eye(len(x))]).T
        left, right = (
            np.array(
                [(self.function(p + h * e, x) - self.function(p, x)) / h for e in np.eye(len(p))]
            )
            for h in (-STEP, 2 * STEP)
        )
        return value, jacobian, left, right


@pytest.mark.parametrize(("name", "method"), CASES)
def test_values_and_slopes(name, method):
    case = Case(name, method)
    p = case.ordinary
    value, jacobian, left, right = case.slopes(p, case.points)
    assert_close(value, case.function(p, case.points), 1e-9)
    assert_close(jacobian, (2 * left + right) / 3, 1e-5, floor=0.1)
    edges = np.array([-10.0, 0.0, 1.0, np.nan] if method != "ppf" else [-1.0, 0.0, 1.0, np.nan])
    for p in case.start, np.append(case.start[:-1], -1.0):
        expected = case.function(p, edges)
        np.testing.assert_allclose(case.compiled.vjp(p, edges)[0], expected, 1e-9, 1e-14)
    if method != "ppf" or name not in _SEARCHED.split():
        check_special_points(case, [0.5] if method == "ppf" else [0.0, 1.0])


def check_special_points(case, points):
    starts = [
        np.where(np.arange(len(case.start)) == k, shape, case.start)
        for k in range(len(case.moving))
        for shape in (0.0, 1.0, 2.0)
    ]
    special = np.append(points, case.points[0])
    for p in [
        each for each in (case.start, *starts) if np.isfinite(case.function(each, special)).any()
    ]:
        assert_right_or_nan(*case.slopes(p, special)[1:], p)


def assert_right_or_nan(jacobian, left, right, p):
    """Where both sides agree, or only one exists, no other finite slope will do."""
    left, right = np.where(np.isnan(left), right, left), np.where(np.isnan(right), left, right)
    is_smooth = np.abs(left - right) < 1e-3 * np.abs(right) + 1e-4
    is_judged = is_smooth & np.isfinite(jacobian) & (np.abs(right) < 1e3)
    np.testing.assert_allclose(jacobian[is_judged], right[is_judged], 1e-2, 1e-3, err_msg=str(p))


def test_two_of_one_class_share_no_stored_translation():
    def compiled(family):
        return sg.differentiate(lambda x: family.logpdf(x, 4.0), target="numpy")

    for family in stats.vonmises, stats.vonmises_line, type(stats.vonmises)(a=-20, b=-11):
        assert compiled(family)(-10.0) == pytest.approx(family.logpdf(-10.0, 4.0))
