"""A `Function` inside the user's own jitted code."""

import collections
import subprocess
import sys

import numba
import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg

Model = collections.namedtuple("Model", "weights offset")
SCALE = 2.0
TABLE = np.arange(6.0)


@sg.differentiate
def energy(x, stiffness=2.0):
    total = 0.0
    for i in range(len(x) - 1):
        total += stiffness * (x[i + 1] - x[i]) ** 2 * x[i]
    return total


def reference(function):
    return function.with_options(target="numpy")


def test_as_a_global_an_attribute_and_an_argument_in_parallel():
    gradient = energy.grad

    @numba.njit(parallel=True)
    def rows(function, xs):
        out = np.empty_like(xs)
        for i in numba.prange(len(xs)):
            out[i] = function(xs[i]) + gradient(xs[i], 2.0) + energy.grad(xs[i], stiffness=2.0)
        return out

    # Few columns, and so the general version; then the tuned one.
    for xs in (sample(40, 3), sample(40, 9)):
        assert_close(rows(energy.grad, xs), [3 * reference(energy.grad)(x) for x in xs])
    assert not any(each.objectmode for each in rows.overloads.values())


def test_transforms_layouts_and_conversions():
    @numba.njit
    def call(x, v):
        value, pullback = energy.vjp(x)
        return value, pullback(2), energy.hvp(x, v), energy.grad(np.arange(3))

    x, v, live = sample(10)[::2], sample(5, seed=1), reference(energy)
    wanted = live(x), 2 * live.grad(x), live.hvp(x, v), live.grad(np.arange(3))
    assert_close(call(x, v), wanted)
    with pytest.raises(ValueError, match="the tangent of x has another shape"):
        call(x, v[:4])


def test_named_tuples_functions_and_globals(monkeypatch):
    @sg.grad
    def gradient(model, activation):
        return SCALE * activation(model.weights @ TABLE + model.offset)

    @numba.njit
    def square(x):
        return x * x

    def jitted():
        return numba.njit(lambda model: gradient(model, square))

    model, first = Model(np.ones(6), 1.0), jitted()
    assert type(first(model)) is Model
    assert_close(first(model), (64 * TABLE, 64.0))
    monkeypatch.setitem(globals(), "SCALE", 1.0)
    assert (first(model).offset, jitted()(model).offset) == (32, 32)


def test_writes_errors_and_zero_times_infinity():
    @sg.differentiate
    def shift(out, x, k):
        out[k] = np.sum(np.where(x > 0, np.sqrt(x), 0.0))
        return out[k]

    by_x = sg.grad(shift, wrt=1)
    call = numba.njit(lambda out, x, k: (by_x(out, x, k), shift(out, x, k)))
    out, x = np.zeros(4), np.array([4.0, 0.0, -1.0])
    assert_close(call(out[::2], x, 1), ([0.25, 0, 0], 2))
    assert out.tolist() == [0, 0, 2, 0]
    with pytest.raises(IndexError):
        call(out[::2], x, 2)
    with pytest.raises(ValueError, match="out is written to, and overlaps x"):
        call(x[::2], x, 0)


def test_parallel_callers_keep_one_anothers_rows():
    @sg.differentiate
    def fill(out, row):
        out[row] = -(out[row] + (row % 2 - 1))

    @numba.njit(parallel=True)
    def run(out):
        for row in numba.prange(len(out)):
            fill(out, np.int64(row))

    out = np.zeros((32, 5000))
    run(out)
    assert out[::2].all()
    assert np.signbit(out[1::2]).all()
    with pytest.raises(ValueError, match="its elements overlap one another"):
        numba.njit(lambda out: fill(out, 0))(np.lib.stride_tricks.as_strided(out, strides=(8, 8)))


