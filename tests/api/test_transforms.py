import itertools
import math
from collections import namedtuple
from dataclasses import dataclass

import numba
import numpy as np
import pytest
from support.checker import assert_close, sample
from support.emitted import inside_loops

import s2sgrad as sg


def energy(x, stiffness=2.0):
    total = 0.0
    for i in range(len(x) - 1):
        total += stiffness * (x[i + 1] - x[i]) ** 2
    return total


def laplacian(n):
    difference = np.diff(np.eye(n), axis=0)
    return difference.T @ difference


def looped_exponential(x):
    """exp(3 x), by way of a loop, a branch and an array write."""
    work = np.ones(6)
    for i in range(1, 6):
        work[i] = work[i - 1] * math.exp(x) if i % 2 else work[i - 1]
    return work[-1]


def test_every_transform_of_a_quadratic(target):
    f, x, v = sg.differentiate(energy, target=target), sample(7), sample(7, seed=1)
    hessian = 4 * laplacian(7)
    assert_close(f.value_and_grad(x), (energy(x), hessian @ x))
    assert_close(f.jvp(x, v), (energy(x), v @ hessian @ x))
    assert_close(f.vjp(x)[1](3.0), 3 * hessian @ x)
    assert_close(f.hvp(x, v), hessian @ v)
    assert_close(f.jacobian(x), hessian @ x)
    assert f.hessian(x).shape == (7, 7)
    assert_close(f.hessian(x), hessian)


@pytest.mark.parametrize("modes", list(itertools.product(["forward", "reverse"], repeat=3)))
def test_third_order_in_any_order_of_modes(modes):
    f = sg.differentiate(looped_exponential, target="numpy")
    for mode in modes:
        f = sg.jacobian(f, mode=mode)
    assert_close(f(0.2), 27 * math.exp(0.6))


def test_fourth_order_compiled():
    f = sg.differentiate(looped_exponential, target="cpu")
    assert_close(f.grad.grad.grad.grad(0.2), 81 * math.exp(0.6))


def test_jvp_of_jvp_keeps_the_two_tangents_apart():
    f = sg.differentiate(lambda x: x**3, target="numpy")
    assert f.jvp.jvp(2.0, 5.0, 7.0) == ((8.0, 12.0 * 7), (12.0 * 5, 12.0 * 5 * 7))


def stretch(a, scale):
    return np.sin(a[:, :2] * scale) + a[:, 1:3]


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_jacobian_has_output_axes_then_input_axes(mode, target):
    a = sample(5, 6)
    by_a, by_scale = sg.jacobian(sg.differentiate(stretch, target=target), (0, 1), mode)(a, 0.7)
    expected = np.zeros((5, 2, 5, 6))
    for i, j in np.ndindex(5, 2):
        expected[i, j, i, j] += 0.7 * math.cos(a[i, j] * 0.7)
        expected[i, j, i, j + 1] += 1
    assert by_a.shape == expected.shape
    assert_close(by_a, expected)
    assert_close(by_scale, a[:, :2] * np.cos(a[:, :2] * 0.7))


def test_hessian_of_two_parameters_comes_in_blocks():
    f = sg.differentiate(lambda x, y: x**2 * y**3, wrt=(0, 1), target="numpy")
    assert f.hessian(2.0, 3.0) == ((54.0, 108.0), (108.0, 72.0))


def test_hessian_of_an_array_valued_function():
    f = sg.differentiate(lambda x: np.sum(x**4), target="numpy")
    assert_close(f.hessian.hessian(np.ones(1)), [24.0])
    assert f.hessian.hessian(np.ones(2)).shape == (2, 2, 2, 2)


def keyword_model(x, /, y=2.0, *rest, z=3.0):
    return x * y**2 * z**3 * sum(rest)


def test_wrt_by_position_name_and_keyword():
    f = sg.differentiate(keyword_model, target="numpy")
    assert sg.grad(f, wrt="y")(1.0, 2.0, 1.0) == 108.0
    assert sg.grad(f, wrt=("z", 2))(1.0, 2.0, 0.5, z=1.0) == (6.0, 4.0)
    assert sg.grad(f, wrt=(0,))(1.0, 2.0, 1.0) == (108.0,)
    assert sg.jvp(f, wrt=("y", "z"))(1.0, 2.0, 1.0, 1.0, z=1.0, d_z=10.0) == (4.0, 124.0)


def test_a_derivative_inherits_wrt_unless_told_otherwise():
    f = sg.differentiate(lambda x, y: x**2 * y**3, target="numpy")
    assert sg.grad(f, wrt=1).grad(2.0, 3.0) == 72.0
    assert sg.grad(f.grad, wrt=1)(2.0, 3.0) == 108.0
    assert f.grad.with_options(wrt=1)(1.0, 3.0) == 27.0
    assert f.grad(1.0, 3.0) == 54.0


