"""A signal stops a long call of frozen code, and a call that fails holds no memory afterwards."""

import contextlib
import ctypes
import math
import os
import signal
import threading
import tracemalloc

import numba
import numpy as np
import pytest
from support.checker import assert_close
from support.exporting import exported

import s2sgrad as sg

ENDLESS = 10**13


class SignalledError(Exception):
    pass


@contextlib.contextmanager
def stopped_by_a_signal():
    def handler(*_):
        raise SignalledError

    # A thread could not send it while the caller holds the GIL.
    before = signal.signal(signal.SIGVTALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        with pytest.raises(SignalledError):
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def recurrence(x, n):
    level = x[0]
    for _ in range(n):
        level = math.sin(level) + 0.1
    return level


def long_total(x, n):
    total = 0.0
    for i in range(n, 0, -3):
        total += math.sin(i * x[0])
    return total


def sweeps(x, n):
    while n > 0:
        x, n = np.sin(x[::-1]), n - 1
    return x.sum()


def products(x, n):
    a = np.outer(x, x)
    for _ in range(n):
        a = np.linalg.inv(a + 100 * np.eye(len(x)))
    return a.sum()


def in_parallel(x, n):
    return np.sum(sg.vmap(lambda each: recurrence(np.full(1, each), n))(x))


def branching(x, n):
    return x[0] if n < 2 else 0.5 * (branching(x, n // 2) + branching(x, n // 2 + n % 2))


@pytest.mark.parametrize("f", [recurrence, long_total, sweeps, products, in_parallel, branching])
def test_an_export_stops(f, tmp_path):
    x = np.linspace(0, 1, 50)
    function = exported(sg.differentiate(f, threads=2), tmp_path, x, ENDLESS)
    function(x, 3)
    with stopped_by_a_signal():
        function(x, ENDLESS)
    for each in (x, x[:3]):
        assert_close(function(each, 20), f(each, 20))


def test_an_njit_caller_stops():
    function, x = sg.differentiate(recurrence), np.ones(9)
    call = numba.njit(lambda x, n: function(x, n))
    call(x, 3)
    for n in (2**31 - 1, ENDLESS):
        with stopped_by_a_signal():
            call(x, n)
    assert_close(call(x, 20), recurrence(x, 20))


def test_a_c_function_stops_and_leaves_ctrl_c_to_python():
    function, x = sg.differentiate(recurrence).cfunc(np.ones(9), 3), (ctypes.c_double * 9)()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            function.ctypes(x, 9, ENDLESS)
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_loop_of_many_stretches_misses_no_pass(tmp_path):
    def count(start, stop):
        up = down = 0
        for i in range(start, stop):
            up += i % 7
        for i in range(stop, start, -3):
            down += i % 7
        return up, down

    function = exported(sg.differentiate(count), tmp_path, 0, 10**6)
    for start, stop in [(5, 2), (-4, 9), (3, 60_000_001)]:
        assert function(start, stop) == sg.differentiate(count)(start, stop)


def test_a_failure_in_a_callee_frees_the_arrays(tmp_path):
    def f(x, a):
        kept = np.cumsum(np.sin(x))
        return np.linalg.inv(a * kept[-1]).sum() * kept

    x = np.ones(2000)
    function = exported(sg.differentiate(f), tmp_path, x[:9], np.eye(5))
    function(x, np.eye(5))
    tracemalloc.start()
    try:
        for _ in range(200):
            with pytest.raises(np.linalg.LinAlgError):
                function(x, np.zeros((5, 5)))
        assert tracemalloc.get_traced_memory()[0] < 50 * x.nbytes
    finally:
        tracemalloc.stop()
