"""A branch, an index or a count at a tie comes out as in Python, and alike in both sweeps."""

import math

import numpy as np
import pytest

import s2sgrad as sg


def gated(w, x, rate):
    s = 1.0
    for i in range(len(x)):
        q = rate * x[i]
        s = s + q
        if q - 3.0 >= 0:
            for j in range(5):
                s = s + 0.1 * np.sin(s * w[j])
    return s


def binned(w, x, rate):
    s = 0.0
    for i in range(len(x)):
        q = x[i] * rate
        s += w[int(q - 2.0)] + q
    return s * s


def counted(w, x, rate):
    s = w[1]
    for i in range(len(x)):
        q = x[i] * rate
        for _ in range(int(q - 2.0)):
            s = np.sin(s) + 1
        s += q
    return s


def masked(w, x, rate):
    return np.where((x * rate)[:5] - 3.0 < 0, w, w * w).sum()


@pytest.mark.parametrize("f", [gated, binned, counted, masked])
@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_product_is_rounded_before_a_decision(f, target, monkeypatch):
    """10 * 0.3 rounds to 3, but is less."""
    monkeypatch.setenv("S2SGRAD_CUDA_EMULATE", "1")
    arguments = np.arange(5.0), np.full(7, 10.0), 0.3
    value, gradient = sg.differentiate(f, target=target).value_and_grad(*arguments)
    assert value == pytest.approx(f(*arguments), rel=1e-12)
    expected = sg.differentiate(f, target="numpy").grad(*arguments)
    np.testing.assert_allclose(gradient, expected, rtol=1e-10)


def test_a_sum_that_steers_is_stored_and_not_summed_again():
    def f(x, m):
        s = 1.0
        for row in m:
            if row.sum() > 0:
                s = np.sin(s * x)
        return s

    source = sg.differentiate(f, target="numpy").grad.source(0.5, np.ones((6, 2)))
    assert source.count("np.sum(") == 1


def test_the_cells_of_a_wavefront_do_not_share_a_temporary():
    def table(c):
        d = np.zeros(c.shape)
        for i in range(1, c.shape[0]):
            for j in range(1, c.shape[1]):
                v = np.array([d[i - 1, j], d[i, j - 1], d[i - 1, j - 1]])[j % 3]
                d[i, j] = np.tanh(v + c[i, j]) + np.exp(-c[i, j] * v * v) + np.sin(v)
        return d[-1, -1]

    cells = np.random.default_rng(0).random((60, 60))
    assert sg.differentiate(table, target="cpu")(cells) == pytest.approx(table(cells), rel=1e-10)


def test_a_difference_of_squares_reaches_the_edge_of_a_root():
    def semicircle(x, radius):
        heights = np.empty(len(x))
        for i in range(len(x)):
            heights[i] = np.sqrt(radius**2 - x[i] ** 2) + np.arccos(x[i] * x[i] / -0.49 + 2)
        return heights

    x = np.array([-0.7, 0.7] * 600)
    assert np.array_equal(sg.differentiate(semicircle)(x, 0.7), semicircle(x, 0.7), equal_nan=True)


def whole_part_of_a_total(steps):
    total = 0.0
    for step in steps:
        total += step
    return int(total * 2**40)


def whole_part_of_a_sum(steps):
    return int(np.sum(steps * 3.0) * 2**40)


def time_of_arrival(steps):
    position = 0.0
    for step in steps:
        position = position * 0.999 + step * 0.1
    return int(position * 2**55)


@pytest.mark.parametrize("function", [whole_part_of_a_total, whole_part_of_a_sum, time_of_arrival])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_sum_that_is_rounded_has_pythons_bits(function, dtype):
    compiled = sg.differentiate(function, threads=2)
    for size in (5, 100, 129, 1000, 100_003):
        steps = np.random.default_rng(size).random(size).astype(dtype)
        assert compiled(steps) == function(steps)


def test_a_logarithm_that_is_rounded_is_the_librarys():
    def octaves(x):
        total = 0
        for i in range(len(x)):
            total += math.floor(math.log(x[i]) / math.log(2))
        return total

    x = 2.0 ** np.arange(-1000, 1000)
    assert sg.differentiate(octaves)(x) == octaves(x)


def root_through_memory(a, b):
    d = np.empty(len(a))
    for i in range(len(a)):
        d[i] = a[i] * a[i] - b[i] * b[i]
    return sum(np.sqrt(d[len(a) - 1 - i]) for i in range(len(a)))


def root_in_the_next_pass(a, b):
    total = d = 0.0
    for i in range(len(a)):
        total += np.sqrt(d)
        d = a[i] * a[i] - b[i] * b[i]
    return total


def test_an_edge_is_reached_exactly_by_any_route():
    def edges(a, b, minus_squares):
        signs = np.copysign(1.0, a * a - b * b).min(), np.arctan2(a * a - b * b, -1.0).min()
        plain = np.sqrt(a * a + minus_squares).sum()
        return root_through_memory(a, b), root_in_the_next_pass(a, b), plain, *signs

    a = np.random.default_rng(0).random(200) + 0.1
    assert sg.differentiate(edges)(a, a.copy(), -a * a) == (0, 0, 0, 1, np.pi)
