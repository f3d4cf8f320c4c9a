"""The systems of odes_by_member, with time outside and whole arrays inside."""

import numpy as np

from gpu.workloads import odes_by_member
from gpu.workloads.odes_by_member import rk4

KIND = "loops"
inputs, jax_peers = odes_by_member.inputs, odes_by_member.jax_peers


def objective(theta, prey, predators, dt, steps):
    a, b, c, d = theta[0], theta[1], theta[2], theta[3]
    x, y = prey, predators
    for _ in range(steps):
        x, y = rk4(x, y, a, b, c, d, dt)
    return np.mean((x - 1.0) ** 2 + (y - 1.0) ** 2)
