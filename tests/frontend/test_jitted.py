import numba
import numpy as np
import pytest
from support.checker import check

import s2sgrad as sg


@numba.njit("int64(float64, float64)")
def cell(position, width):
    return position / width


@numba.njit("uint32(uint32)")
def draw(state):
    return 1664525 * state + 1013904223


@numba.njit("float64(float64, float64)")
def power(base, exponent):
    return base**exponent


def model(x, n):
    state, total = 12345, 0.0
    for i in range(n):
        state = draw(state)
        total += (-1) ** -i * x**2 * state / 2**32 + power(2, exponent=-i) * numba.float64(i)
    return total * cell(x, 0.2)


def test_a_declared_signature_converts_as_it_does_in_numba(target):
    check(model, 0.7, 5, target=target, order=1)


def test_an_overflow_that_only_python_has_is_refused():
    square = numba.njit(lambda counts: counts[0] * counts[0])
    f = sg.differentiate(lambda x, counts: x * square(counts), target="numpy")
    assert f.grad(1.0, np.full(5, 15, np.uint8)) == 225
    with pytest.raises(sg.UnsupportedError, match="not in Numba"):
        f.grad(1.0, np.full(5, 16, np.uint8))


def test_declared_locals_are_refused():
    truncates = numba.njit(locals={"k": numba.int64})(lambda x: (k := x) * k)
    with pytest.raises(sg.UnsupportedError, match="local variables"):
        sg.grad(lambda x: truncates(x))(0.7)


@np.errstate(all="ignore")
def squares(values):
    kept = numba.typed.List.empty_list(numba.float64)
    for value in values:
        kept.append(value**2)
    values.append(1.0)
    return sum(numba.typed.List(kept))


def test_typed_lists_are_lists_and_errstate_is_a_decorator():
    values = numba.typed.List([1.0, 2.0])
    f = sg.differentiate(lambda values: squares(values), target="numpy")
    assert (f.grad(values), f(values), list(values)) == ([2.0, 4.0], 5.0, [1.0, 2.0, 1.0])


def soften(values):
    """Numba's overload has the body."""


@numba.extending.overload(soften)
def _soften(values):
    def in_place(values):
        values[:] = np.tanh(values)

    return in_place if isinstance(values, numba.types.Array) else lambda values: 2.0 * values


@numba.njit
def softened(x):
    y = x.copy()
    soften(y)
    return np.sum(y * x) * soften(x[0])


def test_an_overload_is_the_body_of_its_stub():
    check(lambda x: softened(x), np.linspace(0.1, 0.9, 7), target="cpu")
