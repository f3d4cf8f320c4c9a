"""Our front end for kernels gives what Numba's own front end gives."""

import logging
import math
import sys

import numba
import numpy as np
import pytest

import s2sgrad as sg
from s2sgrad.backends.llvm.parallel import prange
from s2sgrad.backends.llvm.pipeline import kernel
from s2sgrad.backends.llvm.ranges import vrange
from s2sgrad.core.errors import InternalError

X = np.arange(1.0, 13.0).reshape(3, 4) / 7


def arithmetic(a, n):
    x = a[1, 2]
    return x**5 - x / n, -7 // n, -7 % n, n << 2, abs(-x), max(x, 0.5), min(n, 1), 0 < n <= 3


def narrow_types(a, n):
    x, k = np.float32(a[0, 0]), np.int32(n)
    return x * x, x * 2.0, x**2, k + k, math.exp(x), x if n > 1 else np.float32(0), not n


def loops(a, n):
    total, steps = 0.0, 0
    for i in range(len(a) - 1, -1, -1):
        for j in range(1, a.shape[1], 2):
            if a[i, j] > 1:
                total += a[i, j]
            else:
                total -= a[i][-1]
    while steps < n and a[steps, 0] < 1:
        steps += 1
    return total, steps


def buffers(a, n):
    old, new = a.copy(), np.zeros(a.shape)
    for step in range(n):
        for k in range(a.size):
            new.flat[k] = old.flat[k] + step
        old, new = new, old
        if step == 1:
            new = np.full((a.shape[0], 4), 2.0)
    return old[1], new.reshape(a.size), a


def early_return(a, n):
    for i in range(len(a)):
        row = a[i]
        if row[0] > 0.5:
            return row.copy()
    return np.empty(0)


def copies_of_views(a, n):
    return a[1:n].copy(), a[:, n].copy(), a.T.copy()


def bound_reused_as_a_counter(a, n):
    k, total = len(a), 0.0
    for i in range(k):
        for k in vrange(4):
            total += a[i, k]
    for n in range(n):  # noqa: B020
        total += n
    return (total,)


def bound_reused_for_another_layout(a, n):
    line, total = a[0], 0.0
    for j in range(len(line)):
        line = a[:, j]
        total += line[n - 1]
    return (total,)


def bound_reused_by_threads(a, n):
    total = 0.0
    for part in prange(n, sums=(total,)):
        for n in range(4):
            total += a[part, n]
    return (total,)


REUSES = [bound_reused_as_a_counter, bound_reused_for_another_layout, bound_reused_by_threads]


@pytest.mark.parametrize(
    "function", [arithmetic, narrow_types, loops, buffers, early_return, copies_of_views, *REUSES]
)
@pytest.mark.parametrize("n", [1, 3])
def test_results_and_their_types(function, n):
    ours, numbas = kernel()(function), numba.njit(function)
    for got, wanted in zip(ours(X, n), numbas(X, n), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-15)
    assert ours.nopython_signatures == numbas.nopython_signatures


@kernel()
def checked(a, k):
    if k >= len(a):
        raise IndexError("too far", k)
    return a[k]


@kernel()
def calls_checked(a, k):
    held = a
    for _ in range(2):
        held = checked(a, k).reshape(1, a.shape[1])
    return held


def test_no_reference_is_kept_after_a_return_or_a_failure_in_a_callee():
    a = X.copy()
    references = sys.getrefcount(a)
    assert np.array_equal(calls_checked(a, 1), X[1:2])
    with pytest.raises(IndexError) as caught:
        calls_checked(a, 5)
    assert caught.value.args == ("too far", 5)
    del caught
    assert sys.getrefcount(a) == references


@kernel()
def allocates(rows, columns):
    return np.empty((rows, columns)).size


@pytest.mark.parametrize("shape", [(2**40, 2**40), (2**30, 2**29), (-1, -1)])
def test_an_array_that_cannot_exist(shape):
    with pytest.raises(MemoryError):
        allocates(*shape)


def mixture(x, table):
    k, total = len(table), 0.0
    for i in range(k):
        for k in range(len(x)):
            total += math.sin(total + table[i] * x[k])
    return total


def test_the_emitter_may_reuse_the_name_of_a_bound():
    x, table = X.ravel(), X.ravel()[:7]
    f = sg.differentiate(mixture, target="cpu", threads=1)
    assert "for i in range(k):\n        for k in range(" in f.source(x, table)
    assert f(x, table) == pytest.approx(mixture(x, table), rel=1e-12)


def with_a_method(a):
    return a[1:].sum()


def test_a_fallback_to_numbas_front_end_is_an_error_when_verifying():
    with pytest.raises(InternalError, match="with_a_method needs Numba's own front end"):
        kernel()(with_a_method)(X)


def test_a_fallback_is_otherwise_only_logged(monkeypatch, caplog):
    monkeypatch.delenv("S2SGRAD_VERIFY")
    caplog.set_level(logging.INFO, "s2sgrad.backends.llvm")
    assert kernel()(with_a_method)(X) == pytest.approx(X[1:].sum())
    assert "with_a_method needs Numba's own front end" in caplog.text


@kernel(returns="int64")
def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)


def test_a_recursive_kernel_states_its_result():
    assert factorial(5) == 120
