"""Derivatives inside differentiated code."""

import numpy as np
import pytest
from support.checker import assert_close, check, sample

import s2sgrad as sg


def energy(x, stiffness):
    total = 0.0
    for i in range(len(x) - 1):
        total += stiffness * np.cosh(x[i + 1] - x[i])
    return total


compiled_energy = sg.differentiate(energy, target="numpy")


def force_matching(x, stiffness):
    return np.sum((compiled_energy.grad(x, stiffness) - x) ** 2)


def descent(x, stiffness):
    slope = sg.differentiate(
        lambda y: energy(y, stiffness) + np.sum((y - x) ** 2), target="numpy"
    ).grad
    y, steps = x.copy(), 0
    while np.linalg.norm(step := slope(y)) > 1e-9 and steps < 6:
        y -= 0.1 * step
        steps += 1
    return np.sum(y**3)


def every_transform(x, stiffness):
    f = compiled_energy
    value, tangent = f.jvp(x, x**2, stiffness)
    (_, (by_x, by_stiffness)) = sg.value_and_grad(f, (0, 1))(x, stiffness)
    curved = np.sum(f.hessian(x, stiffness) ** 2) + np.sum(f.hvp(x, by_x, stiffness) ** 2)
    return value * tangent * by_stiffness / 99 + curved / 99


def pullback_in_a_loop(x, stiffness):
    y, pullback = sg.vjp(compiled_energy.grad)(x, stiffness)
    for _ in range(len(x)):
        y = np.sin(pullback(y) / 9)
    return np.sum(y)


def trees_of_parameters(x, stiffness):
    def loss(p):
        return energy(p["x"], p["rest"][0]) * p["rest"][1]

    p = {"x": x, "rest": [stiffness, 2]}
    for _ in range(len(x)):
        p = sg.tree_map(lambda a, g: a - 0.01 * g, p, sg.grad(loss)(p))
    flat, unravel = sg.ravel(p)
    return loss(unravel(np.sin(flat)))


@pytest.mark.parametrize(
    "function", [force_matching, descent, every_transform, pullback_in_a_loop, trees_of_parameters]
)
def test_against_the_same_code_run_by_python(function, monkeypatch):
    monkeypatch.setenv("S2SGRAD_TARGET", "numpy")
    check(function, sample(5), 0.7, target="numpy", wrt=(0, 1), order=1)


def test_second_order_compiled():
    x = sample(5)
    ours, theirs = (
        sg.differentiate(force_matching, target=t).hvp(x, x, 0.7) for t in ("cpu", "numpy")
    )
    assert_close(ours, theirs)
    check(force_matching, x, 0.7, target="numpy")


def test_perturbations_are_not_confused():
    def outer(x):
        return x * sg.grad(lambda y: x + y)(x) + sg.grad(lambda y: x * y * y)(x)

    assert sg.differentiate(outer, target="numpy").grad(3.0) == 1.0 + 12.0


def test_an_inner_derivative_changes_nothing_and_keeps_the_convention_for_zero():
    def squash(y):
        y[0] = 0.0
        return np.sum(np.where(y > 0, np.sqrt(y), 0.0))

    def outer(x):
        slope = sg.grad(squash)(x)
        return x[0] if slope[0] == 0 else 0.0

    assert sg.differentiate(outer, target="numpy")(np.array([2.0, 4.0])) == 2.0


def test_a_pullback_from_outside_is_linear_in_its_cotangent():
    f = sg.differentiate(lambda v, pullback: np.sum(pullback(v) ** 2), target="numpy")
    for x in sample(2, 5):
        _, pullback = sg.differentiate(lambda x: np.sin(x), target="numpy").vjp(x)
        assert_close(f.grad(np.ones(5), pullback), 2 * np.cos(x) ** 2)


def test_a_tangent_of_the_wrong_shape_raises():
    with pytest.raises(ValueError, match="shape"):
        sg.differentiate(lambda x: compiled_energy.jvp(x, x[1:], 1.0), target="numpy")(sample(6))
