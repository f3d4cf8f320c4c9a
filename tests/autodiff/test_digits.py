"""A derivative loses no digits in a long sum, and shows an overflow."""

import numpy as np
import pytest
from scipy import special, stats

import s2sgrad as sg


def gathered(table, index):
    return np.mean(table[index])


def picked_one_by_one(table, index):
    total = 0.0
    for i in index:
        total += table[i] / len(index)
    return total


def scaled_one_by_one(table, index):
    first, second, total = table[0], table[1], 0.0
    for i in index:
        total += (first * (1 - i) + second * i) * np.float32(1 / len(index))
    return total


@pytest.mark.parametrize("function", [gathered, picked_one_by_one, scaled_one_by_one])
def test_a_much_used_float32_element_gets_its_whole_gradient(function, target):
    count = 4_000_000 if target == "cpu" or function is gathered else 100_000
    index = (np.arange(count) % 2).astype(np.int8)
    gradient = sg.differentiate(function, target=target).grad(np.ones(9, np.float32), index)
    assert gradient.dtype == np.float32
    np.testing.assert_allclose(gradient[:2], 0.5, rtol=1e-6)


OVERFLOWS = [
    (lambda z: np.sum(np.log1p(np.exp(z))), np.float32([89.0])),
    (lambda z: -np.log(special.softmax(z)[0]), np.float32([0, 120])),
    (lambda m: -np.sum(np.log(stats.norm.pdf(np.array([1.0, 50.0]), m[0]))), np.zeros(1)),
]


@pytest.mark.parametrize(("function", "x"), OVERFLOWS)
def test_a_derivative_through_an_overflow_is_not_finite(function, x, target):
    f = sg.differentiate(function, target=target)
    forward = f.jvp(x, np.ones_like(x))[1], sg.jacobian(f, mode="forward")(x)
    for derivative in (f.grad(x), f.vjp(x)[1](1.0), *forward):
        assert not np.isfinite(derivative).all()


def test_an_infinite_result_with_no_cotangent_does_no_harm():
    _, pullback = sg.differentiate(np.log, target="numpy").vjp(np.arange(5.0))
    assert pullback(np.array([0.0, 1, 0, 0, 0])).tolist() == [0, 1, 0, 0, 0]


def gather_in_a_branch(w, x, at):
    return (w[at] * x).sum() if w[0] > 0 else w[0]


def loop_in_a_branch(w, x, at):
    total = np.float32(0)
    if w[0] > 0:
        for k in range(len(x)):
            total += w[at[k]] * x[k]
    return total


def whole_matrix(w, x, at):
    total = np.float32(0)
    for k in range(len(x)):
        total += (w * x[k]).sum()
    return total


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (gather_in_a_branch, 2),
        (loop_in_a_branch, 20),
        (whole_matrix, (5, 5)),
        (lambda w, x, at: (np.cumsum(w) * x).sum(), 10**6),
    ],
)
def test_long_float32_sums_of_any_shape_and_place(function, shape):
    x, at = np.full(10**6, 0.1, np.float32), np.zeros(10**6, int)
    gradient = sg.differentiate(function).grad(np.ones(shape, np.float32), x, at)
    assert gradient.ravel()[0] == pytest.approx(1e5, rel=1e-6)
