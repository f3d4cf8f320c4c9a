"""Bratu's problem u'' + rate * exp(u) = 0, by Newton's method with a sparse Jacobian."""

import numpy as np
from scipy.sparse.linalg import spsolve

import s2sgrad as sg

POINTS = 9999


def residual(u, rate):
    step = 1 / (len(u) + 1)
    out = step**2 * rate * np.exp(u) - 2 * u
    out[1:] += u[:-1]
    out[:-1] += u[1:]
    return out


jacobian = sg.jacobian(residual, sparse=True)


def newton(rate):
    u = np.zeros(POINTS)
    for _ in range(20):
        change = spsolve(jacobian(u, rate), residual(u, rate))
        u -= change
        if abs(change).max() < 1e-8:
            return u
    raise ValueError(f"there is no solution at rate {rate}")


# The solver runs in Python. Its derivative needs only the residual.
profile = sg.implicit(newton, residual)


@sg.differentiate
def peak(rate):
    return profile(rate)[POINTS // 2]


def main():
    value, slope = peak.value_and_grad(2.0)
    print(f"peak {value:.6f}, which rises by {slope:.6f} for each unit of rate")
    return value, slope


if __name__ == "__main__":
    main()
