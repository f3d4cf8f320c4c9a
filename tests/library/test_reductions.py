"""Options, dtypes, errors and ties of reductions, sorting, statistics and calculus."""

import numpy as np
import pytest
from support.checker import assert_close, check, check_value, sample

import s2sgrad as sg

SPECIAL = np.array([0.5, np.nan, -1.0, np.inf, 0.5, np.nan, -np.inf, 2.0])
TIED = np.array([2.0, 5.0, 5.0, 1.0, 5.0, 1.0])


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8, bool])
def test_dtypes_are_numpys(dtype):
    def results(a):
        totals = a.sum(0), a.sum(dtype=a.dtype), a.prod(0), a.cumsum(), np.cumprod(a, 0, a.dtype)
        moments = a.mean(0), a.std(), np.median(a), np.nanmean(a), np.cov(a), np.average(a)
        return totals, moments, np.diff(a), np.convolve(a[0], a[1]), np.unique(a), a.argmax(1)

    check_value(results, sample(3, 5, low=0, high=9).astype(dtype), target="numpy")


def test_nan_wins_a_search_and_sorts_last(target):
    def order(x):
        ordered = np.sort(x)
        places = np.searchsorted(ordered, x), np.searchsorted(ordered, x, "right")
        return ordered, np.argsort(x, stable=True), places, x.argmax(), x[2:5].argmin()

    check_value(order, SPECIAL, target=target)


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_nan_and_infinity_in_statistics():
    def results(x):
        knots = np.arange(len(x))
        on_grid = np.interp(np.arange(-1, 17) / 2, knots, x), np.gradient(x, knots)
        counted = np.unique(x, return_counts=True), np.histogram(x, [-1, 0.5, 2]), np.isin(x, x)
        return on_grid, counted, np.median(x), np.nanmedian(x), np.nanmax(x[1:2])

    check_value(results, SPECIAL, target="numpy")


def test_complex_numbers():
    def parts(x, y):
        z = x + 1j * y
        results = np.cumsum(z), np.cumprod(z), np.prod(z), np.var(z), np.correlate(z, z[:3])
        return [(np.real(each), np.imag(each)) for each in results]

    check_value(parts, sample(5), sample(5, seed=1), target="numpy")


def test_every_method_for_quantiles():
    def quantiles(x):
        discrete = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
        averaged = ("midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf")
        methods = (*discrete, *averaged, "weibull", "median_unbiased", "normal_unbiased")
        return [np.quantile(x, np.arange(25) / 24, method=method) for method in methods]

    check_value(quantiles, sample(6), target="numpy")


def test_options_that_the_table_leaves_out():
    def results(a, x):
        rows = np.unique(a > 0, return_inverse=True, axis=0), np.average(a, (1, 0), a.T + 2)
        weighted = np.cov(a, rowvar=False, fweights=[1, 2, 1, 3, 1]), np.var(a, 0, correction=0.5)
        windows = np.convolve(x[:4], x, "same"), np.correlate(x[:4], x, "same")
        return rows, weighted, windows, np.interp(3 * a, x, x * x, period=1.5), np.gradient(a)

    check_value(results, sample(5, 2), sample(7), target="numpy")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: np.maximum.reduce(x), [0, 1 / 3, 1 / 3, 0, 1 / 3, 0]),
        (lambda x: np.sort(x)[0], [0, 0, 0, 1, 0, 0]),
        (lambda x: x[np.argmax(x)], [0, 1, 0, 0, 0, 0]),
        (lambda x: np.unique(x)[-1], [0, 1, 0, 0, 0, 0]),
        (lambda x: np.std(x[1:3]), [0, 0, 0, 0, 0, 0]),
        (lambda x: np.interp(x[0], [0, 2, 3], [0, 2, 5]), [3, 0, 0, 0, 0, 0]),
    ],
)
def test_slopes_at_ties(function, expected):
    assert_close(sg.differentiate(function, target="numpy").grad(TIED), expected)


def test_products_with_zeros_to_second_order():
    def products(x):
        return np.prod(x) + np.sum(np.sin(np.cumprod(x))) + np.prod(x[2:])

    check(products, np.array([1.5, 0.0, -2.0, 0.0, 0.5, 3.0, 0.7]), target="numpy")


def test_long_float32_sums_keep_their_digits(target):
    def totals(a):
        return a.sum(), a.sum(0), a.T.sum(1)

    a = np.full((500_000, 2), 0.1, np.float32)
    assert_close(sg.differentiate(totals, target=target)(a), totals(a.astype(float)), 1e-6)


def test_results_share_no_memory_with_the_argument():
    def overwritten(x):
        for result in (np.cumsum(x), np.sort(x), np.prod(x, ()), np.maximum.accumulate(x)):
            result[0] = 9.0
        return x

    check_value(overwritten, sample(1), target="numpy")


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: np.prod(x, axis=1), np.exceptions.AxisError),
        (lambda x: np.max(x, where=x > 0), ValueError),
        (lambda x: np.subtract.reduce(x[:0]), ValueError),
        (lambda x: np.partition(x, 6), ValueError),
        (lambda x: np.digitize(x, x), ValueError),
        (lambda x: np.bincount(x), TypeError),
        (lambda x: np.average(x, weights=0 * x), ZeroDivisionError),
        (lambda x: np.percentile(x, 101), ValueError),
        (lambda x: np.nanargmax(x * np.nan), ValueError),
        (lambda x: np.add.reduceat(x, [6]), IndexError),
    ],
)
def test_errors_are_numpys(function, error):
    for each in (function, sg.differentiate(function, target="numpy")):
        with pytest.raises(error):
            each(TIED)


def test_rules_for_choosing_bins_are_refused():
    with pytest.raises(sg.UnsupportedError, match="bins"):
        sg.differentiate(lambda x: np.histogram(x, "auto"), target="numpy")(TIED)
