"""What the table of library functions leaves out: single precision, and extreme values."""

import numpy as np
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad.frontend.arrays.ufuncs import has_primitive
from s2sgrad.ir.nodes import PRIMITIVES

UFUNCS = [
    getattr(np, name)
    for name, primitive in PRIMITIVES.items()
    if has_primitive(getattr(np, name, None)) and primitive.differentiable
]


def test_compiled_rules_in_single_precision():
    def total(x, y):
        terms = np.zeros_like(x)
        for ufunc in UFUNCS:
            shifted = x + 1 if ufunc is np.arccosh else x
            terms = terms + (ufunc(shifted) if ufunc.nin == 1 else ufunc(x, y) * ufunc(y, x))
        return np.sum(terms)

    x = sample(5, low=0.2, high=0.9)
    single = sg.differentiate(total, target="cpu").grad(x.astype(np.float32), np.float32(0.47))
    assert single.dtype == np.float32
    assert_close(single, sg.differentiate(total, target="numpy").grad(x, 0.47), 1e-5)


def test_zero_times_infinity_is_zero_in_a_derivative(target):
    def masked(x, m):
        return np.sum(np.where(x > 0, np.sqrt(x), 0.0)) + (m @ x)[0]

    x, m = np.array([4.0, 0.0, -1.0, 1.0, 1.0]), np.full((5, 5), np.inf)
    m[0] = 1.0
    assert sg.differentiate(masked, target=target).grad(x, m).tolist() == [1.25, 1, 1, 1.5, 1.5]


def test_a_reciprocal_that_overflows_does_not_reach_the_result():
    def ratios(x, unit):
        total = 0.0
        for i in range(len(x)):
            total += 1e-20 * (x[i] / unit)
        return total

    gradient = sg.differentiate(ratios, target="cpu").grad(np.full(5, 1e-310), 1e-310)
    assert_close(gradient, np.full(5, 1e290))
