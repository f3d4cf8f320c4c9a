"""Loops that draw become kernels, and still give NumPy's numbers."""

import math
import random

import numpy as np
import pytest
from support.checker import assert_close

import s2sgrad as sg


def paths(volatility, rng, count):
    total = 0.0
    for _ in range(count):
        price = 1.0 + 0.1 * rng.standard_normal()
        for _ in range(7):
            price *= math.exp(rng.normal(0.0, volatility))
        total += max(price - 1.0, 0.0)
    return total


def jumps(volatility, rng, count):
    total = 0.0
    for i in range(1, count):
        noise = rng.normal(size=(2, 3))
        total += math.sin(volatility * np.sum(noise[1]) * rng.uniform() + rng.gamma(2.0) * i)
    return total


def chain(volatility, rng, count):
    level = 1.0
    for _ in range(count):
        level = math.sin(level * volatility) + rng.random()
    return level


def by_step(volatility, rng, count):
    x = np.zeros(count)
    for _ in range(6):
        x = np.sin(x + volatility * rng.standard_normal(count))
    return np.sum(x)


def rejecting(volatility, rng, count):
    total = 0.0
    for _ in range(count):
        if rng.random() > 0.5:
            total += volatility * rng.standard_normal()
    return total


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("function", [paths, jumps, chain, by_step, rejecting])
def test_the_numbers_and_the_state_are_numpys(device, function, make):
    f = sg.differentiate(function, target="cuda").value_and_grad
    for count in (41, 0):
        ours, theirs, reference = (make(5) for _ in range(3))
        result = f(0.2, ours, count)
        assert_close(result[0], function(0.2, theirs, count))
        assert_close(result, f.with_options(target="numpy")(0.2, reference, count))
        assert ours.standard_normal() == theirs.standard_normal()


@pytest.mark.parametrize(
    ("function", "uploads"), [(paths, 1), (jumps, 1), (chain, 1), (by_step, 6)]
)
def test_no_draw_waits_for_the_device(emulated, function, uploads):
    f = sg.differentiate(function, target="cuda").grad
    f(0.2, np.random.default_rng(0), 40)
    assert (emulated.counts["uploads"], emulated.counts["waits"]) == (uploads, 1)
    assert function is chain or "slow" not in f.explain(0.2, np.random.default_rng(0), 40)


def test_pythons_own_draws(emulated):
    def f(scale, count):
        return sum(math.sin(scale * random.gauss(0.0, 1.0)) for _ in range(count))

    random.seed(1)
    value = sg.differentiate(f, target="cuda")(0.3, 41)
    following = random.random()
    random.seed(1)
    assert_close([value, following], [f(0.3, 41), random.random()])
    assert emulated.counts["uploads"] == 1


def test_a_loop_that_draws_and_recurses_keeps_the_order(emulated):
    def tree(x, depth, rng):
        total = 0.0
        for i in range(len(x)):
            total = 0.5 * total + rng.random() * x[i]
            if depth > 0:
                total += tree(x, depth - 1, rng)
        return total

    x, ours = np.arange(1.0, 6), sg.differentiate(tree, target="cuda")
    assert_close(ours(x, 1, np.random.default_rng(1)), tree(x, 1, np.random.default_rng(1)))
