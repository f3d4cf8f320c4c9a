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


def passes_by_loop(x, limit):
    count = 0
    for k in range(1, 9):
        residual = 0.0
        for i in range(len(x)):
            residual += (x[i] / k) ** 2
        count += math.sqrt(residual) < limit
    return count


def passes_by_array(x, limit):
    return sum(np.sqrt(np.sum((x / k) ** 2)) < limit for k in range(1, 9))


@pytest.mark.parametrize("function", [passes_by_loop, passes_by_array])
def test_a_sum_of_squares_is_reordered_and_still_decides_as_in_python(function):
    compiled = sg.differentiate(function, threads=2)
    for seed in range(6):
        x = np.random.default_rng(seed).random(5000)
        squares = (x / 3) ** 2
        for total in (np.sum(squares), np.cumsum(squares)[-1]):
            root = math.sqrt(total)
            for limit in (root, np.nextafter(root, 0), np.nextafter(root, 99), 1.1 * root):
                assert compiled(x, limit) == function(x, limit)
    assert "add_in_any_order" in compiled.source(x, 1.0)


def test_a_near_tie_repeats_no_write_and_no_print(capsys):
    def relax(u, limit):
        for _ in range(3):
            u *= 0.5
            print("pass")
            if np.sum(u * u) <= limit:
                break
        return u[0]

    u = np.random.default_rng(0).random(5000)
    expected = u / 4
    sg.differentiate(relax)(u, np.sum(expected * expected))
    np.testing.assert_array_equal(u, expected)
    assert capsys.readouterr().out == "pass\n" * 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(x * 3.0) < 1.0,
        lambda x: np.sum(x * x) - 1.0 < 1e-3,
        lambda x: np.floor(np.sum(x * x)),
        lambda x: (x < np.sum(x * x)).sum(),
    ],
)
def test_a_sum_whose_error_could_grow_keeps_its_order(function):
    assert "pairwise_sum" in sg.differentiate(function).source(np.ones(5000))


def angle_to_itself(x):
    dot = x[0] * x[0] + x[1] * x[1] + x[2] * x[2]
    return np.arccos(dot / math.sqrt(x[0] ** 2 + x[1] ** 2 + x[2] ** 2) ** 2)


def spread_of_equals(x):
    same = np.full(len(x), x[0])
    return np.sqrt(np.mean(same * same) - np.mean(same) ** 2)


def median_of_equal_weights(x):
    weights = np.full(len(x), abs(x[0]))
    return 1.0 * np.searchsorted(np.cumsum(weights) / np.sum(weights), 0.5)


def bin_of_the_largest(x):
    return np.floor((x.max() - x.min()) / ((x.max() * 0.1 - x.min() * 0.1) + 0.0))


@pytest.mark.parametrize(
    "f", [angle_to_itself, spread_of_equals, median_of_equal_weights, bin_of_the_largest]
)
def test_sums_and_extremes_keep_their_bits_up_to_an_edge(f):
    compiled, samples = sg.differentiate(f), np.random.default_rng(0).normal(size=(200, 50))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(list(map(compiled, samples)), list(map(f, samples)), atol=1e-12)
