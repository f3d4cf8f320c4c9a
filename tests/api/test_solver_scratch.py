"""The function that a solver is given may use a local array as scratch, but not as memory."""

import numpy as np
import pytest
from scipy import integrate, optimize

import s2sgrad as sg

interpreted = sg.differentiate(target="numpy")


def resonance(k):
    matrix = np.array([[0.0, -1.0], [-1.0, 0.0]])

    def determinant(w):
        for i in range(2):
            matrix[i, i] = k - w
        return matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]

    return optimize.brentq(determinant, 0.0, k)


def equilibrium(k):
    misfit = np.empty(2)

    def residual(y):
        misfit[0] = y[0] + y[1] - k
        misfit[1] = y[0] ** 2 - 1.0
        return misfit.copy()

    return optimize.fsolve(residual, np.array([2.0, 1.0]))[1]


def moment(k):
    powers = np.zeros(6)

    def integrand(x):
        powers[:] = x ** np.arange(6)
        return 2 * (k - 1) * powers[1]

    return integrate.quad(integrand, 0.0, 1.0)[0]


@pytest.mark.parametrize("f", [resonance, equilibrium, moment])
def test_scratch(f):
    np.testing.assert_allclose(
        [interpreted(f)(3.0), *interpreted(f).value_and_grad(3.0)], [2, 2, 1]
    )


def accumulates(k):
    total = np.zeros(1)

    def residual(x):
        total[0] += 0.01 * x
        return x - k + total[0]

    return optimize.brentq(residual, 0.0, 5.0)


def latches(k):
    level = np.zeros(1)

    def residual(x):
        if x > 4:
            level[0] = 1.0
        return x - k + level[0]

    return optimize.brentq(residual, 0.0, 5.0)


def reads_it_afterwards(k):
    last = np.zeros(1)

    def residual(x):
        last[0] = x
        return x - k

    return optimize.brentq(residual, 0.0, 5.0) + last[0]


@pytest.mark.parametrize("f", [accumulates, latches, reads_it_afterwards])
def test_memory_between_calls_is_refused(f):
    for each in interpreted(f), interpreted(f).grad:
        with pytest.raises(sg.UnsupportedError, match="solver"):
            each(3.0)
