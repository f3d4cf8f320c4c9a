"""Random-coefficients logit demand (BLP): invert market shares, then score the moments."""

import numpy as np

KIND = "arrays"


def inputs(scale=1):
    rng = np.random.default_rng(9)
    markets, products, consumers = max(2, round(40 * scale)), 20, 150
    traits = rng.standard_normal((markets, products, 3))
    cost = rng.standard_normal((markets, products, 6))
    quality = 0.3 * rng.standard_normal((markets, products))
    price = 2.0 + 0.15 * cost.sum(2) + 0.5 * quality
    x = np.dstack([price, traits])
    draws = rng.standard_normal((markets, consumers, 4))
    demographics = rng.standard_normal((markets, consumers, 2))
    sigma, pi = np.array([0.3, 0.5, 0.4, 0.3]), rng.normal(0.0, 0.1, (4, 2))
    delta = -2.5 + x @ np.array([-1.0, 0.4, 0.3, -0.2]) + quality
    shares = market_shares(delta, taste_shocks(sigma, pi, x, draws, demographics))
    z = np.dstack([np.ones_like(price), traits, traits**2, cost, cost**2]).reshape(price.size, -1)
    return (1.3 * sigma, 0.7 * pi), x, draws, demographics, shares, z, 25


def taste_shocks(sigma, pi, x, draws, demographics):
    tastes = draws * sigma + demographics @ pi.T
    return np.exp(np.einsum("tjk,tik->tji", x, tastes))


def market_shares(delta, exp_mu):
    appeal = np.exp(delta)[:, :, np.newaxis] * exp_mu
    choice = appeal / (1.0 + appeal.sum(axis=1, keepdims=True))
    return choice.mean(axis=2)


def objective(theta, x, draws, demographics, shares, instruments, iterations):
    sigma, pi = theta
    exp_mu = taste_shocks(sigma, pi, x, draws, demographics)
    delta = np.log(shares) - np.log(1.0 - shares.sum(axis=1, keepdims=True))
    for _ in range(iterations):
        delta = delta + np.log(shares) - np.log(market_shares(delta, exp_mu))

    # The linear parameters are concentrated out by two-stage least squares.
    y = delta.ravel()
    regressors = np.column_stack([np.ones(y.size), x.reshape(y.size, -1)])
    weight = np.linalg.inv(instruments.T @ instruments)
    xz = regressors.T @ instruments
    beta = np.linalg.solve(xz @ weight @ xz.T, xz @ weight @ (instruments.T @ y))
    moments = instruments.T @ (y - regressors @ beta)
    return moments @ weight @ moments


def _tables(x, shares, instruments):
    """The logit starting point, and the map from mean utilities to whitened moments."""
    basis = np.linalg.qr(instruments)[0].T
    fitted = basis @ np.column_stack([np.ones(shares.size), x.reshape(shares.size, -1)])
    start = shares / (1.0 - shares.sum(axis=1, keepdims=True))
    return start, basis - fitted @ np.linalg.pinv(fitted) @ basis


def jax_peer(theta, x, draws, demographics, shares, instruments, iterations):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(theta, x, draws, demographics, target, start, project):
        sigma, pi = theta
        exp_mu = jnp.exp(x @ (draws * sigma + demographics @ pi.T).mT)

        def contract(w, _):  # In terms of w = exp(delta), which needs no exp or log.
            outside = 1.0 / (1.0 + jnp.einsum("tj,tji->ti", w, exp_mu))
            return target / jnp.einsum("tji,ti->tj", exp_mu, outside), None

        w, _ = jax.lax.scan(contract, start, length=iterations, unroll=True)
        return jnp.sum((project @ jnp.log(w).ravel()) ** 2)

    fn = jax.jit(jax.value_and_grad(loss))
    data = x, draws, demographics, shares * draws.shape[1], *_tables(x, shares, instruments)
    args = jax.device_put((theta, *data))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(theta, x, draws, demographics, shares, instruments, iterations):
    import torch

    sigma, pi = theta = [torch.tensor(a, requires_grad=True) for a in theta]
    data = x, draws, demographics, shares * draws.shape[1], *_tables(x, shares, instruments)
    x, draws, demographics, target, start, project = map(torch.tensor, data)

    def run():
        exp_mu = (x @ (draws * sigma + demographics @ pi.T).mT).exp()
        w = start[:, None]
        for _ in range(iterations):
            w = target[:, None] / ((1.0 + w @ exp_mu).reciprocal() @ exp_mu.mT)
        value = (project @ w.log().ravel()).square().sum()
        return value.detach(), torch.autograd.grad(value, theta)

    return run
