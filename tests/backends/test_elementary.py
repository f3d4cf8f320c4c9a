"""The vectorised elementary functions, against mpmath."""

import math
import re

import mpmath
import numpy as np
import pytest
from scipy import special
from support.checker import assert_close
from support.exporting import exported

import s2sgrad as sg

EXACT = {
    np.exp: mpmath.exp,
    np.exp2: lambda x: mpmath.mpf(2) ** x,
    np.expm1: mpmath.expm1,
    np.log: mpmath.log,
    np.log2: lambda x: mpmath.log(x, 2),
    np.log1p: mpmath.log1p,
    np.sin: mpmath.sin,
    np.cos: mpmath.cos,
    np.tan: mpmath.tan,
    np.sinh: mpmath.sinh,
    np.cosh: mpmath.cosh,
    np.tanh: mpmath.tanh,
    special.expit: lambda x: 1 / (1 + mpmath.exp(-x)),
}


def points(dtype):
    """Every binade, the ordinary range, the edges of overflow, and near multiples of pi / 2."""
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    exponents = random.uniform(limits.minexp - limits.nmant, limits.maxexp - 0.01, 300)
    edges = np.log([float(limits.max), float(limits.tiny), float(limits.smallest_subnormal)])
    parts = [
        2.0**exponents,
        *(random.uniform(0, top, 200) for top in (1.5, 45, 800)),
        1 + random.normal(0, 1e-3, 50),
        np.abs(edges[:, None] + random.uniform(-1.5, 1.5, 30)).ravel(),
        np.pi / 2 * np.floor(2 ** random.uniform(0, 34, 150)),
    ]
    return np.concatenate([*parts, *(-each for each in parts)]).astype(dtype)


def specials(dtype):
    limits = np.finfo(dtype)
    positive = [0, np.inf, np.nan, 1, limits.max, limits.tiny, limits.smallest_subnormal]
    return np.array([*positive, *np.negative(positive)], dtype)


def ulps(actual, exact):
    with np.errstate(all="ignore"):
        rounded = actual.dtype.type(float(exact))
    if not np.isfinite(rounded) or not np.isfinite(actual):
        return 0 if actual == rounded else np.inf
    below = np.nextafter(abs(rounded), actual.dtype.type(0))
    return abs(mpmath.mpf(float(actual)) - exact) / float(np.spacing(below))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("function", EXACT, ids=lambda each: each.__name__)
def test_within_four_ulp(function, dtype):
    compiled, x = sg.differentiate(lambda x: function(x), target="cpu"), points(dtype)
    x = x[x > -(function is np.log1p)] if "log" in function.__name__ else x
    results = compiled(x)
    assert f"= {function.__name__}(" in compiled.source()
    # mpmath would take for ever over e ** 1e300.
    reach = 2000 if "exp" in function.__name__ or function.__name__.endswith("h") else np.inf
    with mpmath.workprec(120):
        exact = [
            EXACT[function](mpmath.mpf(each)) for each in np.clip(x.astype(float), -reach, reach)
        ]
        assert max(map(ulps, results, exact)) <= 4
    with np.errstate(all="ignore"):
        actual, wanted = compiled(specials(dtype)), function(specials(dtype))
    np.testing.assert_allclose(actual, wanted, rtol=4 * np.finfo(dtype).eps)
    assert (np.signbit(actual) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_logaddexp(dtype):
    compiled = sg.differentiate(lambda x, y: np.logaddexp(x, y), target="cpu")
    x, y = (each.ravel() for each in np.meshgrid(specials(dtype), specials(dtype)))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(x, y), np.logaddexp(x, y), rtol=4 * np.finfo(dtype).eps)
    x = np.linspace(-60, 60, 300, dtype=dtype)
    with mpmath.workprec(120):
        exact = [mpmath.log1p(mpmath.exp(float(each))) for each in x]
        assert max(map(ulps, compiled(x, 0 * x), exact)) <= 4


def trigamma(x):
    return special.polygamma(1, x)


def log_ndtr(x):
    return mpmath.log(mpmath.ncdf(x)) if x < 0 else mpmath.log1p(-mpmath.ncdf(-x))


