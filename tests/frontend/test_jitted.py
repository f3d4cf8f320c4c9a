import numba
import numpy as np
import pytest
from support.checker import check, sample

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


@numba.njit(locals={"k": numba.int64, "state": numba.uint8})
def interpolated(x, state):
    k = 4 * x
    for _ in range(3):
        state += 100
    return (4 * x - k) ** 2 + state


def test_declared_locals_convert():
    check(lambda x: interpolated(x, 300), 0.7, target="numpy", order=1)


@numba.njit(["int64(int64, int64)", "float64(float64, float64)", "float64(float64[::1], int64)"])
def halved(x, by):
    return np.sum(np.asarray(x)) / by


def test_the_signature_is_chosen_as_numba_does():
    def chooses(x):
        return halved(7, 2) * halved(x[0], 2) + halved(7, x[1]) * halved(x, 2.5)

    check(chooses, sample(5), target="numpy", order=1)
    with pytest.raises(sg.UnsupportedError, match="no signature"):
        sg.grad(lambda x: halved(x, 2))(sample(5, 5))


@numba.cfunc("int64(float64, float64)")
def scaled(x, times):
    return x**2 * times


def test_a_cfunc_converts_only_in_jitted_code():
    inner = numba.njit(lambda x: scaled(x, 2.5))
    check(lambda x: inner(x) * scaled(x, 2.5), 0.7, target="numpy", order=1)


@numba.extending.intrinsic
def doubled(context, x):
    return x(x), lambda context, builder, signature, values: builder.fadd(*values, *values)


def lowered(x):
    return x


numba.extending.type_callable(lowered)(lambda context: lambda x: x)


@numba.njit
def in_object_mode(x):
    with numba.objmode(y="int64"):
        y = int(x)
    return x * y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (numba.njit(lambda x: doubled(x)), "@intrinsic"),
        (numba.njit(lambda x: lowered(x)), "LLVM code"),
        (in_object_mode, "objmode"),
    ],
)
def test_what_has_no_python_source_is_refused(function, message):
    with pytest.raises(sg.UnsupportedError, match=message) as refusal:
        sg.grad(function)(0.7)
    assert refusal.value.location.file == __file__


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
