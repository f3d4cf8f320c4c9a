"""Sizing and shape of a space-truss tower: mass, with stress, buckling and sway penalties."""

import itertools

import numpy as np
from scipy.special import logsumexp

KIND = "arrays"
MODULUS, DENSITY, YIELD, SWAY = 210e9, 7850.0, 250e6, 0.15


def inputs(scale=1):
    rng = np.random.default_rng(8)
    storeys = max(2, round(30 * scale**0.5))
    square = [(1, 1), (-1, 1), (-1, -1), (1, -1)]
    widths = np.linspace(5.0, 1.5, storeys + 1)
    nodes = np.array([(w * x, w * y, 2.5 * k) for k, w in enumerate(widths) for x, y in square])
    bars = []
    for k, c in itertools.product(range(0, 4 * storeys, 4), range(4)):
        a, b = k + c, k + (c + 1) % 4
        bars += [(a, a + 4), (a, b + 4), (b, a + 4), (a + 4, b + 4)]
        if c < 2:
            bars.append((a + 4, a + 6))
    nodes += rng.normal(0.0, 0.03, nodes.shape)
    loads = rng.normal(0.0, 2e3, (len(nodes), 3, 8))
    heading = np.arange(8) * np.pi / 4
    loads += 4e3 * np.array([np.cos(heading), np.sin(heading), -np.ones(8)])
    log_areas = np.log(3e-3) + rng.normal(0.0, 0.2, len(bars))
    free = np.arange(12, nodes.size)
    return (log_areas, nodes), np.array(bars), free, loads.reshape(-1, 8)


def assemble(axial, cosines, dofs, size):
    blocks = np.einsum("e,ei,ej->eij", axial, cosines, cosines)
    stiffness = np.zeros((size, size))
    np.add.at(stiffness, (dofs[:, :, None], dofs[:, None, :]), blocks)
    return stiffness


def soft_maximum(ratios):
    return logsumexp(20.0 * ratios) / 20.0


def objective(design, bars, free, loads):
    log_areas, nodes = design
    areas = np.exp(log_areas)
    spans = nodes[bars[:, 1]] - nodes[bars[:, 0]]
    lengths = np.linalg.norm(spans, axis=1)
    cosines = np.hstack([-spans, spans]) / lengths[:, None]
    dofs = (3 * bars[:, :, None] + np.arange(3)).reshape(-1, 6)
    stiffness = assemble(MODULUS * areas / lengths, cosines, dofs, nodes.size)

    displacement = np.zeros(loads.shape)
    displacement[free] = np.linalg.solve(stiffness[np.ix_(free, free)], loads[free])
    stress = MODULUS * np.einsum("ei,eic->ec", cosines, displacement[dofs]) / lengths[:, None]
    euler = np.pi**2 * MODULUS * 0.8 * areas / lengths**2  # Tubes with I = 0.8 A^2.
    strength = soft_maximum(np.abs(stress) / YIELD)
    buckling = soft_maximum(-stress / euler[:, None])
    sway = soft_maximum(np.hypot(displacement[-3], displacement[-2]) / SWAY)
    tonnes = DENSITY * np.dot(areas, lengths) / 1000.0
    return tonnes + 10.0 * (strength**2 + buckling**2 + sway**2)


def _tower(xp, lse, solve, design, bars, dofs, loads):
    log_areas, nodes = design
    areas, spans = xp.exp(log_areas), nodes[bars[:, 1]] - nodes[bars[:, 0]]
    lengths = xp.sqrt((spans**2).sum(1))
    cosines = xp.hstack([-spans, spans]) / lengths[:, None]
    blocks = (MODULUS * areas / lengths)[:, None, None] * cosines[:, :, None] * cosines[:, None]
    u = solve(blocks, loads)
    stress = (cosines[:, :, None] * u[dofs]).sum(1) * (MODULUS / lengths)[:, None]
    euler = np.pi**2 * MODULUS * 0.8 * areas / lengths**2
    ratios = xp.abs(stress) / YIELD, -stress / euler[:, None], xp.hypot(u[-3], u[-2]) / SWAY
    penalty = sum((lse(20.0 * r.ravel(), 0) / 20.0) ** 2 for r in ratios)
    return DENSITY * (areas @ lengths) / 1000.0 + 10.0 * penalty


def _tables(bars, free, loads):
    """Supports become unit rows of the matrix, so that no submatrix has to be gathered."""
    dofs = (3 * bars[:, :, None] + np.arange(3)).reshape(-1, 6)
    moves = np.isin(np.arange(len(loads)), free).astype(float)
    slots = (dofs[:, :, None] * len(loads) + dofs[:, None]).ravel()
    keep = (moves[dofs][:, :, None] * moves[dofs][:, None]).ravel()
    return bars, dofs, loads * moves[:, None], slots, keep, np.diag(1.0 - moves).ravel()


def jax_peer(design, bars, free, loads):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(design, bars, dofs, loads, slots, keep, supports):
        def solve(blocks, loads):
            matrix = supports.at[slots].add(keep * blocks.ravel()).reshape(len(loads), -1)
            return jax.scipy.linalg.solve(matrix, loads, assume_a="pos")

        return _tower(jnp, jax.nn.logsumexp, solve, design, bars, dofs, loads)

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((design, *_tables(bars, free, loads)))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(design, bars, free, loads):
    import torch

    design = [torch.tensor(a, requires_grad=True) for a in design]
    bars, dofs, loads, slots, keep, supports = map(torch.tensor, _tables(bars, free, loads))

    def solve(blocks, loads):
        matrix = supports.index_add(0, slots, keep * blocks.ravel()).view(len(loads), -1)
        return torch.linalg.solve(matrix, loads)

    def run():
        value = _tower(torch, torch.logsumexp, solve, design, bars, dofs, loads)
        return value.detach(), torch.autograd.grad(value, design)

    return run
