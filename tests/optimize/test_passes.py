import math

import numpy as np
import pytest
from support.checker import check, sample
from support.emitted import code, gradient_source, inside_loops

import s2sgrad as sg


def wasteful(x, ignored):
    unused = math.exp(ignored)
    if x > 0:
        unused = math.tan(x)
    for _ in range(10):
        unused += math.log(x)
    return math.sin(x) * math.sin(x) + math.sin(x)


def test_what_does_not_reach_the_result_leaves_no_code(target):
    body = code(gradient_source(wasteful, 0.5, 2.0, target=target)).partition("):\n")[2]
    assert not any(word in body for word in ("ignored", "exp", "tan", "log", "if ", "for "))
    assert body.count("sin(") == body.count("cos(") == 1


def shifted(x, y, lag):
    total = 0.0
    for i in range(len(x)):
        for j in range(1, 7):
            total += x[i] * y[i + j + lag] * y[i + j - 1]
    return total


def test_affine_indices_are_checked_once_outside_the_loops():
    source = gradient_source(shifted, sample(5), sample(12), 1)
    assert "IndexError" in source
    assert "raise" not in inside_loops(source)


@pytest.mark.parametrize(
    ("lag", "is_in_bounds"), [(1, True), (2, False), (-13, True), (-14, False)]
)
def test_hoisted_checks_are_exact(lag, is_in_bounds, target):
    if is_in_bounds:
        check(shifted, sample(5), sample(12), lag, target=target, order=1)
    else:
        with pytest.raises(IndexError):
            sg.differentiate(shifted, target=target).grad(sample(5), sample(12), lag)


def test_a_loop_that_does_not_run_checks_nothing(target):
    def partial_sum(x, n, far):
        total = 0.0
        for i in range(n):
            total += x[i + far]
        return total

    assert sg.differentiate(partial_sum, target=target)(sample(5), 0, 99) == 0.0


def test_counters_need_no_overflow_check():
    def positives(x):
        count = 0
        for i in range(len(x)):
            if x[i] > 0:
                count += 1
        return count * x[0]

    assert "fits" not in gradient_source(positives, sample(9))


def orbit(state, steps):
    for _ in range(steps):
        state = state + 0.1 * np.array([state[1], -np.sin(state[0])])
    return state @ state


def test_small_arrays_become_scalars():
    source = sg.differentiate(orbit, target="cpu").source(sample(2), 10)
    assert "[" not in inside_loops(source)
    check(orbit, sample(2), 10, target="cpu")


def guarded(x, low, threads):
    total = 0.0
    for thread in range(threads):
        i = thread // 4 * 4 + thread % 4
        if i >= len(x):
            continue
        for j in range(threads - 1, -1, -1):
            if low < j and j < i:
                total += math.sin(x[i] * x[j])
    return total


def test_a_guard_on_a_counter_becomes_its_range(target):
    def interior(x, threads):
        out = np.zeros(len(x))
        for thread in range(threads):
            i = thread // 4 * 4 + thread % 4
            if 0 < i < len(x) - 1:
                out[i] = x[i - 1] * x[i + 1]
        return np.sum(out**2)

    assert "if " not in inside_loops(gradient_source(interior, sample(9), 12, target=target))
    for threads in (0, 5, 12):
        check(interior, sample(9), threads, target=target, order=1)
        check(guarded, sample(9), 1, threads, target=target, order=1)


def test_a_loop_that_acts_outside_its_guard_keeps_its_range(target):
    def f(x, threads):
        total, last, other = 0.0, 0.0, 1.0
        for i in range(threads):
            if i < len(x):
                total += x[i]
            last = x[0] * i
        for i in range(threads):
            if i < len(x):
                total += x[i] ** 2
            else:
                total *= 0.5
        for i in range(threads):
            if i < len(x) or x[0] < 5.0:
                total += x[1] ** 2
        for i in range(threads):
            last, other = (last * x[i], other) if i < len(x) else (other, last)
        return total * last + other

    check(f, sample(9), 12, target=target, order=1)
