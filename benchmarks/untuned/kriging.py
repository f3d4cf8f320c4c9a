"""Ore-grade variogram fitting: restricted likelihood of nested anisotropic structures."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

KIND = "arrays"


def inputs(scale=1):
    rng = np.random.default_rng(7)
    n = max(10, round(350 * scale**0.5))
    sites = rng.uniform(0.0, 1000.0, (n, 2))
    truth = np.array([*np.log([0.1, 0.5, 0.4, 120.0, 60.0, 500.0, 260.0]), 0.6])
    field = np.linalg.cholesky(covariance(truth, sites)) @ rng.standard_normal(n)
    grades = np.exp(0.4 + 5e-4 * sites[:, 0] + field)
    return truth + rng.normal(0.0, 0.2, 8), sites, grades


def lag_distance(sites, azimuth, ranges):
    cos, sin = np.cos(azimuth), np.sin(azimuth)
    rotation = np.array([[cos, -sin], [sin, cos]])
    scaled = sites @ rotation / ranges
    lag = scaled[:, None, :] - scaled[None, :, :]
    return np.sqrt(np.sum(lag**2, axis=-1) + 1e-12)


def covariance(params, sites):
    nugget, short_sill, long_sill = np.exp(params[:3])
    h = lag_distance(sites, params[7], np.exp(params[3:5]))
    spherical = np.where(h < 1.0, 1.0 - 1.5 * h + 0.5 * h**3, 0.0)
    r = np.sqrt(5.0) * lag_distance(sites, params[7], np.exp(params[5:7]))
    matern = (1.0 + r + r**2 / 3.0) * np.exp(-r)
    return nugget * np.eye(len(sites)) + short_sill * spherical + long_sill * matern


def objective(params, sites, grades):
    z = np.log(grades)
    drift = np.column_stack([np.ones(len(z)), sites / 1000.0])
    factor = cho_factor(covariance(params, sites), lower=True)
    weighted = cho_solve(factor, drift)
    information = drift.T @ weighted
    trend = np.linalg.solve(information, weighted.T @ z)
    residual = z - drift @ trend
    log_det = 2.0 * np.sum(np.log(np.diag(factor[0]))) + np.linalg.slogdet(information)[1]
    return 0.5 * (log_det + residual @ cho_solve(factor, residual))


def _covariance(xp, params, dx, dy, eye):
    nugget, short_sill, long_sill, a, b, c, d = xp.exp(params[:7])
    cos, sin = xp.cos(params[7]), xp.sin(params[7])
    along, across = (dx * cos + dy * sin) ** 2, (dy * cos - dx * sin) ** 2
    h = xp.clip(xp.sqrt(along * a**-2 + across * b**-2 + 1e-12), None, 1.0)
    r = xp.sqrt(along * (5.0 / c**2) + across * (5.0 / d**2) + 5e-12)
    matern = (1.0 + r + r**2 / 3.0) * xp.exp(-r)
    return nugget * eye + short_sill * (1.0 - 1.5 * h + 0.5 * h**3) + long_sill * matern


def _restricted(xp, factor, white):
    gram = white.T @ white  # Of the whitened drift columns and, last, the whitened data.
    misfit = gram[3, 3] - gram[3, :3] @ xp.linalg.solve(gram[:3, :3], gram[:3, 3])
    return xp.log(xp.diag(factor)).sum() + 0.5 * (xp.linalg.slogdet(gram[:3, :3])[1] + misfit)


def _tables(sites, grades):
    columns = np.column_stack([np.ones(len(sites)), sites / 1000.0, np.log(grades)])
    return columns, *(a[:, None] - a for a in sites.T), np.eye(len(sites))


def jax_peer(params, sites, grades):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(params, columns, *lags):
        factor = jnp.linalg.cholesky(_covariance(jnp, params, *lags), symmetrize_input=False)
        white = jax.scipy.linalg.solve_triangular(factor, columns, lower=True)
        return _restricted(jnp, factor, white)

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((params, *_tables(sites, grades)))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(params, sites, grades):
    import torch

    params = torch.tensor(params, requires_grad=True)
    columns, *lags = map(torch.tensor, _tables(sites, grades))

    def run():
        factor = torch.linalg.cholesky(_covariance(torch, params, *lags))
        white = torch.linalg.solve_triangular(factor, columns, upper=False)
        value = _restricted(torch, factor, white)
        return value.detach(), torch.autograd.grad(value, params)[0]

    return run
