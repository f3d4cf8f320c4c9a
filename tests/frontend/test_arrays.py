import itertools

import numpy as np
import pytest
from support.checker import assert_close, check, check_value, sample

import s2sgrad as sg


def blend(a, b):
    return np.sum(np.sin(a * b + a))


SHAPES = [(), (1,), (6,), (5, 1), (1, 6), (5, 6), (2, 1, 1)]


@pytest.mark.parametrize("shapes", list(itertools.combinations(SHAPES, 2)))
def test_broadcasting(shapes):
    check(blend, sample(*shapes[0])[()], sample(*shapes[1], seed=1), target="numpy", wrt=(0, 1))


def windows(a, b, n, m):
    return blend(a[:n], b[:, :m])


@pytest.mark.parametrize("sizes", [(1, 6), (6, 1), (6, 6), (1, 0)])
def test_broadcasting_that_only_the_run_decides(sizes, target):
    check(windows, sample(7), sample(5, 7), *sizes, target=target, wrt=(0, 1), order=1)


def product(a, b):
    return np.sum(np.sin(a @ b))


@pytest.mark.parametrize("n", [2, 6])
@pytest.mark.parametrize("ranks", [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_matrix_products(ranks, n, target):
    a, b = sample(*(n + 1, n)[-ranks[0] :]), sample(*(n, n + 2)[: ranks[1]], seed=1)
    check(product, a, b, target=target, wrt=(0, 1))


@pytest.mark.parametrize(
    "shapes", [((2, 6, 5), (5,)), ((5,), (6, 5, 2)), ((1, 6, 5), (2, 3, 5, 7))]
)
def test_stacks_of_matrices(shapes, target):
    a, b = sample(*shapes[0]), sample(*shapes[1], seed=1)
    check(product, a, b, target=target, wrt=(0, 1), order=1)
    check_value(lambda a, b: (np.dot(a, b), (a > 0) @ (b > 0)), a, b, target="numpy")


def test_blas_in_single_precision_and_with_nothing_to_sum():
    f = sg.differentiate(lambda a, b: a.T @ b.T, target="cpu")
    a, b = sample(6, 5).astype(np.float32), sample(7, 6).astype(np.float32)
    assert f(a, b).dtype == np.float32
    assert_close(f(a, b), a.T @ b.T, 1e-6)
    assert_close(f(np.ones((0, 5)), np.ones((7, 0))), np.zeros((5, 7)))


def test_every_slice_is_numpys(target):
    f, x = sg.differentiate(lambda x, a, b, c: x[a:b:c], target=target), np.arange(6.0)
    ends = [-9, -6, -2, 0, 1, 5, 6, 9]
    for a, b, c in itertools.product(ends, ends, [-4, -1, 1, 2]):
        assert f(x, a, b, c).tolist() == x[a:b:c].tolist()


def reductions(a):
    rows = a.sum(axis=2, keepdims=True) * np.max(a, axis=(0, 1))
    return np.sum(np.sin(rows)) + a.mean(0).min() * np.sum(a.sum(1) ** 2) + np.linalg.norm(a[0])


@pytest.mark.parametrize("shape", [(2, 2, 3), (5, 6, 7)])
def test_reductions_over_axes(shape, target):
    check(reductions, sample(*shape), target=target, order=2 if target == "numpy" else 1)


def mixes_types(x, counts):
    single = np.float32(0.5)
    return (
        x * 2.5,
        x[0] * counts[1],
        x[0] + len(x),
        counts // 2,
        counts * 2**29,
        single * counts,
        x > 0,
    )


def test_promotion_and_wraparound_are_numpys(target):
    check_value(
        mixes_types, sample(6).astype(np.float32), np.arange(6, dtype=np.int32), target=target
    )


def test_a_long_float32_sum_keeps_its_digits(target):
    x = np.full(10**6, 0.1, np.float32)
    assert_close(sg.differentiate(lambda x: x.sum(), target=target)(x), 1e5, 1e-6)