# Each has its exact form, and the interval in which that is real and quick.
WITH_DOMAINS = {
    np.log10: (mpmath.log10, 0, np.inf),
    np.cbrt: (lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), -np.inf, np.inf),
    np.arcsin: (mpmath.asin, -1, 1),
    np.arccos: (mpmath.acos, -1, 1),
    np.arctan: (mpmath.atan, -np.inf, np.inf),
    np.arcsinh: (mpmath.asinh, -np.inf, np.inf),
    np.arccosh: (mpmath.acosh, 1, np.inf),
    np.arctanh: (mpmath.atanh, -1, 1),
    special.erf: (mpmath.erf, -1e6, 1e6),
    special.erfc: (mpmath.erfc, -1e6, 1e6),
    special.erfcx: (lambda x: mpmath.erfc(x) * mpmath.exp(x * x), -1e6, 1e6),
    special.ndtr: (mpmath.ncdf, -1e6, 1e6),
    special.log_ndtr: (log_ndtr, -1e6, 1e6),
    special.gammaln: (mpmath.loggamma, 0, np.inf),
    special.psi: (mpmath.digamma, 0, np.inf),
    trigamma: (lambda x: mpmath.psi(1, x), 0, 1e20),
}
OF_TWO = {np.power: mpmath.power, np.hypot: mpmath.hypot, np.arctan2: mpmath.atan2}


def in_lanes(function, *operands):
    """Calls it on enough copies of the operands to fill vectors, and to leave some over."""
    ours = (lambda x: function(x)) if len(operands) == 1 else (lambda x, y: function(x, y))
    compiled, count = sg.differentiate(ours, target="cpu"), len(operands[0])
    results = compiled(*(np.resize(each, count + 2048) for each in operands))
    assert "in vrange(" in compiled.source()
    assert "support.cpu.elementary" in compiled.source()
    np.testing.assert_array_equal(results, np.resize(results[:count], len(results)))
    return results[:count]


