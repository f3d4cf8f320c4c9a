import math

import numpy as np
import pytest
from support.checker import check, sample

import s2sgrad as sg


def legendre(x, n=6):
    if n < 2:
        return x if n else 1
    return ((2 * n - 1) * x * legendre(x, n - 1) - (n - 1) * legendre(x, n - 2)) / n


def pairwise(x):
    if len(x) == 1:
        return x[0]
    return math.sin(pairwise(x[: len(x) // 2]) * pairwise(x[len(x) // 2 :]) + 1)


def even(x, n=5):
    return math.cos(x) if n == 0 else x * odd(x + 0.1, n - 1)


def odd(x, n):
    return math.sin(x) if n == 0 else even(x * x, n - 1) + odd(x, n - 1) ** 2


def quicksort(a, low, high):
    if low < high:
        split = low
        for k in range(low, high):
            if a[k] < a[high]:
                a[k], a[split] = a[split], a[k]
                split += 1
        a[split], a[high] = a[high], a[split]
        quicksort(a, low, split - 1)
        quicksort(a, split + 1, high)


def sorted_moments(x):
    quicksort(x, 0, len(x) - 1)
    return np.sum(np.arange(len(x)) * x**3)


def casteljau(points, t):
    return points[0] if len(points) == 1 else casteljau((1 - t) * points[:-1] + t * points[1:], t)


def bezier(points):
    return casteljau(points, points[0] ** 2)


def branches(x, depth):
    total, leaves = x, 1
    while depth > 0:
        depth -= 1
        value, count = branches(math.sin(total), depth)
        total, leaves = total * value + 0.3, leaves + count
    return total, leaves


def tree_in_a_loop(x):
    total = 0.0
    for i in range(len(x)):
        value, leaves = branches(x[i] + 0.1 * total, i % 4)
        total += value / leaves
    return total


def v_cycle(u, f):
    if len(u) > 3:
        coarse = v_cycle(np.zeros(len(u) // 2 + 1), f[::2])
        u[::2] += coarse
        u[1::2] += coarse[1:] ** 2
    u += np.sin(f)
    return u


def multigrid(f):
    return np.sum(v_cycle(np.zeros(len(f)), f) ** 2)


def fills_an_enclosing_array(x):
    table = x.copy()

    def visit(n):
        if n > 0:
            table[n] *= math.cos(table[n - 1])
            visit(n - 1)
            table[0] += table[n] ** 2

    visit(len(x) - 1)
    return np.sum(table**2)


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (legendre, 0.3),
        (pairwise, sample(7)),
        (even, 0.6),
        (sorted_moments, sample(9)),
        (fills_an_enclosing_array, sample(6)),
        (multigrid, sample(9)),
        (bezier, sample(6)),
        (tree_in_a_loop, sample(5)),
    ],
)
def test_recursion_to_second_order(function, argument, target):
    check(function, argument, target=target)


def test_slices_and_writes_cross_calls_without_copies():
    for function, copies in ((pairwise, 0), (sorted_moments, 1)):
        assert (
            sg.differentiate(function, target="numpy").grad.source(sample(9)).count(".copy()")
            == copies
        )
