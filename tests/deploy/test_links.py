"""Compiled callers see Python's data as it is at the call."""

import ctypes
import gc
import subprocess
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad.deploy import links

X = sample(6)


class Model:
    def __init__(self):
        self.data, self.gain, self.power = np.ones(6), 2.0, 2

    def loss(self, x):
        return self.gain * np.sum(self.data * x**self.power)

    def slope(self, x):
        return self.gain * self.power * self.data * x ** (self.power - 1)


CHANGES = [
    lambda model: model.data.fill(10.0),
    lambda model: setattr(model, "gain", 3.0),
    lambda model: setattr(model, "data", np.arange(6.0)),
    lambda model: setattr(model, "data", np.arange(12.0)[::-2]),
    lambda model: setattr(model, "data", np.full(1, 7.0, ">f8")),
    lambda model: setattr(model, "power", 3),
]


@pytest.mark.parametrize("reach", ["closure", "instance"])
def test_every_kind_of_change_is_seen_on_every_thread(reach):
    model = Model()
    gradient = sg.grad(model.loss if reach == "instance" else lambda x: model.loss(x))
    as_global, as_argument = numba.njit(lambda x: gradient(x)), numba.njit(lambda f, x: f(x))

    @numba.njit(parallel=True)
    def in_parallel(x):
        out = np.zeros((8, len(x)))
        for k in numba.prange(8):
            out[k] = as_global(x)
        return out

    def change_and_call(changes):
        for change in changes:
            change(model)
            results = in_parallel(X), as_global(X), as_argument(gradient, X)
            assert_close(results, (np.tile(model.slope(X), (8, 1)), *[model.slope(X)] * 2))

    change_and_call([Model.__init__, *CHANGES])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(change_and_call, [Model.__init__, *CHANGES]).result()


def test_changes_in_place_that_keep_the_object():
    swapped, single, table = np.ones(6, ">f8"), np.array(1.0), np.ones((5, 6))

    def caller(f):
        function = sg.differentiate(f)
        return numba.njit(lambda: function())

    calls = [caller(f) for f in (lambda: swapped[0], lambda: single * 1, lambda: len(table))]
    assert [each() for each in calls] == [1, 1, 5]
    swapped[0], single[()], table.shape = 2.0, 3.0, (6, 5)
    assert [each() for each in calls] == [2, 3, 6]


def test_python_looks_once_for_a_whole_loop(monkeypatch):
    rate, looks = 0.5, []
    f, refresh = sg.differentiate(lambda x: rate * x * x), links.Link.refresh
    step = numba.njit(lambda x: f(x) + f.grad(x))

    @numba.njit
    def total(n):
        return sum([step(1.0) for _ in range(n)])

    total(1)
    monkeypatch.setattr(links.Link, "refresh", lambda link: looks.append(refresh(link)))
    assert (total(1000), len(looks)) == (1500, 2)


def test_the_callers_own_writes_and_a_pullback_from_before_them():
    data = np.ones(6)
    f = sg.differentiate(lambda x: np.sum(x * data))

    @sg.differentiate
    def shift(out):
        out[:] = data[::-1]

    @numba.njit
    def call(x, same):
        _, pullback = f.vjp(x)
        same[:] = 5.0
        return pullback(1.0), f.grad(x)

    assert_close(call(X, data), (np.ones(6), np.full(6, 5.0)))
    with pytest.raises(ValueError, match="out is written to, and overlaps data"):
        numba.njit(lambda out: shift(out))(data)


def test_old_data_is_let_go_and_is_no_part_of_a_result():
    held = types.SimpleNamespace(data=np.ones(6))
    f = sg.differentiate(lambda: held.data)
    call = numba.njit(lambda: f())
    call()
    held.data = np.full(6, 2.0)
    result, old = call(), weakref.ref(held.data)
    held.data = np.zeros(6)
    call()
    gc.collect()
    assert old() is None
    assert result.tolist() == [2.0] * 6


def test_what_cannot_be_followed_is_refused(monkeypatch):
    weight, table = 2.0, {"a": 1.0, "b": 2.0, "c": 3.0}
    key, f = "a", sg.differentiate(lambda x: weight * table[key] * x)
    call = numba.njit(lambda x: f(x))
    assert call(1.0) == 2
    weight = np.ones(2)
    with pytest.raises(sg.UnsupportedError, match=r"(?s)type of its result.*test_links.py"):
        call(1.0)
    monkeypatch.setattr(links, "MOST_COMPILATIONS", 2)
    weight, key = 2.0, "b"
    assert call(1.0) == 4
    key = "c"
    with pytest.raises(sg.UnsupportedError, match="keeps changing"):
        call(1.0)
    key = "a"
    assert call(1.0) == 2


def test_a_c_function_follows_too(monkeypatch):
    model, reported, result = Model(), [], np.zeros(6)
    function = sg.value_and_grad(lambda x: model.loss(x)).cfunc(X).ctypes
    x, out = (each.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for each in (X, result))
    for change in CHANGES:
        change(model)
        assert_close((function(x, 6, out, 6), result), (model.loss(X), model.slope(X)))
    monkeypatch.setattr("sys.unraisablehook", lambda each: reported.append(each.exc_type))
    model.gain = np.ones(2)
    assert np.isnan([function(x, 6, out, 6), *result]).all()
    assert [issubclass(each, TypeError) for each in reported] == [True]


ON_A_THREAD = """
#include <pthread.h>
static double (*function)(double), result;
static void *run(void *unused) { result = function(3.0); return 0; }
double on_a_thread(double (*f)(double)) {
    pthread_t thread;
    function = f;
    pthread_create(&thread, 0, run, 0);
    pthread_join(thread, 0);
    return result;
}
"""


def test_a_thread_of_cs_own_needs_no_gil(tmp_path):
    (tmp_path / "own.c").write_text(ON_A_THREAD)
    command = ["cc", "-shared", "-fPIC", "-pthread", "-o", "own.so", "own.c"]
    subprocess.run(command, cwd=tmp_path, check=True)
    on_a_thread = ctypes.PyDLL(str(tmp_path / "own.so")).on_a_thread
    on_a_thread.restype, on_a_thread.argtypes = ctypes.c_double, [ctypes.c_void_p]
    data = np.ones(1)
    function = sg.grad(lambda x: data[0] * x * x).cfunc(1.0)
    data[0] = 2.0
    assert on_a_thread(function.address) == 12
