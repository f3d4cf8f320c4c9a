"""Explicit heat conduction on 512 x 512 cells, for 1,000 steps."""

import numpy as np
from workloads import heat2d

KIND = "loops"
objective = heat2d.objective


def inputs(small=False):
    rng = np.random.default_rng(0)
    n, steps = (8, 5) if small else (512, 1000)
    y, x = np.meshgrid(np.linspace(0, 1, n), np.linspace(0, 1, n), indexing="ij")
    u0 = 1.0 + np.sin(3 * np.pi * x) * np.sin(5 * np.pi * y)
    target = 0.5 * (1.0 + u0) + 0.01 * rng.standard_normal((n, n))
    return rng.uniform(0.5, 1.5, (n, n)), u0, target, 0.1, steps


def jax_peers(kappa, u0, target, dt, steps):
    import jax
    import jax.numpy as jnp

    def neighbours(a):
        return a[:-2, 1:-1], a[2:, 1:-1], a[1:-1, :-2], a[1:-1, 2:]

    def variant(checkpoint, unroll):
        def loss(kappa, u0, target):
            faces = [0.5 * dt * (kappa[1:-1, 1:-1] + k) for k in neighbours(kappa)]

            def step(u, _):
                pairs = zip(faces, neighbours(u), strict=True)
                return u + jnp.pad(sum(f * (v - u[1:-1, 1:-1]) for f, v in pairs), 1), None

            body = jax.checkpoint(step, prevent_cse=False) if checkpoint else step
            u, _ = jax.lax.scan(body, u0, length=steps, unroll=unroll)
            return 0.5 * jnp.sum((u - target) ** 2)

        return jax.jit(jax.value_and_grad(loss)), (u0, target)

    return {
        "scan": variant(False, 1),
        "checkpointed scan": variant(True, 1),
        "checkpointed scan, unroll 2": variant(True, 2),
        "checkpointed scan, unroll 8": variant(True, 8),
    }
