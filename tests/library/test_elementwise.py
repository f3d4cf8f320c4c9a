"""Dtypes, special values and errors of NumPy's composed elementwise functions."""

import numpy as np
import pytest
from support.checker import check_value

import s2sgrad as sg

EDGES = np.array([0.0, -0.0, 1.0, -2.5, 1e-320, 8 - 2**-50, 1.7e308, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint64])
def test_dtypes_are_numpys(dtype):
    def values(x):
        unary = np.square(x), np.reciprocal(x), np.fabs(x), np.radians(x), np.sinc(x), np.modf(x)
        binary = np.fmax(x, 2), np.heaviside(x, 1), np.float_power(x, 2), np.ldexp(x, 2)
        return *unary, *binary, np.round(x, -1), np.clip(x, 2, 70000), np.select([x > 2], [x], 1)

    check_value(values, np.array([1, 2, 7, 15, 26], dtype), target="numpy")


def test_special_values_are_exact():
    def values(x):
        y = x[:, None]
        tests = np.signbit(x), np.isneginf(x), np.isclose(x, y, equal_nan=True)
        parts = np.modf(x), np.frexp(x), np.ldexp(x, -1030), np.spacing(x)
        return *tests, *parts, np.fmin(x, y), np.heaviside(x, y), np.nan_to_num(x, posinf=3)

    with np.errstate(all="ignore"):
        np.testing.assert_equal(sg.differentiate(values, target="numpy")(EDGES), values(EDGES))


def test_only_what_numpy_writes_to_is_written():
    def writes(x, y):
        np.positive(x)[0] = np.clip(x, None, None)[1] = np.nan_to_num(x)[2] = 7.0
        np.nan_to_num(y, copy=False, posinf=1.0, neginf=-1.0)
        return y.clip(max=0.5, out=y)

    check_value(writes, np.zeros(5), EDGES, target="numpy")


def test_a_missing_value_passes_the_slope_on_and_a_tie_shares_it():
    f = sg.differentiate(lambda x, y: np.sum(np.fmax(x, y)), target="numpy")
    assert f.grad(np.ones(3), np.array([np.nan, 1.0, 2.0])).tolist() == [1.0, 0.5, 0.0]


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: np.clip(x, 0), TypeError),
        (lambda x: np.gcd(x, 2), TypeError),
        (lambda x: np.select([x], [x]), TypeError),
        (lambda x: np.select([x > 0], [x, x]), ValueError),
        (lambda x: np.piecewise(x, [x > 0], [1, 2, 3]), ValueError),
    ],
)
def test_errors_are_numpys(function, error):
    for each in (function, sg.differentiate(function, target="numpy")):
        with pytest.raises(error):
            each(np.ones(5))
