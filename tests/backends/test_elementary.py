"""The vectorised elementary functions, against mpmath."""

import mpmath
import numpy as np
import pytest
from scipy import special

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
