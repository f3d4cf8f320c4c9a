"""100,000 Lotka-Volterra systems that share four rates, 1,000 steps of RK4: a member at a time."""

import numpy as np

KIND = "loops"


def inputs(small=False):
    rng = np.random.default_rng(0)
    members, steps = (9, 5) if small else (100_000, 1000)
    prey, predators = rng.uniform(0.5, 2.0, (2, members))
    return np.array([1.5, 1.0, 3.0, 1.0]), prey, predators, 0.005, steps


def rates(x, y, a, b, c, d):
    return x * (a - b * y), y * (d * x - c)


def rk4(x, y, a, b, c, d, dt):
    x1, y1 = rates(x, y, a, b, c, d)
    x2, y2 = rates(x + 0.5 * dt * x1, y + 0.5 * dt * y1, a, b, c, d)
    x3, y3 = rates(x + 0.5 * dt * x2, y + 0.5 * dt * y2, a, b, c, d)
    x4, y4 = rates(x + dt * x3, y + dt * y3, a, b, c, d)
    return x + dt / 6.0 * (x1 + 2.0 * (x2 + x3) + x4), y + dt / 6.0 * (y1 + 2.0 * (y2 + y3) + y4)


def objective(theta, prey, predators, dt, steps):
    a, b, c, d = theta[0], theta[1], theta[2], theta[3]
    loss = 0.0
    for m in range(len(prey)):
        x, y = prey[m], predators[m]
        for _ in range(steps):
            x, y = rk4(x, y, a, b, c, d, dt)
        loss += (x - 1.0) ** 2 + (y - 1.0) ** 2
    return loss / len(prey)


def jax_peers(theta, prey, predators, dt, steps):
    import jax
    import jax.numpy as jnp

    def variant(mode, unroll):
        def member(theta, x, y):
            def step(state, _):
                return rk4(*state, *theta, dt), None

            body = jax.checkpoint(step, prevent_cse=False) if mode == "checkpoint" else step
            (x, y), _ = jax.lax.scan(body, (x, y), length=steps, unroll=unroll)
            loss = (x - 1.0) ** 2 + (y - 1.0) ** 2
            return loss, loss

        # Each member has a gradient of its own until the end, so no step holds a reduction.
        derive = jax.jacfwd if mode == "forward" else jax.grad
        members = jax.vmap(derive(member, has_aux=True), (None, 0, 0))

        def mean(theta, prey, predators):
            slopes, losses = members(tuple(theta), prey, predators)
            return losses.mean(), jnp.stack([each.mean() for each in slopes])

        return jax.jit(mean), (prey, predators)

    peers = {
        "scan": variant("store", 1),
        "checkpointed scan": variant("checkpoint", 1),
        # Four parameters are few enough for this to compete.
        "forward mode, unroll 4": variant("forward", 4),
    }
    # On a CPU, JAX 0.10 did not finish five steps of this in 30 s.
    if jax.default_backend() == "gpu":
        peers["checkpointed scan, unroll 8"] = variant("checkpoint", 8)
    return peers
