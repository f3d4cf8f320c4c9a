"""Annual energy of a wind farm layout under Gaussian wakes, with a spacing penalty."""

import math

import numpy as np

KIND = "loops"
DIAMETER, THRUST, GROWTH = 130.0, 8.0 / 9.0, 0.0325
CUT_IN, RATED_SPEED, RATED_MW = 4.0, 9.8, 3.35
SPACING = 4.0 * DIAMETER


def inputs(scale=1):
    rng = np.random.default_rng(5)
    side = max(2, round(9 * scale**0.25))
    grid = 650.0 * np.indices((side, side)).reshape(2, -1)
    x, y = grid + rng.uniform(-120.0, 120.0, grid.shape)
    directions, speeds = np.arange(0.0, 360.0, 10.0), np.arange(3.5, 20.0, 1.5)
    rose = 1.0 + 0.6 * np.cos(np.radians(directions - 250.0))
    frequency = np.outer(rose, speeds * np.exp(-((speeds / 9.5) ** 2)))
    return (x, y), directions, speeds, frequency / frequency.sum()


def power(speed):
    if speed < CUT_IN:
        return 0.0
    if speed < RATED_SPEED:
        return RATED_MW * ((speed - CUT_IN) / (RATED_SPEED - CUT_IN)) ** 3
    return RATED_MW


def wake_losses(x, y, direction):
    angle = math.radians(270.0 - direction)
    cos, sin = math.cos(angle), math.sin(angle)
    loss = np.zeros(len(x))
    for i in range(len(x)):
        for j in range(len(x)):
            downwind = (x[i] - x[j]) * cos + (y[i] - y[j]) * sin
            if downwind <= 0.0:
                continue
            across = (y[i] - y[j]) * cos - (x[i] - x[j]) * sin
            sigma = GROWTH * downwind + DIAMETER / math.sqrt(8.0)
            centre = 1.0 - math.sqrt(1.0 - THRUST / (8.0 * (sigma / DIAMETER) ** 2))
            loss[i] += (centre * math.exp(-0.5 * (across / sigma) ** 2)) ** 2
        loss[i] = math.sqrt(loss[i] + 1e-12)
    return loss


def objective(layout, directions, speeds, frequency):
    x, y = layout
    mean_mw = 0.0
    for d, direction in enumerate(directions):
        loss = wake_losses(x, y, direction)
        for s, speed in enumerate(speeds):
            for i in range(len(x)):
                mean_mw += frequency[d, s] * power(speed * (1.0 - loss[i]))
    penalty = 0.0
    for i in range(len(x)):
        for j in range(i):
            distance = math.hypot(x[i] - x[j], y[i] - y[j])
            if distance < SPACING:
                penalty += (1.0 - distance / SPACING) ** 2
    return 100.0 * penalty - 8.76 * mean_mw


def _farm(xp, layout, directions, speeds, frequency, upper):
    x, y = layout
    dx, dy = x[:, None] - x, y[:, None] - y
    angle = xp.deg2rad(270.0 - directions)[:, None, None]
    cos, sin = xp.cos(angle), xp.sin(angle)
    downwind, across = dx * cos + dy * sin, dy * cos - dx * sin
    inverse = (GROWTH * xp.abs(downwind) + DIAMETER / math.sqrt(8.0)) ** -2
    centre = 1.0 - xp.sqrt(1.0 - THRUST * DIAMETER**2 / 8.0 * inverse)
    profile = xp.exp(-xp.clip(across**2 * inverse, None, 200.0))  # Avoids subnormal numbers.
    loss = xp.sqrt(xp.where(downwind > 0.0, centre**2 * profile, 0.0).sum(2) + 1e-12)
    ramp = (speeds[:, None] * (1.0 - loss[:, None]) - CUT_IN) / (RATED_SPEED - CUT_IN)
    mean_mw = RATED_MW * (frequency * (xp.clip(ramp, 0.0, 1.0) ** 3).sum(2)).sum()
    distance = xp.sqrt(xp.where(upper, dx**2 + dy**2, 4.0 * SPACING**2))
    return 100.0 * (xp.clip(1.0 - distance / SPACING, 0.0, None) ** 2).sum() - 8.76 * mean_mw


def jax_peer(layout, *wind):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    fn = jax.jit(jax.value_and_grad(lambda *args: _farm(jnp, *args)))
    args = jax.device_put((layout, *wind, ~np.tri(len(layout[0]), dtype=bool)))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(layout, *wind):
    import torch

    data = [torch.tensor(a) for a in (*wind, ~np.tri(len(layout[0]), dtype=bool))]
    layout = [torch.tensor(a, requires_grad=True) for a in layout]

    def run():
        value = _farm(torch, layout, *data)
        return value.detach(), torch.autograd.grad(value, layout)

    return run
