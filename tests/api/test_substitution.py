import ctypes
import math

import numpy as np
import pytest
from scipy import ndimage, special
from support.checker import assert_close, sample

import s2sgrad as sg

arctangent = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(math.atan)


@pytest.fixture
def substitute():
    changed = []

    def apply(function, replacement):
        changed.append(function)
        sg.substitute(function, replacement)

    yield apply
    for function in changed:
        sg.substitute(function, None)


def calls_c(x):
    return arctangent(x) * x


def test_a_body_serves_for_a_compiled_function(substitute, target):
    gradient = sg.differentiate(calls_c, target=target).grad
    with pytest.raises(sg.UnsupportedError, match=r"sg\.substitute") as refusal:
        gradient(0.5)
    assert "stop_gradient" not in str(refusal.value)
    substitute(arctangent, lambda x: math.atan(x))
    assert_close(gradient(0.5), 0.5 / 1.25 + math.atan(0.5))


def test_compiled_code_follows_a_change(substitute):
    def helper(x):
        return x

    f = sg.differentiate(lambda x: helper(x) * 3)
    assert [f(1.0) for _ in range(3)] == [3, 3, 3]
    substitute(helper, lambda x: 2 * helper(x))
    assert (f(1.0), helper(1.0)) == (6, 1)
    sg.substitute(helper, None)
    assert f(1.0) == 3


def test_a_rule_serves_to_any_order(substitute):
    airy = sg.custom_jvp(special.airy)

    @airy.defjvp
    def rule(primals, tangents):
        (x,), (dx,) = primals, tangents
        a, da, b, db = values = airy(x)
        return values, (da * dx, x * a * dx, db * dx, x * b * dx)

    substitute(special.airy, airy)
    second = sg.grad(sg.grad(sg.differentiate(lambda x: special.airy(x)[0], target="numpy")))
    assert_close(second(0.7), 0.7 * special.airy(0.7)[0])


def test_a_method_can_be_substituted(substitute):
    class Meter:
        def read(self, x):
            return arctangent(x)

    substitute(Meter.read, lambda self, x: math.atan(x))
    assert sg.differentiate(lambda x: Meter().read(x), target="numpy").grad(1.0) == 0.5


def test_finite_differences_move_only_what_is_differentiated(substitute, target):
    calls = []

    def outside(x, data, *, gain):
        calls.append(data.copy())
        return {"y": gain * np.array([arctangent(each) for each in x]) * data.sum()}

    substitute(outside, sg.finite_differences(outside))
    x, data = np.array([0.0, 1e-3, 2.0]), np.ones(50)
    f = sg.differentiate(lambda x, data: outside(x, data, gain=x[2])["y"].sum(), target=target)
    expected = 100 / (1 + x**2) + [0, 0, 50 * np.arctan(x).sum()]
    assert_close(f.grad(x, data), expected, 1e-8)
    assert_close(f.jvp(x, np.ones(3), data)[1], expected.sum(), 1e-8)
    assert all(np.array_equal(each, data) for each in calls)


def test_finite_differences_give_no_second_derivative():
    differenced = sg.finite_differences(arctangent)
    with pytest.raises(sg.UnsupportedError):
        sg.grad(sg.grad(sg.differentiate(lambda x: differenced(x), target="numpy")))(0.5)


def test_a_linear_operator_serves_both_modes_to_any_order():
    weights = [1.0, -3.0, 0.5]
    blur = sg.linear(
        lambda x: ndimage.convolve1d(x, weights, mode="wrap"),
        lambda y: ndimage.correlate1d(y, weights, mode="wrap"),
    )
    f = sg.differentiate(lambda x: np.sum(np.sin(blur(x * x))), target="numpy")
    sg.check_grads(f, (sample(6),), order=2)


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="replacement must be a function"):
        sg.substitute(calls_c, 3)
    with pytest.raises(ValueError, match="step"):
        sg.finite_differences(calls_c, step=0.0)
    with pytest.raises(TypeError, match="transpose must be a function"):
        sg.linear(calls_c, None)
