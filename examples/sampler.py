"""Hamiltonian Monte Carlo for a logistic regression. The whole sampler is one `@njit` function."""

import numba
import numpy as np

from s2sgrad import differentiate


@differentiate
def log_density(weights, features, labels):
    return -np.sum(np.logaddexp(0.0, -labels * (features @ weights))) - 0.5 * weights @ weights


@numba.njit
def sample(density, start, data, draws, leaps, step, rng):
    chain, position = np.empty((draws, len(start))), start
    value, gradient = density.value_and_grad(position, *data)
    for draw in range(draws):
        momentum = rng.standard_normal(len(start))
        energy = 0.5 * momentum @ momentum - value
        trial, trial_value, trial_gradient = position.copy(), value, gradient
        for _ in range(leaps):
            for k in range(len(trial)):
                momentum[k] += 0.5 * step * trial_gradient[k]
                trial[k] += step * momentum[k]
            trial_value, trial_gradient = density.value_and_grad(trial, *data)
            for k in range(len(trial)):
                momentum[k] += 0.5 * step * trial_gradient[k]
        if np.log(rng.random()) < energy - (0.5 * momentum @ momentum - trial_value):
            position, value, gradient = trial, trial_value, trial_gradient
        chain[draw] = position
    return chain


def simulated(rng, rows=200, columns=8):
    weights, features = rng.normal(size=columns), rng.normal(size=(rows, columns))
    labels = np.where(rng.logistic(size=rows) < features @ weights, 1.0, -1.0)
    return weights, (features, labels)


def main():
    rng = np.random.default_rng(0)
    weights, data = simulated(rng)
    chain = sample(log_density, np.zeros(len(weights)), data, 5000, 10, 0.05, rng)[500:]
    for true, mean, spread in zip(weights, chain.mean(0), chain.std(0), strict=True):
        print(f"true {true:5.2f}   posterior {mean:5.2f} +- {spread:.2f}")
    return weights, chain


if __name__ == "__main__":
    main()
