"""Likelihood of a DNA alignment on a tree: Felsenstein pruning under the F84 model."""

import math

import numpy as np

KIND = "loops"
GAP = 4  # Bases are coded A, G, C, T = 0, 1, 2, 3.


def inputs(scale=1):
    rng = np.random.default_rng(2)
    taxa, sites = 40, max(4, round(2000 * scale))
    roots, children = list(range(taxa)), []
    for node in range(taxa, 2 * taxa - 1):
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(node)
    lengths = rng.uniform(0.02, 0.2, 2 * taxa - 2)
    bases = np.empty((2 * taxa - 1, sites), dtype=np.int64)
    bases[-1] = rng.integers(4, size=sites)
    for k in reversed(range(taxa - 1)):
        for child in children[k]:
            mutated = rng.random(sites) < lengths[child]
            bases[child] = np.where(mutated, rng.integers(4, size=sites), bases[taxa + k])
    alignment = np.where(rng.random((taxa, sites)) < 0.03, GAP, bases[:taxa])
    params = np.log(lengths), np.array([0.2, -0.1, -0.15, 0.1]), np.array([1.5])
    return params, np.array(children), alignment.T.copy()


def transition_matrix(length, freqs, kappa):
    any_change = math.exp(-length)
    within_class = math.exp(-kappa * length)
    p = np.empty((4, 4))
    for i in range(4):
        for j in range(4):
            p[i, j] = (1.0 - any_change) * freqs[j]
            if i // 2 == j // 2:  # Both purines or both pyrimidines.
                share = freqs[j] / (freqs[j] + freqs[j ^ 1])
                p[i, j] += any_change * (1.0 - within_class) * share
            if i == j:
                p[i, j] += any_change * within_class
    return p


def objective(params, children, alignment):
    log_lengths, logits, kappa = params
    sites, taxa = alignment.shape
    freqs = np.exp(logits) / np.exp(logits).sum()
    p = np.zeros((len(log_lengths), 4, 4))
    for branch in range(len(log_lengths)):
        p[branch] = transition_matrix(math.exp(log_lengths[branch]), freqs, kappa[0])
    partial = np.empty((taxa - 1, 4))
    log_likelihood = 0.0
    for site in range(sites):
        for node in range(taxa - 1):  # Children come before their parents.
            partial[node, :] = 1.0
            for child in children[node]:
                if child >= taxa:
                    for i in range(4):
                        below = 0.0
                        for j in range(4):
                            below += p[child, i, j] * partial[child - taxa, j]
                        partial[node, i] *= below
                elif alignment[site, child] != GAP:
                    for i in range(4):
                        partial[node, i] *= p[child, i, alignment[site, child]]
        log_likelihood += math.log(np.dot(freqs, partial[-1]))
    return -log_likelihood / sites


def _pruning(xp, params, children, tips, eye, same_class):
    log_lengths, logits, kappa = params
    freqs = xp.exp(logits) / xp.exp(logits).sum()
    length = xp.exp(log_lengths)[:, None, None]
    a, b = xp.exp(-length), xp.exp(-kappa * length)
    p = (1 - a) * freqs + a * (1 - b) * same_class * freqs / (same_class @ freqs) + a * b * eye
    partial = list(p[: len(tips)] @ tips)
    inner = list(p[len(tips) :])
    for (left, right), matrix in zip(children[:-1], inner, strict=True):
        partial.append(matrix @ (partial[left] * partial[right]))
    left, right = children[-1]
    return -xp.log(freqs @ (partial[left] * partial[right])).mean()


def _tables(alignment):
    tips = np.vstack([np.eye(4), np.ones(4)])[alignment].transpose(1, 2, 0).copy()
    return tips, np.eye(4), np.kron(np.eye(2), np.ones((2, 2)))


def jax_peer(params, children, alignment):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    fn = jax.jit(jax.value_and_grad(lambda x, *data: _pruning(jnp, x, children.tolist(), *data)))
    args = jax.device_put((params, *_tables(alignment)))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(params, children, alignment):
    import torch

    params = [torch.tensor(a, requires_grad=True) for a in params]
    data = children.tolist(), *map(torch.tensor, _tables(alignment))

    def run():
        value = _pruning(torch, params, *data)
        return value.detach(), torch.autograd.grad(value, params)

    return run
