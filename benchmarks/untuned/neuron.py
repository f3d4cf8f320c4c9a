"""Hodgkin-Huxley conductances fitted to current-clamp sweeps, with Rush-Larsen time steps."""

import math

import numpy as np

KIND = "loops"
REST, E_NA, E_K = -65.0, 50.0, -77.0  # mV
GATES_AT_REST = (0.053, 0.596, 0.318)


def inputs(scale=1):
    rng = np.random.default_rng(0)
    sweeps, steps, dt = max(1, round(12 * scale)), 3000, 0.025
    current = 0.5 * rng.standard_normal((sweeps, steps))
    current[:, 400:2600] += np.linspace(-3.0, 20.0, sweeps)[:, None]
    truth = np.array([120.0, 36.0, 0.3, -54.4, 1.0, 1.0])
    recorded = np.array([simulate(truth, sweep, dt) for sweep in current])
    recorded += rng.standard_normal(recorded.shape)
    return np.array([115.0, 37.0, 0.28, -55.0, 1.05, 0.97]), current, recorded, dt


def vtrap(x, y):
    if abs(x / y) < 1e-6:
        return y * (1.0 - 0.5 * x / y)
    return x / (math.exp(x / y) - 1.0)


def relax(gate, alpha, beta, dt):
    steady = alpha / (alpha + beta)
    return steady + (gate - steady) * math.exp(-dt * (alpha + beta))


def simulate(params, current, dt):
    g_na, g_k, g_leak, e_leak, capacitance, speed = params
    v = REST
    m, h, n = GATES_AT_REST
    trace = np.empty(len(current))
    for t, injected in enumerate(current):
        m = relax(m, 0.1 * vtrap(-(v + 40), 10), 4 * math.exp(-(v + 65) / 18), speed * dt)
        h = relax(
            h, 0.07 * math.exp(-(v + 65) / 20), 1 / (1 + math.exp(-(v + 35) / 10)), speed * dt
        )
        n = relax(n, 0.01 * vtrap(-(v + 55), 10), 0.125 * math.exp(-(v + 65) / 80), speed * dt)
        sodium, potassium = g_na * m**3 * h, g_k * n**4
        drive = injected + sodium * E_NA + potassium * E_K + g_leak * e_leak
        v = (capacitance * v + dt * drive) / (capacitance + dt * (sodium + potassium + g_leak))
        trace[t] = v
    return trace


def objective(params, current, recorded, dt):
    error = 0.0
    for sweep in range(len(current)):
        error += np.mean((simulate(params, current[sweep], dt) - recorded[sweep]) ** 2)
    return error / len(current)


def jax_peer(params, current, recorded, dt):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def trap(x, y):
        small = jnp.abs(x / y) < 1e-6
        safe = jnp.where(small, 1.0, x)
        return jnp.where(small, y * (1.0 - 0.5 * x / y), safe / (jnp.exp(safe / y) - 1.0))

    def loss(params, current, recorded):
        g_na, g_k, g_leak, e_leak, capacitance, speed = params

        def advance(gate, alpha, beta):
            steady = alpha / (alpha + beta)
            return steady + (gate - steady) * jnp.exp(-speed * dt * (alpha + beta))

        @jax.checkpoint
        def step(state, injected):
            v, m, h, n = state
            m = advance(m, 0.1 * trap(-(v + 40), 10), 4 * jnp.exp(-(v + 65) / 18))
            h = advance(h, 0.07 * jnp.exp(-(v + 65) / 20), 1 / (1 + jnp.exp(-(v + 35) / 10)))
            n = advance(n, 0.01 * trap(-(v + 55), 10), 0.125 * jnp.exp(-(v + 65) / 80))
            sodium, potassium = g_na * m**3 * h, g_k * n**4
            drive = injected + sodium * E_NA + potassium * E_K + g_leak * e_leak
            v = (capacitance * v + dt * drive) / (capacitance + dt * (sodium + potassium + g_leak))
            return (v, m, h, n), v

        start = tuple(jnp.full(len(current), x) for x in (REST, *GATES_AT_REST))
        _, trace = jax.lax.scan(step, start, current.T)
        return jnp.mean((trace - recorded.T) ** 2)

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((params, current, recorded))
    return lambda: jax.block_until_ready(fn(*args))
