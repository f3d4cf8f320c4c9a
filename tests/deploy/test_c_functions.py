"""`cfunc`, from C and from SciPy."""

import ctypes
import math
import subprocess

import numpy as np
import pytest
import scipy
from support.checker import assert_close

import s2sgrad as sg

DESCENT = """
#include <stdint.h>
typedef double (*objective)(double *x, intptr_t n, int64_t k, double *gradient, intptr_t m);

double descend(objective f, double *x, intptr_t n, int64_t k, double *gradient, intptr_t m) {
    double value = 0;
    for (int step = 0; step < 200; step++) {
        value = f(x, n, k, gradient, m);
        if (value != value) break;
        for (intptr_t i = 0; i < n; i++) x[i] -= 0.1 * gradient[i];
    }
    return value;
}
"""


def bowl(x, k):
    return np.sum((x - 1) ** 2) + x[k] ** 2


def test_a_c_program_minimises_and_sees_errors_as_nan(tmp_path):
    (tmp_path / "descent.c").write_text(DESCENT)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", "descent.so", "descent.c"], cwd=tmp_path, check=True
    )
    descend = ctypes.CDLL(str(tmp_path / "descent.so")).descend
    descend.restype, descend.argtypes = (
        ctypes.c_double,
        [ctypes.c_void_p] * 2 + [ctypes.c_int64] * 2 + [ctypes.c_void_p, ctypes.c_int64],
    )
    function = sg.value_and_grad(bowl).cfunc(np.zeros(8), 0)

    def run(size, k, room):
        x, gradient = np.zeros(size), np.zeros(room)
        value = descend(function.address, x.ctypes.data, size, k, gradient.ctypes.data, room)
        return value, x, gradient

    assert_close(run(3, 1, 3), (0.5, [1, 0.5, 1], [0, 0, 0]))
    assert_close(run(6, -1, 6)[:2], (0.5, [1] * 5 + [0.5]))
    for value, _, gradient in (run(6, 6, 6), run(6, 0, 5)):
        assert np.isnan([value, *gradient]).all()


def test_scipy_integrates_a_derivative_with_its_keywords_compiled_in():
    def wave(t, rate):
        if t > 5:
            raise ValueError("too late")
        return math.sin(rate * t)

    function = sg.grad(wave).cfunc(1.0, rate=3.0)
    area, _ = scipy.integrate.quad(scipy.LowLevelCallable(function.ctypes), 0, 2)
    assert_close(area, math.sin(6))
    assert math.isnan(function.ctypes(6.0))


def test_a_failing_call_gives_nan_and_writes_nothing():
    def fill(a, n):
        for i in range(n):
            a[i] = i + 1.0

    function = sg.differentiate(fill).cfunc(np.zeros(9), 1).ctypes
    for size in (3, 9):
        a = (ctypes.c_double * size)()
        assert math.isnan(function(a, size, size + 1))
        assert list(a) == [0] * size
        assert function(a, size, 2) == 0
        assert list(a) == [1, 2] + [0] * (size - 2)


def test_a_pullback_is_refused():
    with pytest.raises(sg.UnsupportedError, match="cannot return a pullback"):
        sg.vjp(math.sin).cfunc(1.0)


def test_a_write_to_what_is_compiled_in_is_refused():
    def count(x, tally):
        tally[0] += x

    with pytest.raises(sg.UnsupportedError, match="writes to tally, which is compiled in"):
        sg.differentiate(count).cfunc(1.0, tally=np.ones(2))
