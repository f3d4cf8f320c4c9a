"""X-ray ptychography: Poisson likelihood of far-field patterns, given the object and the probe."""

import numpy as np

KIND = "arrays"


def inputs(scale=1):
    rng = np.random.default_rng(6)
    steps, width = max(2, round(8 * scale**0.5)), 64
    size = 14 * steps + width
    corners = 14 * np.indices((steps, steps)).reshape(2, -1).T + rng.integers(0, 6, (steps**2, 2))
    u, v = np.indices((size, size)) / 9.0
    absorption, phase = 0.2 + 0.1 * np.sin(u) * np.cos(1.7 * v), 0.8 * np.sin(u + np.cos(v))
    r2 = ((np.indices((width, width)) - width / 2) ** 2).sum(0)
    amplitude, curvature = 12.0 * np.exp(-r2 / 300.0), 0.02 * r2
    truth = absorption, phase, amplitude, curvature
    counts = rng.poisson(intensities(truth, corners) + 0.5).astype(float)
    guess = tuple(a + 0.05 * rng.standard_normal(a.shape) for a in truth)
    return guess, corners, counts, r2 > 9.0, 0.5, 0.05


def intensities(unknowns, corners):
    absorption, phase, probe_amplitude, probe_phase = unknowns
    sample = np.exp(-absorption + 1j * phase)
    probe = probe_amplitude * np.exp(1j * probe_phase)
    window = np.arange(probe.shape[0])
    rows = corners[:, 0, None, None] + window[:, None]
    columns = corners[:, 1, None, None] + window
    far_field = np.fft.fft2(probe * sample[rows, columns], norm="ortho")
    return np.fft.fftshift(np.abs(far_field) ** 2, axes=(1, 2))


def total_variation(image):
    down = np.diff(image, axis=0)[:, :-1]
    right = np.diff(image, axis=1)[:-1]
    return np.mean(np.sqrt(down**2 + right**2 + 1e-4))


def objective(unknowns, corners, counts, live_pixels, background, smoothing):
    expected = intensities(unknowns, corners) + background
    misfit = (expected - counts * np.log(expected)) * live_pixels
    roughness = total_variation(unknowns[0]) + total_variation(unknowns[1])
    return misfit.sum() / (len(corners) * live_pixels.sum()) + smoothing * roughness


def _misfit(xp, unknowns, far_field, counts, weight, background, smoothing):
    expected = far_field.real**2 + far_field.imag**2 + background
    value = ((expected - counts * xp.log(expected)) * weight).sum()
    for image in unknowns[:2]:
        down, right = image[1:, :-1] - image[:-1, :-1], image[:-1, 1:] - image[:-1, :-1]
        value = value + smoothing * xp.sqrt(down**2 + right**2 + 1e-4).mean()
    return value


def _unshifted(counts, live_pixels):
    weight = live_pixels / (len(counts) * live_pixels.sum())
    return np.fft.ifftshift(counts, axes=(1, 2)), np.fft.ifftshift(weight)


def jax_peer(unknowns, corners, counts, live_pixels, background, smoothing):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(unknowns, corners, counts, weight):
        absorption, phase, amplitude, probe_phase = unknowns
        sample = jnp.exp(-absorption + 1j * phase)
        probe = amplitude / len(amplitude) * jnp.exp(1j * probe_phase)
        patches = jax.vmap(lambda at: jax.lax.dynamic_slice(sample, at, probe.shape))(corners)
        far_field = jnp.fft.fft2(probe * patches)
        return _misfit(jnp, unknowns, far_field, counts, weight, background, smoothing)

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((unknowns, corners, *_unshifted(counts, live_pixels)))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(unknowns, corners, counts, live_pixels, background, smoothing):
    import torch

    window, size = np.arange(counts.shape[1]), unknowns[0].shape[1]
    flat = (corners @ [size, 1])[:, None, None] + size * window[:, None] + window
    flat, counts, weight = map(torch.tensor, (flat.ravel(), *_unshifted(counts, live_pixels)))
    unknowns = [torch.tensor(a, requires_grad=True) for a in unknowns]

    def run():
        absorption, phase, amplitude, probe_phase = unknowns
        sample = torch.complex(-absorption, phase).exp()
        probe = amplitude / len(amplitude) * (1j * probe_phase).exp()
        far_field = torch.fft.fft2(probe * sample.ravel().index_select(0, flat).view(counts.shape))
        value = _misfit(torch, unknowns, far_field, counts, weight, background, smoothing)
        return value.detach(), torch.autograd.grad(value, unknowns)

    return run
