"""Calls that would take all the time, stack or memory that there is."""

import contextlib
import gc
import math
import signal
import sys

import numba
import numpy as np
import pytest
from support.checker import sample

import s2sgrad as sg

FOREVER = 2**31 - 1


def recurrence(x, n):
    for _ in range(n):
        for _ in range(n):
            x = math.sin(x) + 0.1
    return x


def until(x, n):
    while n:
        x, n = x / 2 + 1, n // 2 if n < FOREVER else n
    return x


def inversions(x, n):
    m = x * np.eye(40)
    for _ in range(n):
        m = np.linalg.inv(m)
    return m[0, 0]


def on_threads(x, n):
    total = 0.0
    for i in numba.prange(n):
        for j in range(n, 0, -3):
            total += math.sin(x * i + j)
    return total


def branching(x, n):
    return x if n < 2 else 0.5 * (branching(x * 1.01, n // 2) + branching(x, n - n // 2))


def loops_in_recursion(x, n, depth=7):
    return recurrence(x, n) if x > 9 or depth < 1 else loops_in_recursion(x + 2, n, depth - 1)


@pytest.mark.parametrize(
    "function", [recurrence, until, inversions, on_threads, branching, loops_in_recursion]
)
def test_ctrl_c_stops_a_loop(function):
    f = sg.differentiate(function, target="cpu")
    expected = f(0.3, 256)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    with pytest.raises(KeyboardInterrupt):
        f(0.3, FOREVER)
    signal.signal(signal.SIGALRM, before)
    assert f(0.3, 256) == expected == pytest.approx(function(0.3, 256))


def test_a_loop_that_is_run_in_stretches_loses_no_pass():
    def count(n):
        up = down = 0
        for i in range(n):
            up += i % 3
        for i in range(n, 0, -1):
            down += i % 2
        return up, down

    assert sg.differentiate(count, target="cpu")(90_000_000) == (90_000_000, 45_000_000)


def runaway(x, depth):
    return x if depth < 0 else math.sin(runaway(x * x, depth + 1))


def test_runaway_recursion(target):
    f = sg.differentiate(runaway, target=target)
    for each in (f, f.grad):
        with pytest.raises(RecursionError):
            each(0.5, 0)
    assert f.grad(0.5, -1) == 1


def test_a_tape_that_cannot_fit(target):
    def steps(x, n):
        for _ in range(n):
            x = np.sin(x)[::-1]
        return x.sum()

    with pytest.raises(MemoryError, match="`memory` option"):
        sg.differentiate(steps, target=target, memory=2**62).grad(sample(10**6), 10**9)


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * 4096


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_calls_leak_nothing_even_when_they_fail():
    def reach(x, k):
        y = np.sin(x)
        for i in range(1, len(y)):
            y[i] *= y[i - 1]
        if k == 1:
            raise ValueError(f"the last is {y[-1]}")
        return y[k]

    f, x = sg.differentiate(reach, target="cpu"), sample(100)

    def after(rounds):
        for _ in range(rounds):
            for k in (0, 0, 0, 0, 0, 0, 0, 0, 1, 200):
                with contextlib.suppress(IndexError, ValueError):
                    f.value_and_grad(x, k)
        gc.collect()
        return resident_bytes(), sys.getallocatedblocks(), sys.getrefcount(x)

    memory, blocks, references = np.subtract(*[after(100), after(10_000)][::-1])
    assert memory < 2**19 and blocks < 500 and references == 0


def test_recursion_that_outgrows_the_stack_raises():
    def riccati(a, n):
        if n == 0:
            return np.eye(4)
        p = riccati(a, n - 1)
        return np.eye(4) + a.T @ p @ a / (1 + np.trace(p))

    limit, a = sys.getrecursionlimit(), np.arange(16.0).reshape(4, 4) / 100
    sys.setrecursionlimit(20_000)
    try:
        f = sg.differentiate(lambda a, n: np.sum(riccati(a, n))).grad
        assert np.allclose(f(a, 300), f(a, 50))
        with pytest.raises(RecursionError, match="stack is full"):
            f(a, 9_900)
    finally:
        sys.setrecursionlimit(limit)
