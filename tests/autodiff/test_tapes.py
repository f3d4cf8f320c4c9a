"""What the reverse sweep stores."""

import math
import re

import numpy as np
import pytest
from support.checker import check, sample
from support.emitted import allocates, code, gradient_source, inside_loops, loops

import s2sgrad as sg


def pair_energy(x):
    total, pairs = 0.0, 0
    for i in range(len(x)):
        for j in range(i):
            gap = abs(x[i] - x[j])
            if gap < 1.0:
                total += math.exp(-gap)
                pairs += 1
    return total


def forces(x):
    force = np.zeros(len(x))
    for i in range(len(x)):
        for j in range(len(x)):
            force[i] += math.exp(-x[i] * x[j])
    return np.sum(force**2)


def log_energy(x):
    return math.log(pair_energy(x))


@pytest.mark.parametrize("function", [pair_energy, forces, log_energy])
def test_a_loop_that_only_accumulates_keeps_no_tape(function):
    assert "tape" not in code(gradient_source(function, sample(9)))
    check(function, sample(9), target="cpu")


def test_value_and_gradient_of_a_sum_come_from_one_pass():
    source = gradient_source(pair_energy, sample(9))
    assert len(loops(source)) == 2
    assert code(source).count("exp(") == 1


def test_a_recurrence_inside_a_sum_reuses_one_short_tape():
    def polynomials(x, c):
        total = 0.0
        for i in range(len(x)):
            value = 0.0
            for k in range(len(c)):
                value = value * x[i] + c[k]
            total += value**2
        return total

    source = gradient_source(polynomials, sample(9), sample(6))
    assert "value_tape = np.empty(c_len)" in source
    assert not allocates(inside_loops(source))
    check(polynomials, sample(9), sample(6), target="cpu", wrt=(0, 1))


def test_linear_updates_store_nothing():
    def smooth(x):
        for _ in range(7):
            for i in range(1, len(x)):
                x[i] = 0.5 * (x[i] + x[i - 1])
        return x[-1]

    assert "tape" not in code(gradient_source(smooth, sample(9)))


def bump(a, i):
    if a[i] > 0:
        a[i] *= math.sin(a[i - 1])


def sparse_writes(a, steps):
    while steps > 0:
        steps -= 1
        for k in range(5):
            bump(a, (steps + k) % len(a))
    return a[0] * a[1]


@pytest.mark.parametrize("route", ["grad", "hvp", "grad.vjp"])
def test_a_write_to_one_element_never_copies_or_stores_the_array(route):
    f = sg.differentiate(sparse_writes, target="numpy")
    for name in route.split("."):
        f = getattr(f, name)
    source = f.source(*[sample(9)] * (1 + (route == "hvp")), 4)
    assert ".copy()" not in inside_loops(source)
    assert "np.zeros(" not in inside_loops(source)
    assert not re.search(r"a_tape|np\.empty\(.*a_len", source)
    check(sparse_writes, sample(9), 4, target="numpy")


def test_arrays_of_changing_size_are_stored(target):
    def shrinking(x):
        while len(x) > 1:
            x = np.sin(x[1:] * x[:-1] + 1)
        return x[0]

    check(shrinking, sample(7), target=target)
