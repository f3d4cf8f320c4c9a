import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg


def springs(x, ends):
    energy = 0.0
    for e in numba.prange(len(ends)):
        energy += np.sin(x[ends[e, 0]] - x[ends[e, 1]]) ** 2
    return energy + np.max(x) - np.min(x**3)


X, ENDS = sample(5000), np.random.default_rng(0).integers(5000, size=(200_000, 2))


@pytest.fixture(scope="module")
def threaded():
    function = sg.differentiate(springs, target="cpu", threads=3).value_and_grad
    assert "sums=(" in function.source(X, ENDS)
    return function


def is_identical(first, second):
    return first[0] == second[0] and np.array_equal(first[1], second[1])


def test_threads_change_only_the_rounding(threaded):
    serial = threaded.with_options(threads=1)
    assert_close(threaded(X, ENDS), serial(X, ENDS), 1e-13)
    assert "prange" not in serial.source()


def test_the_same_bits_whoever_runs_the_parts(threaded):
    first = threaded(X, ENDS)
    with ThreadPoolExecutor(4) as callers:
        assert all(
            is_identical(first, each) for each in callers.map(threaded, [X] * 40, [ENDS] * 40)
        )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork(threaded):
    first, context = threaded(X, ENDS), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: os._exit(not is_identical(first, threaded(X, ENDS))))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_the_first_failure_is_raised_from_any_thread(threaded):
    ends = ENDS.copy()
    ends[-1, 0] = 6000
    with pytest.raises(IndexError, match="6000"):
        threaded(X, ends)
    ends[100_000, 1] = 7000
    with pytest.raises(IndexError, match="7000"):
        threaded(X, ends)
    assert np.isfinite(threaded(X, ENDS)[0])


def test_a_prange_with_dependent_passes_runs_in_order():
    def running(x):
        y = x.copy()
        for i in numba.prange(1, len(y)):
            y[i] += 0.5 * y[i - 1]
        return y

    x = sample(100_000)
    assert_close(sg.differentiate(running, target="cpu", threads=2)(x), running(x))


def test_results_own_their_memory(threaded):
    x = sample(50_000)
    first = threaded(x, ENDS)[1]
    kept = first.copy()
    for _ in range(3):
        threaded(2 * x, ENDS)
    assert np.array_equal(first, kept)


@pytest.mark.parametrize("option", ["threads", "memory"])
@pytest.mark.parametrize(("value", "error"), [(0, ValueError), (1.5, TypeError), (True, TypeError)])
def test_bad_options(option, value, error):
    with pytest.raises(error, match=f"{option} takes"):
        sg.differentiate(springs, **{option: value})