def assert_same_specials(actual, wanted):
    limits = np.finfo(actual.dtype)
    np.testing.assert_allclose(actual, wanted, 4 * limits.eps, 2 * limits.smallest_subnormal)
    assert (np.signbit(actual) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("function", WITH_DOMAINS, ids=lambda each: each.__name__)
def test_within_four_ulp_on_its_domain(function, dtype):
    (exact, low, high), random = WITH_DOMAINS[function], np.random.default_rng(0)
    zeros = np.outer([1, 2, 1.4616321449683623], 1 + 0.5 ** np.arange(1, 54, 3) * [[1], [-1]])
    x = np.concatenate([points(dtype)[::3], random.uniform(0, 10, 150), zeros.ravel()]).astype(
        dtype
    )
    x = x[(low < x) & (x < high)]
    with mpmath.workprec(120):
        wanted = [exact(mpmath.mpf(float(each))) for each in x]
        assert max(map(ulps, in_lanes(function, x), wanted)) <= 4
    x = specials(dtype)
    if function is special.gammaln:
        # Unlike the C library's, SciPy's is inf at a subnormal number, and may be -inf at -inf.
        x = x[(abs(x) != np.finfo(dtype).smallest_subnormal) & (x != -np.inf)]
    actual = in_lanes(function, x)
    with np.errstate(all="ignore"):
        assert_same_specials(actual, function(x.astype(float)).astype(actual.dtype))


def test_gamma_functions_of_negative_numbers():
    x = np.random.default_rng(0).uniform(-30, 3, 200)
    with mpmath.workprec(120):
        wanted = [mpmath.loggamma(each).real for each in x]
        assert max(map(ulps, in_lanes(special.gammaln, x), wanted)) <= 8
        assert max(map(ulps, in_lanes(trigamma, x), [mpmath.psi(1, each) for each in x])) <= 8
        wanted = [float(mpmath.digamma(each)) for each in x]
    np.testing.assert_allclose(in_lanes(special.psi, x), wanted, rtol=1e-15, atol=3e-15)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("function", OF_TWO, ids=lambda each: each.__name__)
def test_functions_of_two_numbers(function, dtype):
    x, random = points(dtype), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        if function is np.power:
            # The results span the whole range, and go beyond it at both ends.
            y = random.uniform(-1.2, 1.05, len(x)) * np.log(np.finfo(dtype).max) / np.log(abs(x))
            y = np.where(x < 0, np.rint(y), y).astype(dtype)
        else:
            near = x * random.uniform(-3, 3, len(x))
            y = np.where(random.random(len(x)) < 0.5, near, random.permutation(x)).astype(dtype)
    x, y = (each[np.isfinite(y) & (x != 0) & (y != 0)] for each in (x, y))
    with mpmath.workprec(120):
        wanted = map(OF_TWO[function], x.tolist(), y.tolist())
        limit = 4 if function is np.arctan2 else 1
        assert max(map(ulps, in_lanes(function, x, y), wanted)) <= limit
    grid = np.append(specials(dtype), np.array([0.5, -0.5, 2, -2, 3, -3, 2**23 + 1], dtype))
    x, y = (each.ravel() for each in np.meshgrid(grid, grid))
    with np.errstate(all="ignore"):
        assert_same_specials(in_lanes(function, x, y), function(x, y))


@pytest.mark.parametrize("function", [special.xlogy, special.xlog1py], ids=["xlogy", "xlog1py"])
def test_products_with_a_logarithm(function):
    x, y = (
        each.ravel() for each in np.meshgrid([0, -0.0, 0.3, -2, np.inf, np.nan], specials(float))
    )
    assert_same_specials(in_lanes(function, x, y), function(x, y))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_exact_results_are_exact(dtype):
    def check(function, wanted, *operands):
        wanted, *operands = (np.array(x, dtype) for x in np.broadcast_arrays(wanted, *operands))
        np.testing.assert_array_equal(in_lanes(function, *operands), wanted)

    whole, x, limits = np.arange(1.0, 250), points(dtype), np.finfo(dtype)
    cases = [(b**k, b, k) for b in range(-40, 41) for k in range(54) if abs(b**k) < 2**limits.nmant]
    cases += [(b, b * b, 0.5) for b in whole] + [(each, each, 1) for each in x]
    cases += [(2.0**k, 2, k) for k in range(limits.minexp - limits.nmant, limits.maxexp)]
    check(np.power, *np.array(cases, float).T)
    decades = np.arange(-int(np.log10(limits.max)) + 1, np.log10(limits.max)).astype(int)
    check(np.log10, decades, [float(f"1e{k}") for k in decades])
    check(np.cbrt, -whole, -(whole**3))
    check(np.hypot, whole**2 + 1, whole**2 - 1, 2 * whole)
    check(np.arctan2, np.pi * np.array([0.25, 0.5, 1, -0.75]), [1, 1, 0, -1], [1, 0, -1, -1])
    check(np.arccos, [0, np.pi / 2, np.pi], [1, 0, -1])
    check(special.erfc, [1, 1, 2, 0], [0, 1e-30, -10, 30])
    check(special.ndtr, [0.5, 1, 0], [0, 10, -40])
    check(special.gammaln, 0, [1, 2])


def test_a_constant_operand_does_not_widen_single_precision():
    x = np.linspace(0.1, 30, 100, dtype=np.float32)
    both = in_lanes(lambda x: 1.7**x - x**1.7, x)
    base = np.full_like(x, 1.7)
    np.testing.assert_array_equal(both, in_lanes(np.power, base, x) - in_lanes(np.power, x, base))


def test_operands_with_no_vector_form():
    def f(n, x):
        return n**n, special.polygamma(2, x)

    n, x = np.arange(3000) % 16, np.linspace(0.5, 9, 3000)
    powers, slopes = sg.differentiate(f, target="cpu")(n, x)
    np.testing.assert_array_equal(powers, n**n)
    assert_close(slopes, special.polygamma(2, x))


def every_family(x):
    total = 0.0
    for i in range(len(x)):
        t = x[i]
        total += t ** (t + 1) + math.hypot(t, 2) + np.cbrt(t) + math.log10(t) + math.atan2(t, -2)
        total += math.asin(t) + math.acosh(1 + t) + math.asinh(t) + math.atanh(t) + math.erf(t)
        total += special.ndtr(t) + special.log_ndtr(-t) + math.lgamma(t - 1) + special.psi(t)
    return total


def test_derivatives_run_in_lanes_and_can_be_exported(tmp_path):
    live, x = (
        sg.differentiate(every_family, target="cpu").value_and_grad,
        np.linspace(0.1, 0.9, 3000),
    )
    wanted = sg.differentiate(every_family, target="numpy").value_and_grad(x)
    assert_close(live(x), wanted)
    code = re.sub("#.*", "", live.source())
    assert "in vrange(" in code
    assert not re.search(r"scipy_special\(|polygamma\(|math\.(?!sqrt)", code)
    assert_close(exported(live, tmp_path, x)(x), wanted)