def test_has_aux(target):
    f = sg.differentiate(lambda x: (np.sum(x**2), {"twice": 2 * x, "label": "a"}), target=target)
    x = sample(5)
    gradient, aux = sg.grad(f, has_aux=True)(x)
    (value, _), again = sg.value_and_grad(f, has_aux=True)(x)
    assert_close((value, gradient, again, aux["twice"]), (x @ x, 2 * x, 2 * x, 2 * x))
    assert aux["label"] == "a"
    assert not np.shares_memory(gradient, aux["twice"])


def test_stop_gradient_holds_at_every_order(target):
    f = sg.differentiate(lambda x: sg.stop_gradient(x**2) * x**3, target=target)
    assert (f(2.0), f.grad(2.0), f.grad.grad(2.0), f.hvp(2.0, 1.0)) == (32.0, 48.0, 48.0, 48.0)


Spring = namedtuple("Spring", "stiffness rest")


@dataclass
class Model:
    spring: Spring
    weights: dict
    count: int
    label: str


def test_a_gradient_has_the_structure_of_its_argument():
    def loss(model):
        return model.count * model.spring.stiffness * np.sum(model.weights["w"] ** 2)

    w = sample(5).astype(np.float32)
    gradient = sg.differentiate(loss, target="numpy").grad(
        Model(Spring(2.0, 1.0), {"w": w}, 3, "m")
    )
    assert (gradient.label, gradient.spring.rest) == ("m", 0.0)
    assert_close(gradient.count, 2 * w @ w, 1e-6)
    assert gradient.weights["w"].dtype == np.float32
    assert_close((gradient.spring.stiffness, gradient.weights), (3 * w @ w, 12 * w), 1e-6)


def test_integers_given_as_wrt_are_read_as_floats(target):
    f = sg.differentiate(lambda x: np.sum(x**2) / 4, target=target)
    assert f.grad(3) == 1.5
    assert_close(f.grad(np.arange(5)), np.arange(5) / 2)


def test_transforms_take_jitted_functions():
    assert_close(sg.grad(numba.njit(energy))(np.array([0.0, 1.0]), 2.0), [-4.0, 4.0])


def test_a_pullback_owns_what_it_needs(target):
    x = sample(6)
    expected = np.cos(x) * np.exp(np.sin(x))
    value, pullback = sg.differentiate(lambda x: np.exp(np.sin(x)), target=target).vjp(x)
    x[:] = value[:] = 0
    pullback(np.ones(6))[:] = 0
    assert_close(pullback(np.ones(6)), expected)


def test_check_grads_accepts_a_true_derivative():
    for function, args in [(energy, (sample(5),)), (stretch, (sample(2, 3).astype("f"), 0.5))]:
        assert sg.check_grads(sg.differentiate(function, target="numpy"), args) is None


def test_check_grads_finds_the_order_at_which_a_derivative_is_wrong():
    with pytest.raises(AssertionError, match="finite differences"):
        sg.check_grads(lambda x: x * sg.stop_gradient(x), (1.0,), order=1)
    f = sg.differentiate(lambda x: x + max(x - 1.0, 0.0) ** 2, target="numpy")
    sg.check_grads(f, (1.0,), order=1)
    with pytest.raises(AssertionError, match="finite differences"):
        sg.check_grads(f, (1.0,), order=2)


def test_a_jacobian_does_the_functions_own_work_once():
    def spread(x):
        return np.exp(np.outer(x, x)).sum(axis=0)

    f, x = sg.jacobian(sg.differentiate(spread, target="numpy"), mode="forward"), sample(7)
    assert_close(f(x), f.with_options(target="cpu")(x))
    assert "np.exp(" not in inside_loops(f.source())


@pytest.mark.parametrize("size", [0, 3, 9])
def test_directions_share_a_loop(size, target):
    def chain(x):
        y = x.copy()
        for i in range(1, len(y)):
            y[i] = np.sin(y[i - 1] * y[i])
        return y

    f, x = sg.differentiate(chain, target=target), sample(size)
    forward, reverse = (sg.jacobian(f, mode=mode) for mode in ("forward", "reverse"))
    assert forward(x).shape == (size, size)
    assert_close(forward(x), reverse(x))
    if size == 9:
        assert inside_loops(forward.source()).count("cos(") <= 2


def test_keywords_keep_their_order(target):
    def first(x, **factors):
        return x * list(factors.values())[0]  # noqa: RUF015

    slope = sg.differentiate(first, target=target).grad
    assert (slope(1.0, b=2.0, a=3.0), slope(1.0, a=3.0, b=2.0)) == (2, 3)


def test_numpys_own_functions_can_be_transformed():
    assert sg.grad(sg.differentiate(np.sin, target="numpy"))(0.0) == 1
    total = sg.differentiate(np.sum, target="numpy")
    assert total.jacobian(np.ones((2, 3)), axis=1).shape == (2, 2, 3)
