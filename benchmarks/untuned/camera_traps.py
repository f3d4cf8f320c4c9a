"""Spatial capture-recapture likelihood: animal density from detections at camera traps."""

import numpy as np
from scipy.special import expit, gammaln, logsumexp

KIND = "arrays"
OCCASIONS = 12


def inputs(scale=1):
    rng = np.random.default_rng(0)
    side = max(4, round(60 * scale**0.5))
    axis = np.linspace(0.0, 30.0, side)  # km
    mask = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    area = (axis[1] - axis[0]) ** 2
    x, y = mask.T
    habitat = np.column_stack([np.ones(len(mask)), np.sin(x / 4) * np.cos(y / 5), (x - 15) / 15])
    traps = rng.uniform(4.0, 26.0, (100, 2))
    site = np.column_stack([np.ones(len(traps)), rng.integers(0, 2, len(traps))])
    beta, alpha, shape = np.array([-1.5, 0.6, -0.3]), np.array([-1.2, 0.5]), np.array([0.1, 1.3])
    centres = np.repeat(np.arange(len(mask)), rng.poisson(area * np.exp(habitat @ beta)))
    caught = rng.binomial(OCCASIONS, detection(alpha, shape, mask, traps, site)[centres])
    caught = caught[caught.any(axis=1)].astype(float)
    return (beta + 0.1, alpha - 0.1, 0.9 * shape), caught, mask, habitat, traps, site, area


def detection(alpha, shape, mask, traps, site):
    sigma, power = np.exp(shape)
    distance = np.linalg.norm(mask[:, None, :] - traps[None, :, :], axis=2)
    return expit(site @ alpha) * -np.expm1(-((distance / sigma) ** -power))  # Hazard rate.


def objective(params, caught, mask, habitat, traps, site, area):
    beta, alpha, shape = params
    p = detection(alpha, shape, mask, traps, site)
    log_miss = np.log1p(-p)
    log_unseen = OCCASIONS * log_miss.sum(axis=1)
    log_animals = habitat @ beta + np.log(area)
    histories = caught @ (np.log(p) - log_miss).T + log_unseen + log_animals
    expected = np.sum(np.exp(log_animals) * -np.expm1(log_unseen))
    return expected - logsumexp(histories, axis=1).sum() + gammaln(len(caught) + 1)


def jax_peer(params, *data):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(params, caught, mask, habitat, traps, site, area):
        beta, alpha, shape = params
        sigma, power = jnp.exp(shape)
        distance = jnp.sqrt((mask[:, :1] - traps[:, 0]) ** 2 + (mask[:, 1:] - traps[:, 1]) ** 2)
        p = jax.nn.sigmoid(site @ alpha) * -jnp.expm1(-((distance / sigma) ** -power))
        log_miss = jnp.log1p(-p)
        log_unseen = OCCASIONS * log_miss.sum(1)
        log_animals = habitat @ beta + jnp.log(area)
        histories = caught @ (jnp.log(p) - log_miss).T + log_unseen + log_animals
        expected = jnp.sum(jnp.exp(log_animals) * -jnp.expm1(log_unseen))
        return expected - jax.nn.logsumexp(histories, 1).sum() + gammaln(len(caught) + 1)

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((params, *data))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(params, caught, mask, habitat, traps, site, area):
    import torch

    params = tuple(torch.tensor(p, requires_grad=True) for p in params)
    caught, mask, habitat, traps, site = map(torch.tensor, (caught, mask, habitat, traps, site))

    def run():
        beta, alpha, shape = params
        sigma, power = shape.exp()
        distance = torch.cdist(mask, traps, compute_mode="donot_use_mm_for_euclid_dist")
        p = -(site @ alpha).sigmoid() * torch.expm1(-((distance / sigma) ** -power))
        log_miss = torch.log1p(-p)
        log_unseen = OCCASIONS * log_miss.sum(1)
        log_animals = habitat @ beta + np.log(area)
        histories = torch.addmm(log_unseen + log_animals, caught, (p.log() - log_miss).T)
        expected = -(log_animals.exp() @ log_unseen.expm1())
        value = expected - histories.logsumexp(1).sum() + gammaln(len(caught) + 1)
        return value.detach(), torch.autograd.grad(value, params)

    return run
