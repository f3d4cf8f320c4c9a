"""Infrared satellite retrieval of temperature and humidity: line-by-line radiance and a prior."""

import numpy as np

KIND = "arrays"
C1, C2 = 1.191042e-5, 1.4387769  # Radiation constants, for wavenumbers in 1/cm.


def inputs(scale=1):
    rng = np.random.default_rng(10)
    layers, channels, count = 40, max(2, round(100 * scale)), 40
    edges = np.linspace(0.02, 1.0, layers + 1)  # Pressure in atmospheres, from the top down.
    pressure = 0.5 * (edges[1:] + edges[:-1])
    grid = np.linspace(1200.0, 1220.0, 8 * channels)
    lines = np.array(
        [
            rng.uniform(1200.0, 1220.0, count),
            rng.lognormal(-1.5, 1.0, count),
            rng.uniform(0.05, 0.1, count),
            rng.uniform(50.0, 900.0, count),
        ]
    )
    prior = np.array([np.maximum(288.0 * pressure**0.19, 217.0), np.log(8.0 * pressure**3)])
    correlation = np.exp(-np.abs(np.subtract.outer(pressure, pressure)) / 0.15)
    noise = rng.standard_normal((2, layers)) @ np.linalg.cholesky(correlation).T
    spread = np.array([[2.0], [0.3]])
    observed = brightness(*(prior + spread * noise), 290.0, edges, grid, lines)
    observed += rng.normal(0.0, 0.2, channels)
    state = *(prior + 0.3 * spread * noise), np.array([289.0])
    return state, edges, grid, lines, observed, prior, spread, np.linalg.inv(correlation)


def planck(wavenumber, temperature):
    return C1 * wavenumber**3 / np.expm1(C2 * wavenumber / temperature)


def cross_section(temperature, pressure, grid, lines):
    centre, strength, broadening, energy = lines
    t = temperature[:, None]
    intensity = strength * (296.0 / t) ** 1.5 * np.exp(-C2 * energy * (1.0 / t - 1.0 / 296.0))
    width = (broadening * pressure[:, None] * (296.0 / t) ** 0.7)[:, :, None]
    lorentz = width / np.pi / ((grid - centre[:, None]) ** 2 + width**2)
    return np.sum(intensity[:, :, None] * lorentz, axis=1)


def brightness(temperature, log_humidity, skin, edges, grid, lines):
    pressure = 0.5 * (edges[1:] + edges[:-1])
    amount = np.exp(log_humidity) * np.diff(edges)
    depth = amount[:, None] * cross_section(temperature, pressure, grid, lines)
    to_space = np.vstack([np.ones(len(grid)), np.exp(-np.cumsum(depth, axis=0))])
    emitted = planck(grid, temperature[:, None]) * (to_space[:-1] - to_space[1:])
    radiance = planck(grid, skin) * to_space[-1] + emitted.sum(axis=0)
    channel = radiance.reshape(-1, 8).mean(axis=1)
    wavenumber = grid.reshape(-1, 8).mean(axis=1)
    return C2 * wavenumber / np.log1p(C1 * wavenumber**3 / channel)


def objective(state, edges, grid, lines, observed, prior, spread, precision):
    temperature, log_humidity, skin = state
    misfit = (brightness(temperature, log_humidity, skin[0], edges, grid, lines) - observed) / 0.2
    departure = (np.stack([temperature, log_humidity]) - prior) / spread
    return 0.5 * (misfit @ misfit + np.sum((departure @ precision) * departure))


def _retrieval(xp, state, edges, grid, lines, observed, prior, spread, precision):
    temperature, log_humidity, skin = state
    centre, strength, broadening, energy = lines
    t, pressure = temperature[:, None], 0.5 * (edges[1:] + edges[:-1])[:, None]
    amount = (xp.exp(log_humidity) * xp.diff(edges))[:, None]
    intensity = strength * (296.0 / t) ** 1.5 * xp.exp(-C2 * energy * (1.0 / t - 1.0 / 296.0))
    width = broadening * pressure * (296.0 / t) ** 0.7
    shape = xp.reciprocal((grid - centre[:, None]) ** 2 + (width**2)[:, :, None])
    depth = xp.einsum("lk,lkg->lg", amount * intensity * width / np.pi, shape)
    source = C1 * grid**3 / xp.expm1(C2 * grid / xp.hstack([temperature, skin])[:, None])
    radiance = source[0] + ((source[1:] - source[:-1]) * xp.exp(-depth.cumsum(0))).sum(0)
    channel, wavenumber = radiance.reshape(-1, 8).mean(1), grid.reshape(-1, 8).mean(1)
    misfit = (C2 * wavenumber / xp.log1p(C1 * wavenumber**3 / channel) - observed) / 0.2
    departure = (xp.stack([temperature, log_humidity]) - prior) / spread
    return 0.5 * (misfit @ misfit + ((departure @ precision) * departure).sum())


def jax_peer(*args):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    fn = jax.jit(jax.value_and_grad(lambda *args: _retrieval(jnp, *args)))
    args = jax.device_put(args)
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(state, *data):
    import torch

    state = [torch.tensor(a, requires_grad=True) for a in state]
    data = [torch.tensor(a) for a in data]

    def run():
        value = _retrieval(torch, state, *data)
        return value.detach(), torch.autograd.grad(value, state)

    return run
