"""RMS spot size of a Cooke triplet: skew rays traced through conic surfaces, with vignetting."""

import math

import numpy as np

KIND = "loops"


def inputs(scale=1):
    rng = np.random.default_rng(4)
    curvature = 1.0 / np.array([22.014, -435.76, -22.213, 20.292, 79.684, -18.395])
    conic = rng.normal(0.0, 0.05, 6)
    thickness = np.array([3.259, 6.008, 1.0, 4.75, 2.952, 42.208])
    index = np.ones((3, 7))  # The F, d and C lines, in each medium.
    index[:, 1] = index[:, 5] = [1.62756, 1.62041, 1.61727]
    index[:, 3] = [1.63208, 1.62004, 1.61503]
    aperture = np.array([9.5, 9.5, 4.5, 4.5, 7.5, 7.5])
    rays = max(8, round(2000 * scale))
    radius, angle = 5.0 * np.sqrt(rng.random(rays)), rng.uniform(0.0, 2 * np.pi, rays)
    pupil = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    return (curvature, conic, thickness), index, aperture, np.radians([0, 10, 14, 20]), pupil, 11.5


def trace(x, y, field, curvature, conic, thickness, index, aperture):
    z, dx, dy, dz = 0.0, 0.0, math.sin(field), math.cos(field)
    for s in range(len(curvature)):
        c, e = curvature[s], 1.0 + conic[s]
        a = c * (dx * dx + dy * dy + e * dz * dz)
        b = dz - c * (x * dx + y * dy + e * z * dz)
        f = c * (x * x + y * y + e * z * z) - 2.0 * z
        path = f / (b + math.sqrt(b * b - a * f))
        x, y, z = x + path * dx, y + path * dy, z + path * dz
        if x * x + y * y > aperture[s] ** 2:
            return False, 0.0, 0.0
        nx, ny, nz = -c * x, -c * y, 1.0 - c * e * z
        norm = math.sqrt(nx * nx + ny * ny + nz * nz)
        cosine = (dx * nx + dy * ny + dz * nz) / norm
        mu = index[s] / index[s + 1]
        bend = (math.sqrt(1.0 - mu**2 * (1.0 - cosine**2)) - mu * cosine) / norm
        dx, dy, dz = mu * dx + bend * nx, mu * dy + bend * ny, mu * dz + bend * nz
        z -= thickness[s]
    return True, x - z * dx / dz, y - z * dy / dz


def objective(design, index, aperture, fields, pupil, pupil_depth):
    curvature, conic, thickness = design
    hits = np.zeros((len(index) * len(pupil), 2))
    merit = 0.0
    for field in fields:
        count = 0
        for colour in range(len(index)):
            for px, py in pupil:
                start = py - pupil_depth * math.tan(field)
                passed, x, y = trace(
                    px, start, field, curvature, conic, thickness, index[colour], aperture
                )
                if passed:
                    hits[count, 0] = x
                    hits[count, 1] = y
                    count += 1
        spot = hits[:count] - hits[:count].mean(axis=0)
        merit += math.sqrt(np.sum(spot**2) / count)
    return 1000.0 * merit / len(fields)


def _bundle(xp, design, index, aperture, fields, pupil, pupil_depth):
    """All rays at once, on axes (field, colour, ray)."""
    curvature, conic, thickness = design
    field = fields[:, None, None]
    x, y = pupil[0], pupil[1] - pupil_depth * xp.tan(field)
    z, dx, dy, dz = 0.0, 0.0, xp.sin(field), xp.cos(field)
    passed = True
    for s in range(len(curvature)):
        c, e = curvature[s], 1.0 + conic[s]
        a = c * (1.0 + conic[s] * dz * dz)
        b = dz - c * (x * dx + y * dy + e * z * dz)
        f = c * (x * x + y * y + e * z * z) - 2.0 * z
        root = xp.sqrt(b * b - a * f)
        path = f / (b + root)
        x, y, z = x + path * dx, y + path * dy, z + path * dz
        r2 = x * x + y * y
        passed = (r2 <= aperture[s] ** 2) & passed
        norm2 = 1.0 - c * c * conic[s] * r2
        mu = (index[:, s] / index[:, s + 1])[:, None]
        bend = (xp.sqrt((1.0 - mu**2) * norm2 + (mu * root) ** 2) - mu * root) / norm2
        pull = bend * c
        dx, dy, dz = mu * dx - pull * x, mu * dy - pull * y, mu * dz + bend - pull * e * z
        z = z - thickness[s]
    count, path, spread = passed.sum((1, 2)), z / dz, 0.0
    for hit in (x - path * dx, y - path * dy):
        centroid = (hit * passed).sum((1, 2)) / count
        spread = spread + (passed * (hit - centroid[:, None, None]) ** 2).sum((1, 2))
    return 1000.0 * xp.sqrt(spread / count).mean()


def jax_peer(design, index, aperture, fields, pupil, pupil_depth):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    fn = jax.jit(jax.value_and_grad(lambda *args: _bundle(jnp, *args, pupil_depth)))
    args = jax.device_put((design, index, aperture, fields, pupil.T.copy()))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(design, index, aperture, fields, pupil, pupil_depth):
    import torch

    design = [torch.tensor(a, requires_grad=True) for a in design]
    data = [torch.tensor(a) for a in (index, aperture, fields, pupil.T.copy())]

    def run():
        value = _bundle(torch, design, *data, pupil_depth)
        return value.detach(), torch.autograd.grad(value, design)

    return run
