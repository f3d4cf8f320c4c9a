"""Deformable registration of two MRI slices: a B-spline warp scored by cross-correlation."""

import numpy as np

KIND = "arrays"
BENDING = 0.01


def inputs(scale=1):
    rng = np.random.default_rng(0)
    n, knots = max(16, round(384 * scale**0.5)), 20
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]

    def head(y, x):
        radius = np.hypot(y / 0.9, x / 0.75)
        folds = np.sin(17 * x + 3 * np.sin(9 * y)) * np.cos(13 * y + 2 * np.sin(11 * x))
        return (1.0 + 0.4 * folds) / (1.0 + np.exp(30.0 * (radius - 1.0)))

    fixed = head(y, x) + 0.02 * rng.standard_normal((n, n))
    moving = 1.2 * head(y + 0.03 * np.sin(4 * x), x - 0.04 * np.cos(3 * y))
    moving += 0.02 * rng.standard_normal((n, n))
    return 2.0 * rng.standard_normal((2, knots, knots)), fixed, moving


def spline_basis(n, knots):
    t = np.abs(np.linspace(1.0, knots - 2.0, n)[:, None] - np.arange(knots))
    return (np.maximum(2.0 - t, 0.0) ** 3 - 4.0 * np.maximum(1.0 - t, 0.0) ** 3) / 6.0


def sample(image, y, x):
    rows, cols = image.shape
    y, x = np.clip(y, 0, rows - 1), np.clip(x, 0, cols - 1)
    i = np.minimum(np.floor(y).astype(int), rows - 2)
    j = np.minimum(np.floor(x).astype(int), cols - 2)
    fy, fx = y - i, x - j
    top = (1 - fx) * image[i, j] + fx * image[i, j + 1]
    bottom = (1 - fx) * image[i + 1, j] + fx * image[i + 1, j + 1]
    return (1 - fy) * top + fy * bottom


def objective(control, fixed, moving):
    n = len(fixed)
    basis = spline_basis(n, control.shape[1])
    shift = basis @ control @ basis.T
    y, x = np.meshgrid(np.arange(n), np.arange(n), indexing="ij")
    warped = sample(moving, y + shift[0], x + shift[1])
    a, b = fixed - fixed.mean(), warped - warped.mean()
    correlation = np.sum(a * b) / np.sqrt(np.sum(a**2) * np.sum(b**2))
    bending = np.mean(np.diff(control, 2, axis=1) ** 2) + np.mean(np.diff(control, 2, axis=2) ** 2)
    return 1.0 - correlation + BENDING * bending


def jax_peer(control, fixed, moving):
    import jax
    import jax.numpy as jnp
    from jax.scipy.ndimage import map_coordinates

    jax.config.update("jax_enable_x64", True)
    n, knots = len(fixed), control.shape[1]

    def loss(control, fixed, moving):
        t = jnp.abs(jnp.linspace(1.0, knots - 2.0, n)[:, None] - jnp.arange(knots))
        basis = (jnp.maximum(2.0 - t, 0.0) ** 3 - 4.0 * jnp.maximum(1.0 - t, 0.0) ** 3) / 6.0
        shift = basis @ control @ basis.T
        where = jnp.arange(n)[:, None] + shift[0], jnp.arange(n) + shift[1]
        warped = map_coordinates(moving, where, order=1, mode="nearest")
        a, b = fixed - fixed.mean(), warped - warped.mean()
        correlation = jnp.vdot(a, b) / jnp.sqrt(jnp.vdot(a, a) * jnp.vdot(b, b))
        bending = sum(jnp.mean(jnp.diff(control, 2, axis=k) ** 2) for k in (1, 2))
        return 1.0 - correlation + BENDING * bending

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((control, fixed, moving))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(control, fixed, moving):
    import torch
    from torch.nn.functional import grid_sample

    n, knots = len(fixed), control.shape[1]
    control = torch.tensor(control, requires_grad=True)
    fixed, moving = torch.tensor(fixed).ravel(), torch.tensor(moving)[None, None]

    def run():
        basis = torch.from_numpy(spline_basis(n, knots))
        shift_y, shift_x = basis @ (control * (2.0 / (n - 1))) @ basis.T
        axis = torch.linspace(-1.0, 1.0, n, dtype=torch.float64)
        grid = torch.stack([axis + shift_x, axis[:, None] + shift_y], -1)[None]
        warped = grid_sample(moving, grid, padding_mode="border", align_corners=True).ravel()
        a, b = fixed - fixed.mean(), warped - warped.mean()
        bending = sum(control.diff(2, k).square().mean() for k in (1, 2))
        value = 1.0 - a @ b / ((a @ a) * (b @ b)).sqrt() + BENDING * bending
        return value.detach(), torch.autograd.grad(value, control)[0]

    return run
