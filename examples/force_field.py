"""Fit a Morse potential to forces. Forces are a gradient, so the fit needs the gradient of one."""

import numpy as np
from scipy.optimize import minimize

import s2sgrad as sg

TRUE = np.array([0.8, 1.7, 1.2])  # Depth, stiffness and bond length.


def energy(positions, parameters):
    depth, stiffness, length = parameters
    total = 0.0
    for i in range(len(positions)):
        for j in range(i):
            distance = np.linalg.norm(positions[i] - positions[j])
            total += depth * (1 - np.exp(stiffness * (length - distance))) ** 2
    return total


@sg.differentiate
def misfit(parameters, frames, forces):
    total = 0.0
    for positions, observed in zip(frames, forces, strict=True):
        total += np.mean((sg.grad(energy)(positions, parameters) + observed) ** 2)
    return total / len(frames)


def main():
    rng = np.random.default_rng(0)
    cube = 1.2 * np.indices((2, 2, 2)).reshape(3, -1).T
    frames = cube + rng.normal(0, 0.1, (40, 8, 3))
    forces = -sg.vmap(sg.grad(energy), (0, None))(frames, TRUE) + rng.normal(0, 0.01, frames.shape)
    fit = minimize(misfit.value_and_grad, np.ones(3), args=(frames, forces), jac=True)
    print(f"fitted {fit.x.round(3)}, true {TRUE}")
    return fit.x


if __name__ == "__main__":
    main()
