"""The transforms in SciPy's solvers, with no glue."""

import numpy as np
import pytest
from scipy import integrate, optimize
from support.checker import assert_close

import s2sgrad as sg


@sg.differentiate
def rosenbrock(x, steepness):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    ("method", "derivatives"),
    [
        ("BFGS", {"jac": rosenbrock.grad}),
        ("L-BFGS-B", {"jac": True}),
        ("trust-exact", {"jac": rosenbrock.grad, "hess": rosenbrock.hessian}),
        ("Newton-CG", {"jac": rosenbrock.grad, "hessp": rosenbrock.hvp}),
        ("trust-constr", {"jac": rosenbrock.grad, "hessp": rosenbrock.hvp}),
    ],
)
def test_minimize(method, derivatives):
    function = rosenbrock.value_and_grad if derivatives["jac"] is True else rosenbrock
    found = optimize.minimize(function, [0] * 5, (10.0,), method, tol=1e-10, **derivatives)
    assert_close(found.x, np.ones(5), 1e-5)


def test_least_squares_and_root():
    @sg.differentiate(target="numpy")
    def misfit(p, t, observed):
        return p[0] * np.exp(-p[1] * t) - observed

    for solve, t in ((optimize.least_squares, np.arange(9.0)), (optimize.root, np.arange(2.0))):
        found = solve(misfit, [1, 1], jac=misfit.jacobian, args=(t, 2 * np.exp(-0.5 * t)))
        assert_close(found.x, [2, 0.5], 1e-7)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_a_stiff_system(method):
    @sg.differentiate(wrt="y", target="numpy")
    def slope(t, y, rate):
        return [-rate * (y[0] - np.cos(t)) - np.sin(t), y[0]]

    solution = integrate.solve_ivp(
        slope, (0, 1), [1, 0], method, jac=slope.jacobian, args=(1e4,), rtol=1e-7, atol=1e-9
    )
    assert solution.njev > 0
    assert_close(solution.y[:, -1], [np.cos(1), np.sin(1)], 1e-5)
