"""Elastic and gravitational energy of a triangulated mass-spring sheet."""

import math

import numba
import numpy as np

KIND = "loops"


def inputs(scale=1):
    rng = np.random.default_rng(0)
    side = max(2, round(500 * scale**0.5))
    node = np.arange(side * side).reshape(side, side)
    offsets = np.array([[0, 1], [0, side], [0, side + 1]])
    edges = (node[:-1, :-1, None, None] + offsets).reshape(-1, 2)
    flat = np.stack([node // side, node % side, 0.0 * node], axis=-1).reshape(-1, 3)
    rest = np.linalg.norm(flat[edges[:, 0]] - flat[edges[:, 1]], axis=1)
    pos = flat + 0.1 * rng.standard_normal(flat.shape)
    return pos, edges, rest, rng.uniform(50.0, 150.0, len(edges)), 0.1


def objective(pos, edges, rest, stiffness, weight):
    energy = 0.0
    for e in numba.prange(edges.shape[0]):
        a = edges[e, 0]
        b = edges[e, 1]
        dx = pos[a, 0] - pos[b, 0]
        dy = pos[a, 1] - pos[b, 1]
        dz = pos[a, 2] - pos[b, 2]
        stretch = math.sqrt(dx * dx + dy * dy + dz * dz) - rest[e]
        energy += 0.5 * stiffness[e] * stretch**2
    for i in numba.prange(pos.shape[0]):
        energy += weight * pos[i, 2]
    return energy


def numba_primal():
    return numba.njit(objective, parallel=True)


def jax_peer(pos, edges, rest, stiffness, weight):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def take(column, index):
        return column.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def loss(pos, a, b, rest, stiffness):
        stretch = jnp.sqrt(sum((take(c, a) - take(c, b)) ** 2 for c in pos.T)) - rest
        return 0.5 * jnp.sum(stiffness * stretch**2) + weight * pos[:, 2].sum()

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((pos, *edges.T.copy(), rest, stiffness))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(pos, edges, rest, stiffness, weight):
    import torch

    pos = torch.tensor(pos, requires_grad=True)
    a, b = torch.tensor(edges.T.copy())
    rest, stiffness = torch.tensor(rest), torch.tensor(stiffness)

    def run():
        x, y, z = pos.T.contiguous()
        dx, dy, dz = (c.index_select(0, a) - c.index_select(0, b) for c in (x, y, z))
        stretch = (dx.square() + dy.square() + dz.square()).sqrt() - rest
        value = 0.5 * stiffness.dot(stretch.square()) + weight * z.sum()
        return value.detach(), torch.autograd.grad(value, pos)[0]

    return run


def warp_peer(pos, edges, rest, stiffness, weight):
    import warp as wp

    @wp.kernel
    def elastic(
        pos: wp.array(dtype=wp.vec3d),
        edges: wp.array(dtype=wp.vec2l),
        rest: wp.array(dtype=wp.float64),
        stiffness: wp.array(dtype=wp.float64),
        energy: wp.array(dtype=wp.float64),
    ):
        e = wp.tid()
        ends = edges[e]
        stretch = wp.length(pos[ends[0]] - pos[ends[1]]) - rest[e]
        wp.atomic_add(energy, 0, wp.float64(0.5) * stiffness[e] * stretch * stretch)

    @wp.kernel
    def gravity(
        pos: wp.array(dtype=wp.vec3d),
        weight: wp.float64,
        energy: wp.array(dtype=wp.float64),
    ):
        wp.atomic_add(energy, 0, weight * pos[wp.tid()][2])

    with wp.ScopedDevice("cpu"):
        x = wp.array(pos, dtype=wp.vec3d, requires_grad=True)
        data = [wp.array(edges, dtype=wp.vec2l), wp.array(rest), wp.array(stiffness)]
        energy = wp.zeros(1, dtype=wp.float64, requires_grad=True)

    def run():
        energy.zero_()
        x.grad.zero_()
        with wp.Tape() as tape:
            wp.launch(elastic, len(edges), [x, *data], [energy], device="cpu")
            wp.launch(gravity, len(pos), [x, weight], [energy], device="cpu")
        tape.backward(energy)
        return energy.numpy()[0], x.grad.numpy()

    return run


def manual_peer(pos, edges, rest, stiffness, weight):
    @numba.njit(fastmath=True, error_model="numpy", parallel=True)
    def adjoint(pos, edges, rest, stiffness, weight, partial):
        parts, m = len(partial), len(edges)
        energy = 0.0
        for p in numba.prange(parts):  # Each thread scatters into its own buffer.
            g = partial[p]
            g[:] = 0.0
            for e in range(np.uint64(p * m // parts), np.uint64((p + 1) * m // parts)):
                a, b = np.uint64(edges[e, 0]), np.uint64(edges[e, 1])
                dx = pos[a, 0] - pos[b, 0]
                dy = pos[a, 1] - pos[b, 1]
                dz = pos[a, 2] - pos[b, 2]
                length = math.sqrt(dx * dx + dy * dy + dz * dz)
                stretch = length - rest[e]
                energy += 0.5 * stiffness[e] * stretch * stretch
                pull = stiffness[e] * stretch / length
                for k, d in enumerate((dx, dy, dz)):
                    g[a, k] += pull * d
                    g[b, k] -= pull * d
        grad = np.empty_like(pos)
        for i in numba.prange(len(pos)):
            energy += weight * pos[i, 2]
            gx, gy, gz = 0.0, 0.0, weight
            for p in range(parts):
                gx += partial[p, i, 0]
                gy += partial[p, i, 1]
                gz += partial[p, i, 2]
            grad[i, 0], grad[i, 1], grad[i, 2] = gx, gy, gz
        return energy, grad

    partial = np.empty((numba.get_num_threads(), *pos.shape))
    return lambda: adjoint(pos, edges, rest, stiffness, weight, partial)
