"""Unusual arguments, on which the library has to give the real function's value or error."""

import bisect
import functools
import itertools
from collections import defaultdict, deque

import numpy as np
import pytest
import scipy.linalg
from scipy import stats
from support.checker import assert_close, check, check_value, sample

import s2sgrad as sg


def on_numpy(function):
    return sg.differentiate(function, target="numpy")


def orders_in_lower_case(x):
    places = np.unravel_index(np.argsort(x), (2, 3), "f")
    return np.reshape(x, (2, 3), order="f"), x.reshape(2, 3).flatten(None), places


def flat_comparisons(x):
    return x.flat == x[0], x.flat > 0, x.flat != x[::-1].flat, x.flat.copy()


def deque_operators(x):
    queue = deque(x[:2], maxlen=3)
    queue += list(x[2:4])
    del queue[1]
    same, longer = deque([x[1], x[3]]), queue + queue
    same *= 1
    summed = deque(x)
    summed += x
    return queue == same, queue != same, queue > longer, list(longer), list(2 * queue), summed


def vectorized(x):
    rng, narrow = np.random.default_rng(0), (9 * x).astype(np.int8)
    return (
        np.vectorize(lambda v: (2 * v, v > 0))(x),
        np.vectorize(lambda v: (v, v), "fd")(x),
        np.vectorize(lambda v: v * 100 // 100)(narrow),
        np.vectorize(lambda v: v + rng.normal())(x),
        np.vectorize(lambda v: v[0], excluded=[0])(x),
    )


def totals_that_are_none(x):
    def toggle(total, item):
        return 5 * item if total is None else None

    items = [x[0], x[1], x[2]]
    return functools.reduce(toggle, items), list(itertools.accumulate(items, toggle))[-1]


def empty_islice(x):
    items = iter(list(x))
    return len(list(itertools.islice(items, 3, 1))), next(items)


def sorted_with_names(x):
    scores = (x[0], x[1], x[0])
    return [place for _, _, place in sorted(zip(scores, "cba", (0, 1, 2), strict=True))]


def further_forms(x):
    z = x + 1j * x[::-1]
    return (
        np.hanning(len(x) - 0.3),
        np.bartlett(len(x) / 4),
        np.piecewise(x, [x < 0], [[1.0], np.sin]),
        np.correlate(x, x[:3], 1),
        np.corrcoef(z, z * z).imag,
        bisect.bisect(np.sort(x), 0.0, 0, -1),
        stats.norm(x[0]) == stats.norm(x[0]),
    )


@pytest.mark.parametrize(
    "function",
    [
        orders_in_lower_case,
        flat_comparisons,
        deque_operators,
        vectorized,
        totals_that_are_none,
        empty_islice,
        sorted_with_names,
        further_forms,
    ],
)
def test_values(function):
    check_value(function, sample(6), target="numpy")


def flat_twice(x):
    items = x.flat
    return sum(items) + sum(items)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x.reshape(2, 3, order="K"), ValueError),
        (lambda x: defaultdict(float, a=x[0]).pop("b"), KeyError),
        (lambda x: deque(x)[:1], TypeError),
        (lambda x: len(deque(x, -1)), ValueError),
        (lambda x: np.vectorize(abs)(x[:0]), ValueError),
        (lambda x: np.delete(x, True), ValueError),
        (lambda x: np.add(x[None], 1, out=x), ValueError),
        (lambda x: list(itertools.islice(x, -1, None)), ValueError),
        (lambda x: list(itertools.product(x, repeat=-1)), ValueError),
        (lambda x: bisect.bisect(x, 0.0, -1), ValueError),
        (lambda x: np.bincount(np.arange(6), 1j * x), TypeError),
        (lambda x: np.random.default_rng(0).normal(1j * x), sg.UnsupportedError),
        (lambda x: sorted([(x[0], x[1]), (x[2],)]), sg.UnsupportedError),
        (lambda x: sorted([((x[0], 1), 1), ((x[1], 1), 2)]), sg.UnsupportedError),
        (lambda x: sorted(x, key=lambda v: "a" if v > 0 else "b"), sg.UnsupportedError),
        (flat_twice, sg.UnsupportedError),
    ],
)
def test_errors(call, error):
    with pytest.raises(error):
        on_numpy(call)(sample(6))


def test_a_norm_has_a_derivative_in_its_order():
    def norm(order, x):
        return np.linalg.norm(x, order)

    x, step = sample(6), 1e-6
    gradient = on_numpy(norm).grad
    for order in 1.0, 2.0:
        slope = (norm(order + step, x) - norm(order - step, x)) / (2 * step)
        assert_close(gradient(order, x), slope, 1e-7)


def test_a_norm_of_moving_order_keeps_its_curvature_at_zero():
    def norm(t):
        return np.linalg.norm(np.array([t, 1.0]), 2 + t)

    assert_close(on_numpy(norm).grad.grad(0.0), 1.0)


def test_scipys_norm_of_a_vector_does_not_overflow():
    def norm(x):
        return scipy.linalg.norm(x)

    x, f = sample(6), on_numpy(norm)
    for unit in 1e200, 1e-200:
        value, gradient = f.value_and_grad(unit * x)
        assert_close((value / unit, gradient), (norm(x), x / norm(x)))


def test_polymul_does_not_lose_the_derivative_of_a_leading_zero():
    def product(p, q):
        return np.polyval(np.polymul(p, q), 0.5)

    full, padded = np.array([1.0, 2.0]), np.array([0.0, 1.0, 2.0])
    check(product, full, padded, target="numpy", order=1)
    with pytest.raises(sg.UnsupportedError, match=r"np\.convolve"):
        on_numpy(product).grad(padded, full)


def test_out_may_ask_for_an_array():
    def halved(x):
        half = np.divide(x, 2, out=...)
        half += x
        return half * isinstance(half, np.ndarray)

    assert sg.differentiate(halved, target="numpy").grad(3.0) == 1.5


def test_the_residual_of_least_squares_may_be_empty():
    def misfit(a):
        x, residual, _, _ = scipy.linalg.lstsq(a, np.arange(len(a)) + 1.0)
        return x.sum() + np.sum(residual)

    for shape in (2, 2), (2, 3), (3, 7), (7, 5):
        check(misfit, sample(*shape), target="numpy")
    for a in sample(6, 6), np.zeros((7, 5)):
        with pytest.raises(sg.UnsupportedError):
            on_numpy(misfit)(a)
        check_value(lambda a: scipy.linalg.lstsq(a, a[:, 0])[0], a, target="numpy")


@pytest.mark.parametrize(
    "look_up",
    [
        lambda x, table: np.interp(x, table, table**2),
        lambda x, table: np.searchsorted(table, x),
        lambda x, table: np.searchsorted(table, x, "right"),
    ],
)
def test_a_table_out_of_order(look_up, target):
    f, rising = sg.differentiate(look_up, target=target), np.arange(50.0)
    swapped = np.r_[rising[:3], 4, 3, rising[5:]]
    for x, table in (3.5, rising[::-1].copy()), (3.5, swapped[:9]), (rising[:9] + 0.5, swapped):
        with pytest.raises(sg.UnsupportedError, match="rising order"):
            f(x, table)
    # The descent does not bear on these.
    assert_close(f(rising[10:20] + 0.5, swapped), look_up(rising[10:20] + 0.5, swapped))
