"""Radial-velocity likelihood of a planetary system, solving Kepler's equation at every epoch."""

import math

import numpy as np

KIND = "loops"
TOLERANCE = 1e-12


def inputs(scale=1):
    rng = np.random.default_rng(0)
    n = max(1, round(6000 * scale))
    # Period (d), semi-amplitude (m/s), eccentricity, argument of periastron, time of periastron.
    orbits = np.array(
        [
            [4.23, 12.0, 0.04, 0.7, 1.1],
            [14.65, 35.0, 0.12, 2.1, 6.0],
            [44.4, 8.0, 0.28, 4.0, 20.0],
            [261.0, 5.0, 0.62, 5.2, 100.0],
            [1890.0, 22.0, 0.41, 1.4, 700.0],
        ]
    )
    offsets, log_jitter = np.array([3.0, -8.0, 1.5]), np.log([1.5, 2.5, 0.8])
    times = np.sort(rng.uniform(0.0, 3000.0, n))
    instrument = rng.integers(0, 3, n)
    sigma = rng.uniform(0.8, 2.5, n)
    velocity = np.array([sum(reflex(t, orbit) for orbit in orbits) for t in times])
    velocity += offsets[instrument] + 1.5 * sigma * rng.standard_normal(n)
    orbits[:, 1:] *= 1.0 + 0.03 * rng.standard_normal((5, 4))
    return (orbits, offsets, log_jitter), times, velocity, sigma, instrument


def eccentric_anomaly(mean, e):
    anomaly = mean + 0.85 * e if mean < math.pi else mean - 0.85 * e
    for _ in range(50):
        step = (anomaly - e * math.sin(anomaly) - mean) / (1.0 - e * math.cos(anomaly))
        anomaly -= step
        if abs(step) < TOLERANCE:
            break
    return anomaly


def reflex(t, orbit):
    period, amplitude, e, omega, periastron = orbit
    mean = 2.0 * math.pi * (((t - periastron) / period) % 1.0)
    half = 0.5 * eccentric_anomaly(mean, e)
    true = 2.0 * math.atan2(math.sqrt(1 + e) * math.sin(half), math.sqrt(1 - e) * math.cos(half))
    return amplitude * (math.cos(true + omega) + e * math.cos(omega))


def objective(params, times, velocity, sigma, instrument):
    orbits, offsets, log_jitter = params
    total = 0.0
    for i, t in enumerate(times):
        model = offsets[instrument[i]]
        for orbit in orbits:
            model += reflex(t, orbit)
        variance = sigma[i] ** 2 + math.exp(2.0 * log_jitter[instrument[i]])
        total += (velocity[i] - model) ** 2 / variance + math.log(2.0 * math.pi * variance)
    return 0.5 * total


def jax_peer(params, times, velocity, sigma, instrument):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    @jax.custom_jvp
    def kepler(mean, e):
        def newton(state):
            anomaly, _, count = state
            step = (anomaly - e * jnp.sin(anomaly) - mean) / (1.0 - e * jnp.cos(anomaly))
            return anomaly - step, jnp.abs(step).max(), count + 1

        start = mean + jnp.where(mean < math.pi, 0.85, -0.85) * e, jnp.inf, 0
        return jax.lax.while_loop(lambda s: (s[1] >= TOLERANCE) & (s[2] < 50), newton, start)[0]

    @kepler.defjvp
    def implicit(primals, tangents):
        (mean, e), (d_mean, d_e) = primals, tangents
        anomaly = kepler(mean, e)
        return anomaly, (d_mean + jnp.sin(anomaly) * d_e) / (1.0 - e * jnp.cos(anomaly))

    def loss(params, times, velocity, sigma, instrument):
        orbits, offsets, log_jitter = params
        period, amplitude, e, omega, periastron = orbits.T[:, :, None]
        half = 0.5 * kepler(2.0 * math.pi * (((times - periastron) / period) % 1.0), e)
        true = 2.0 * jnp.arctan2(jnp.sqrt(1 + e) * jnp.sin(half), jnp.sqrt(1 - e) * jnp.cos(half))
        signal = amplitude * (jnp.cos(true + omega) + e * jnp.cos(omega))
        residual = velocity - offsets[instrument] - signal.sum(0)
        variance = sigma**2 + jnp.exp(2.0 * log_jitter[instrument])
        return 0.5 * jnp.sum(residual**2 / variance + jnp.log(2.0 * math.pi * variance))

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((params, times, velocity, sigma, instrument))
    return lambda: jax.block_until_ready(fn(*args))
