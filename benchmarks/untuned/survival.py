"""Stratified Cox regression with Efron's correction for tied event times and a ridge penalty."""

import math

import numpy as np

KIND = "loops"


def inputs(scale=1):
    rng = np.random.default_rng(3)
    patients, covariates, centres = max(50, round(60_000 * scale)), 16, 12
    x = rng.standard_normal((patients, covariates))
    truth = rng.normal(0.0, 0.2, covariates)
    centre = rng.integers(centres, size=patients)
    onset = rng.weibull(1.3, patients) * (900.0 + 50.0 * centre) * np.exp(-x @ truth / 1.3)
    dropout = rng.uniform(30.0, 2500.0, patients)
    day = np.ceil(np.minimum(onset, dropout)).astype(np.int64)
    order = np.lexsort((-day, centre))  # By centre, then longest follow-up first.
    return 0.5 * truth, x[order], day[order], (onset <= dropout)[order], centre[order], 0.01


def objective(beta, x, day, event, centre, ridge):
    n, covariates = x.shape
    score = np.zeros(n)
    for i in range(n):
        for k in range(covariates):
            score[i] += x[i, k] * beta[k]

    log_likelihood = 0.0
    at_risk = 0.0
    i = 0
    while i < n:
        if i > 0 and centre[i] != centre[i - 1]:
            at_risk = 0.0
        deaths = 0
        tied_risk = 0.0
        j = i
        while j < n and day[j] == day[i] and centre[j] == centre[i]:
            risk = math.exp(score[j])
            at_risk += risk
            if event[j]:
                deaths += 1
                tied_risk += risk
                log_likelihood += score[j]
            j += 1
        for k in range(deaths):
            log_likelihood -= math.log(at_risk - k / deaths * tied_risk)
        i = j
    return -log_likelihood / n + 0.5 * ridge * np.sum(beta**2)


def _risk_sets(day, event, centre):
    """Each patient's cell in a (centre, tie group) table; each death's cell and Efron fraction."""
    first = np.r_[True, (np.diff(day) != 0) | (np.diff(centre) != 0)]
    group = np.cumsum(first) - 1
    column = group - group[np.searchsorted(centre, centre)]
    shape = int(centre.max()) + 1, int(column.max()) + 1
    cell = centre * shape[1] + column
    dead = cell[event]
    fraction = (np.arange(len(dead)) - np.searchsorted(dead, dead)) / np.bincount(dead)[dead]
    return shape, (cell, event.astype(float), dead, fraction)


def jax_peer(beta, x, day, event, centre, ridge):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    shape, tables = _risk_sets(day, event, centre)

    def loss(beta, x, cell, died, dead, fraction):
        score = x @ beta
        risk = jnp.exp(score)
        joined, tied = (
            jax.ops.segment_sum(r, cell, math.prod(shape), indices_are_sorted=True)
            for r in (risk, risk * died)
        )
        at_risk = joined.reshape(shape).cumsum(1).ravel()
        total = jnp.log(at_risk[dead] - fraction * tied[dead]).sum() - score @ died
        return total / len(x) + 0.5 * ridge * beta @ beta

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((beta, x, *tables))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(beta, x, day, event, centre, ridge):
    import torch

    shape, tables = _risk_sets(day, event, centre)
    beta = torch.tensor(beta, requires_grad=True)
    x, cell, died, dead, fraction = map(torch.tensor, (x, *tables))
    zeros = x.new_zeros(math.prod(shape))

    def run():
        score = x @ beta
        risk = score.exp()
        at_risk = zeros.index_add(0, cell, risk).view(shape).cumsum(1).ravel()
        tied = zeros.index_add(0, cell, risk * died)
        remaining = at_risk.index_select(0, dead) - fraction * tied.index_select(0, dead)
        value = (remaining.log().sum() - score @ died) / len(x) + 0.5 * ridge * beta @ beta
        return value.detach(), torch.autograd.grad(value, beta)[0]

    return run
