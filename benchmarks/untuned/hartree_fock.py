"""Hartree-Fock energy of a hydrogen cluster in a basis of s-type Gaussians, in atomic units."""

import numpy as np
from scipy.special import erf

KIND = "arrays"


def inputs(scale=1):
    rng = np.random.default_rng(0)
    molecules = max(1, round(4 * scale**0.25))
    # H2 molecules side by side, with three Gaussians on each atom.
    nuclei = np.array([[3.5 * m, 1.4 * k, 0.0] for m in range(molecules) for k in range(2)])
    nuclei += 0.1 * rng.standard_normal(nuclei.shape)
    log_exponents = np.log(np.tile([3.425, 0.624, 0.169], 2 * molecules))
    orbitals = np.kron(np.eye(molecules), np.tile([0.154, 0.535, 0.445], 2)).T
    orbitals = orbitals + 0.02 * rng.standard_normal(orbitals.shape)
    return (nuclei, log_exponents, orbitals), np.repeat(np.arange(2 * molecules), 3)


def boys(t):
    root = np.sqrt(np.maximum(t, 1e-8))
    return np.where(t < 1e-8, 1.0 - t / 3.0, 0.5 * np.pi**0.5 * erf(root) / root)


def objective(params, atom_of):
    nuclei, log_exponents, orbitals = params
    a, centres = np.exp(log_exponents), nuclei[atom_of]
    p = a[:, None] + a
    reduced = np.outer(a, a) / p
    r2 = np.sum((centres[:, None] - centres) ** 2, axis=-1)
    overlap = (4.0 * reduced / p) ** 0.75 * np.exp(-reduced * r2)
    kinetic = reduced * (3.0 - 2.0 * reduced * r2) * overlap
    weighted = a[:, None] * centres
    product = (weighted[:, None] + weighted) / p[:, :, None]
    to_nuclei = np.sum((product[:, :, None] - nuclei) ** 2, axis=-1)
    attraction = -2.0 * np.sqrt(p / np.pi) * overlap * boys(p[:, :, None] * to_nuclei).sum(-1)
    rho = p[:, :, None, None] * p / (p[:, :, None, None] + p)
    between = np.sum((product[:, :, None, None] - product) ** 2, axis=-1)
    eri = 2.0 * np.sqrt(rho / np.pi) * overlap[:, :, None, None] * overlap * boys(rho * between)
    density = orbitals @ np.linalg.solve(orbitals.T @ overlap @ orbitals, orbitals.T)
    coulomb = np.einsum("ijkl,kl->ij", eri, density)
    exchange = np.einsum("ikjl,kl->ij", eri, density)
    electronic = np.sum(density * (2.0 * (kinetic + attraction + coulomb) - exchange))
    i, j = np.triu_indices(len(nuclei), 1)
    return electronic + np.sum(1.0 / np.linalg.norm(nuclei[i] - nuclei[j], axis=1))


def jax_peer(params, atom_of):
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import erf

    jax.config.update("jax_enable_x64", True)

    def boys(t):
        root = jnp.sqrt(jnp.maximum(t, 1e-8))
        return jnp.where(t < 1e-8, 1.0 - t / 3.0, 0.5 * np.pi**0.5 * erf(root) / root)

    def loss(params, atom_of):
        nuclei, log_exponents, orbitals = params
        a, centres = jnp.exp(log_exponents), nuclei[atom_of]
        p = a[:, None] + a
        reduced = jnp.outer(a, a) / p
        r2 = jnp.sum((centres[:, None] - centres) ** 2, axis=-1)
        overlap = (4.0 * reduced / p) ** 0.75 * jnp.exp(-reduced * r2)
        kinetic = reduced * (3.0 - 2.0 * reduced * r2) * overlap
        weighted = a[:, None] * centres
        product = (weighted[:, None] + weighted) / p[:, :, None]
        to_nuclei = jnp.sum((product[:, :, None] - nuclei) ** 2, axis=-1)
        attraction = -2.0 * jnp.sqrt(p / np.pi) * overlap * boys(p[:, :, None] * to_nuclei).sum(-1)
        rho = p[:, :, None, None] * p / (p[:, :, None, None] + p)
        between = sum((x[:, :, None, None] - x) ** 2 for x in jnp.moveaxis(product, -1, 0))
        eri = (
            2.0 * jnp.sqrt(rho / np.pi) * overlap[:, :, None, None] * overlap * boys(rho * between)
        )
        density = orbitals @ jnp.linalg.solve(orbitals.T @ overlap @ orbitals, orbitals.T)
        coulomb = jnp.einsum("ijkl,kl->ij", eri, density)
        exchange = jnp.einsum("ikjl,kl->ij", eri, density)
        electronic = jnp.sum(density * (2.0 * (kinetic + attraction + coulomb) - exchange))
        i, j = np.triu_indices(len(nuclei), 1)
        return electronic + jnp.sum(1.0 / jnp.linalg.norm(nuclei[i] - nuclei[j], axis=1))

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((params, atom_of))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(params, atom_of):
    import torch

    params = tuple(torch.tensor(p, requires_grad=True) for p in params)
    atom_of = torch.tensor(atom_of)

    def boys(t):
        root = torch.sqrt(t.clamp(min=1e-8))
        return torch.where(t < 1e-8, 1.0 - t / 3.0, 0.5 * np.pi**0.5 * root.erf() / root)

    def run():
        nuclei, log_exponents, orbitals = params
        a, centres = torch.exp(log_exponents), nuclei[atom_of]
        p = a[:, None] + a
        reduced = torch.outer(a, a) / p
        r2 = torch.sum((centres[:, None] - centres) ** 2, dim=-1)
        overlap = (4.0 * reduced / p) ** 0.75 * torch.exp(-reduced * r2)
        kinetic = reduced * (3.0 - 2.0 * reduced * r2) * overlap
        weighted = a[:, None] * centres
        product = (weighted[:, None] + weighted) / p[:, :, None]
        to_nuclei = torch.sum((product[:, :, None] - nuclei) ** 2, dim=-1)
        attraction = (
            -2.0 * torch.sqrt(p / np.pi) * overlap * boys(p[:, :, None] * to_nuclei).sum(-1)
        )
        rho = p[:, :, None, None] * p / (p[:, :, None, None] + p)
        between = sum((x[:, :, None, None] - x) ** 2 for x in product.unbind(-1))
        eri = (
            2.0
            * torch.sqrt(rho / np.pi)
            * overlap[:, :, None, None]
            * overlap
            * boys(rho * between)
        )
        density = orbitals @ torch.linalg.solve(orbitals.T @ overlap @ orbitals, orbitals.T)
        coulomb = torch.einsum("ijkl,kl->ij", eri, density)
        exchange = torch.einsum("ikjl,kl->ij", eri, density)
        electronic = torch.sum(density * (2.0 * (kinetic + attraction + coulomb) - exchange))
        i, j = np.triu_indices(len(nuclei), 1)
        value = electronic + torch.sum(1.0 / torch.linalg.norm(nuclei[i] - nuclei[j], dim=1))
        return value.detach(), torch.autograd.grad(value, params)

    return run
