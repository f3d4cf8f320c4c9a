"""Fusion, copies and buffers."""

import numpy as np
import pytest
from checker import check, sample
from emitted import allocates, code, gradient_source, inside_loops

import s2sgrad as sg


def test_a_chain_of_array_operations_needs_no_temporary():
    f = sg.differentiate(lambda x, y: np.sum(np.exp(x[1:] - x[:-1]) * y[:, None].T), target="cpu")
    assert not allocates(f.source(sample(9), sample(8)))


def midpoint(y, steps):
    for _ in range(steps):
        slope = np.sin(y[::-1])
        y = y + 0.1 * np.cos(y + 0.05 * slope) * slope
    return np.sum(y**2)


def scratch_in_a_branch(y, steps):
    total = 0.0
    for step in range(steps):
        if step % 2:
            work = np.zeros(len(y))
            work[step] = total
            y = np.tanh(y + work)
        total += y[step] ** 2
    return total


def rows(y, steps):
    table = np.ones((steps, len(y)))
    for step in range(1, steps):
        table[step] = np.sin(table[step - 1] * y) + table[step - 1, ::-1]
    return np.sum(table**2)


@pytest.mark.parametrize("function", [midpoint, scratch_in_a_branch, rows])
def test_no_loop_allocates(function):
    assert not allocates(inside_loops(gradient_source(function, sample(9), 6)))
    check(function, sample(9), 6, target="cpu")


def test_swapped_arguments_are_not_copied():
    def leapfrog(u, v, steps):
        for _ in range(steps):
            for i in range(len(u)):
                v[i] += u[i - 1]
            u, v = v, u

    source = sg.differentiate(leapfrog, target="cpu").source(sample(9), sample(9), 3)
    assert not allocates(inside_loops(source))


def test_a_compensated_sum_is_not_reordered():
    def kahan(x):
        total = lost = 0.0
        for i in range(len(x)):
            term = x[i] - lost
            new = total + term
            lost, total = (new - total) - term, new
        return total

    x = np.array([1.0, *[1e-16] * 1000])
    f = sg.differentiate(kahan, target="cpu")
    assert f(x) == kahan(x) > 1.0
    assert "any_order" not in code(f.source())
