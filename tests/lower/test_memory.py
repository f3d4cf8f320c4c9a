"""Fusion, copies and buffers."""

import ast

import numpy as np
import pytest
from support.checker import check, sample
from support.emitted import allocates, code, gradient_source, inside_loops, loops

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


def eliminates(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
    return np.sum(a**2)


def test_temporaries_of_changing_size_share_a_growing_buffer():
    a = sample(6, 6) + 4 * np.eye(6)
    for loop in loops(gradient_source(eliminates, a)):
        assert not any(
            allocates(ast.unparse(each)) for each in loop.body if isinstance(each, ast.Assign)
        )
    check(eliminates, a, target="cpu", order=1)


def test_a_table_of_constants_is_built_once():
    def series(x):
        total = 0.0
        for k in range(len(x)):
            total += (0.5, 0.25, 2.0, 1.5, 3.0)[k % 5] * x[k]
        return total

    assert "0.25" not in inside_loops(gradient_source(series, sample(9)))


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


def sized_by_an_argument(x, m, steps, dense):
    total = x[0]
    for t in range(steps):
        if dense:
            total += np.sum(np.sin(np.full((m, m), total)) @ np.ones((m, m)))
        if x[t] > 0 and 2 < m < 9:
            work = np.full(m - 2, total)
            for k in range(m - 2):
                work[k] = np.sin(work[k - 1] * x[t])
            total = np.sum(work * work)
    return total


@pytest.mark.parametrize(
    "arguments", [(7, 5, False), (1, 5, False), (1, 0, True), (10**7, 5, False)]
)
def test_room_is_not_taken_for_code_that_does_not_run(arguments, target):
    check(sized_by_an_argument, sample(6), *arguments, target=target, order=1)


def reads_a_choice(x, y):
    total = 0.0
    for i in range(len(x)):
        source = x if i % 2 else y
        total += source[i] ** 2
    return total


def writes_to_a_choice(x, y):
    for i in range(len(x)):
        sink = x if i % 2 else y
        sink[i] += x[i - 1] ** 2
    return x[-1] * y[-2]


def reads_through_a_reshape(x, y):
    total = 0.0
    for i in range(len(x)):
        total += x.reshape(2, -1)[i % 2, i // 2] ** 2
        x[i] = total * y[i]
    return total


@pytest.mark.parametrize("function", [reads_a_choice, writes_to_a_choice, reads_through_a_reshape])
def test_touching_one_element_costs_no_pass_over_the_array(function):
    x, y = sample(8), sample(8, seed=1)
    source = gradient_source(function, x, y, wrt=(0, 1))
    assert [len(loops(ast.unparse(loop))) for loop in loops(source)] in ([1], [1, 1])
    assert not allocates(inside_loops(source))
    check(function, x, y, target="cpu", wrt=(0, 1))
