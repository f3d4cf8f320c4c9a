"""Rietveld refinement of an orthorhombic crystal against an X-ray powder pattern."""

import numpy as np

KIND = "arrays"
WAVELENGTH = 1.5406  # Angstrom
LN2 = float(np.log(2.0))


def inputs(scale=1):
    rng = np.random.default_rng(0)
    atoms, points = 24, max(10, round(3000 * scale))
    cell = np.array([8.48, 5.40, 6.96])
    hkl = np.indices((10, 7, 8)).reshape(3, -1).T[1:].astype(float)
    hkl = hkl[0.5 * WAVELENGTH * np.linalg.norm(hkl / cell, axis=1) < np.sin(np.radians(50.0))]
    multiplicity = 2.0 ** np.count_nonzero(hkl, axis=1)
    electrons = rng.choice([8.0, 16.0, 26.0], atoms)
    two_theta = np.linspace(10.0, 100.0, points)
    sites, b_iso = rng.uniform(0.0, 0.5, (atoms, 3)), rng.uniform(0.5, 2.0, atoms)
    # Scale, zero shift, Caglioti U, V and W, Lorentzian fraction.
    profile = np.array([2e-3, 0.02, 0.03, -0.01, 0.015, 0.4])
    background = np.array([15.0, -20.0, 30.0, -40.0, 200.0])
    truth = cell, sites, b_iso, profile, background
    counts = rng.poisson(pattern(truth, two_theta, hkl, multiplicity, electrons)).astype(float)
    guess = cell * 1.0003, sites + 0.003 * rng.standard_normal(sites.shape), 1.1 * b_iso
    return (*guess, 1.05 * profile, background), two_theta, counts, hkl, multiplicity, electrons


def pattern(params, two_theta, hkl, multiplicity, electrons):
    cell, sites, b_iso, profile, background = params
    scale, zero, u, v, w, eta = profile
    s2 = 0.25 * np.sum((hkl / cell) ** 2, axis=1)
    theta = np.arcsin(WAVELENGTH * np.sqrt(s2))
    form = electrons * (0.6 * np.exp(-2.0 * s2) + 0.4 * np.exp(-25.0 * s2))[:, None]
    geometry = 8.0 * np.prod(np.cos(2.0 * np.pi * hkl[:, None, :] * sites), axis=2)  # Pmmm
    structure = np.sum(form * np.exp(-np.outer(s2, b_iso)) * geometry, axis=1)
    polarisation = (1.0 + np.cos(2.0 * theta) ** 2) / (np.sin(theta) ** 2 * np.cos(theta))
    intensity = scale * multiplicity * polarisation * structure**2
    width = np.sqrt(u * np.tan(theta) ** 2 + v * np.tan(theta) + w)
    x2 = ((two_theta[:, None] - zero - 2.0 * np.rad2deg(theta)) / width) ** 2
    gauss = 2.0 * (LN2 / np.pi) ** 0.5 * np.exp(-4.0 * LN2 * x2)
    lorentz = 2.0 / np.pi / (1.0 + 4.0 * x2)
    peaks = (eta * lorentz + (1.0 - eta) * gauss) @ (intensity / width)
    return peaks + np.polyval(background, two_theta / 55.0 - 1.0)


def objective(params, two_theta, counts, hkl, multiplicity, electrons):
    residual = counts - pattern(params, two_theta, hkl, multiplicity, electrons)
    return np.mean(residual**2 / np.maximum(counts, 1.0))


def jax_peer(params, *data):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(params, two_theta, counts, hkl, multiplicity, electrons):
        cell, sites, b_iso, profile, background = params
        scale, zero, u, v, w, eta = profile
        s2 = 0.25 * jnp.sum((hkl / cell) ** 2, axis=1)
        theta = jnp.arcsin(WAVELENGTH * jnp.sqrt(s2))
        form = electrons * (0.6 * jnp.exp(-2.0 * s2) + 0.4 * jnp.exp(-25.0 * s2))[:, None]
        geometry = 8.0 * jnp.prod(jnp.cos(2.0 * np.pi * hkl[:, None, :] * sites), axis=2)  # Pmmm
        structure = jnp.sum(form * jnp.exp(-jnp.outer(s2, b_iso)) * geometry, axis=1)
        polarisation = (1.0 + jnp.cos(2.0 * theta) ** 2) / (jnp.sin(theta) ** 2 * jnp.cos(theta))
        intensity = scale * multiplicity * polarisation * structure**2
        width = jnp.sqrt(u * jnp.tan(theta) ** 2 + v * jnp.tan(theta) + w)
        x2 = ((two_theta[:, None] - zero - 2.0 * jnp.rad2deg(theta)) / width) ** 2
        gauss = 2.0 * (LN2 / np.pi) ** 0.5 * jnp.exp(-4.0 * LN2 * x2)
        lorentz = 2.0 / np.pi / (1.0 + 4.0 * x2)
        peaks = (eta * lorentz + (1.0 - eta) * gauss) @ (intensity / width)
        residual = counts - peaks - jnp.polyval(background, two_theta / 55.0 - 1.0)
        return jnp.mean(residual**2 / jnp.maximum(counts, 1.0))

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((params, *data))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(params, *data):
    import torch

    params = tuple(torch.tensor(p, requires_grad=True) for p in params)
    two_theta, counts, hkl, multiplicity, electrons = map(torch.tensor, data)

    def run():
        cell, sites, b_iso, profile, background = params
        scale, zero, u, v, w, eta = profile
        s2 = 0.25 * torch.sum((hkl / cell) ** 2, dim=1)
        theta = torch.arcsin(WAVELENGTH * torch.sqrt(s2))
        form = electrons * (0.6 * torch.exp(-2.0 * s2) + 0.4 * torch.exp(-25.0 * s2))[:, None]
        geometry = 8.0 * torch.prod(torch.cos(2.0 * np.pi * hkl[:, None, :] * sites), dim=2)  # Pmmm
        structure = torch.sum(form * torch.exp(-torch.outer(s2, b_iso)) * geometry, dim=1)
        polarisation = (1.0 + torch.cos(2.0 * theta) ** 2) / (
            torch.sin(theta) ** 2 * torch.cos(theta)
        )
        intensity = scale * multiplicity * polarisation * structure**2
        width = torch.sqrt(u * torch.tan(theta) ** 2 + v * torch.tan(theta) + w)
        x2 = ((two_theta[:, None] - zero - 2.0 * torch.rad2deg(theta)) / width) ** 2
        gauss = 2.0 * (LN2 / np.pi) ** 0.5 * torch.exp(-4.0 * LN2 * x2)
        lorentz = 2.0 / np.pi / (1.0 + 4.0 * x2)
        peaks = (eta * lorentz + (1.0 - eta) * gauss) @ (intensity / width)
        baseline = torch.vander(two_theta / 55.0 - 1.0, len(background)) @ background
        value = ((counts - peaks - baseline).square() / counts.clamp(min=1.0)).mean()
        return value.detach(), torch.autograd.grad(value, params)

    return run