def test_writes_before_an_exception_are_kept():
    @sg.differentiate
    def grow(history, x, kind="triple"):
        for t in range(len(history)):
            history[t] = x = x * 3.0
            if x > 100 and kind == "triple":
                raise ValueError("diverged")

    @numba.njit
    def caught(history):
        try:
            grow(history, x=1.0, kind="triple")
        except Exception:
            return True
        return False

    first, second = np.zeros((2, 6))
    with pytest.raises(ValueError, match="diverged"):
        numba.njit(lambda history: grow(history, 1.0))(first)
    assert caught(second)
    assert first.tolist() == second.tolist() == [3, 9, 27, 81, 243, 0]


def between_two_writes(a, x):
    a[0] = 1.0
    if x > 0:
        raise ValueError
    a[1] = 2.0


def past_the_end(a, x):
    for i in range(len(a) + 3):
        a[i] = x + i
        a[0] += 1


def on_every_path(a, x):
    a[0] = x
    raise ValueError


def only_on_the_way_out(a, x):
    if a[0] == 0:
        a[0] = x
        raise ValueError


def in_a_clean_up(a, x):
    try:
        a[len(a)] = x
    finally:
        a[1] = x


@pytest.mark.parametrize(
    ("f", "kind"),
    [
        (between_two_writes, ValueError),
        (past_the_end, IndexError),
        (on_every_path, ValueError),
        (only_on_the_way_out, ValueError),
        (in_a_clean_up, IndexError),
    ],
)
def test_a_failing_call_writes_what_python_does(f, kind):
    function = sg.differentiate(f)
    uncaught = numba.njit(lambda a: function(a, 5.0))

    @numba.njit
    def caught(a):
        try:
            function(a, 5.0)
        except Exception:
            return True
        return False

    # The general version, and then the tuned one, on a small and on a large array.
    for size in (3, 9, 2000):
        wanted, first, second = np.zeros((3, size))
        with pytest.raises(kind):
            f(wanted, 5.0)
        with pytest.raises(kind):
            uncaught(first)
        assert caught(second)
        assert wanted.any()
        assert first.tolist() == second.tolist() == wanted.tolist()


def test_a_failing_call_keeps_the_types_of_numbers_and_the_callers_own_view():
    @sg.differentiate
    def store(a, pair):
        a[0] = pair[0] * pair[0]
        a[pair[1]] = 1.0

    @numba.njit
    def call(x):
        a = np.zeros(20)
        try:  # noqa: SIM105 - Numba has no `suppress`
            store(a[1::2], (x, 10))
        except Exception:
            pass
        return a

    x = np.float32(0.1)
    assert call(x).tolist() == [0, float(x * x)] + [0] * 18


def test_a_failing_derivative_writes_nothing():
    gradient, a = sg.grad(lambda a, x: between_two_writes(a, x) or x, wrt=1), np.zeros(9)
    with pytest.raises(ValueError, match="test_njit"):
        numba.njit(lambda a: gradient(a, 1.0))(a)
    assert not a.any()


def noisy(x):
    return x * np.random.normal()


def unrolled(x):
    return sum([x.reshape((1,) * len(x) + (-1,)).sum()])


@pytest.mark.parametrize(
    ("function", "argument", "complaint"),
    [
        (sg.grad(noisy), 1.0, r"(?s)random draws run in Python.*test_njit.py"),
        (sg.grad(unrolled), np.ones(2), "the size of x has to be known"),
        (energy.with_options(target="cuda"), np.ones(2), "runs on the CPU"),
        (energy, "text", "cannot pass it a value of type unicode_type"),
    ],
)
def test_refusals(function, argument, complaint):
    with pytest.raises(numba.TypingError, match=complaint):
        numba.njit(lambda x: function(x))(argument)


FRESH = """
import numba, numpy as np, s2sgrad as sg

@sg.differentiate
def f(x):
    return x * x

@sg.differentiate
def far(x):
    return complex(1.0, x)

print(numba.njit(lambda x: (f.grad(x), far(x * np.inf)))(3.0))
"""


def test_a_first_use_in_a_new_process_and_infinite_complex_numbers(tmp_path):
    (tmp_path / "fresh.py").write_text(FRESH)
    printed = subprocess.check_output([sys.executable, tmp_path / "fresh.py"], text=True)
    assert printed.strip() == "(6.0, (1+infj))"
