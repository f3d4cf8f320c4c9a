"""HBV rainfall-runoff model: Nash-Sutcliffe calibration of many catchments on daily records."""

import numpy as np

KIND = "loops"


def inputs(scale=1):
    rng = np.random.default_rng(1)
    basins, days = 24, max(400, round(3650 * scale))
    season = np.sin(2 * np.pi * np.arange(days) / 365.25)
    rain = rng.gamma(0.8, 8.0, (basins, days)) * (rng.random((basins, days)) < 0.45)
    temp = 6.0 + 11.0 * season + 3.5 * rng.standard_normal((basins, days))
    pet = np.maximum(0.16 * temp, 0.05)
    typical = np.array([0.5, 3.2, 220.0, 2.1, 0.7, 1.4, 18.0, 0.25, 0.09, 0.02])
    params = typical * rng.uniform(0.85, 1.15, (basins, 10))
    truth = typical * rng.uniform(0.85, 1.15, (basins, 10))
    gauged = np.array([simulate(*row) for row in zip(truth, rain, temp, pet, strict=True)])
    gauged *= rng.lognormal(0.0, 0.1, gauged.shape)
    gauged[rng.random(gauged.shape) < 0.04] = np.nan
    return params, rain, temp, pet, gauged, 365


def simulate(params, rain, temp, pet):
    t_snow, melt_rate, capacity, beta, wilting, max_perc, threshold, k0, k1, k2 = params
    snow, soil, upper, lower = 0.0, 0.5 * capacity, 0.0, 20.0
    flow = np.zeros(len(rain))
    for t in range(len(rain)):
        if temp[t] < t_snow:
            snow += rain[t]
            water = 0.0
        else:
            melt = min(snow, melt_rate * (temp[t] - t_snow))
            snow -= melt
            water = rain[t] + melt
        recharge = water * (soil / capacity) ** beta
        soil += water - recharge
        if soil > capacity:
            recharge += soil - capacity
            soil = capacity
        soil -= pet[t] * min(soil / (wilting * capacity), 1.0)
        upper += recharge
        percolation = min(max_perc, upper)
        upper -= percolation
        lower += percolation
        quick = k1 * upper
        if upper > threshold:
            quick += k0 * (upper - threshold)
        base = k2 * lower
        upper -= quick
        lower -= base
        flow[t] = quick + base
    return flow


def objective(params, rain, temp, pet, gauged, warmup):
    total = 0.0
    for b in range(len(params)):
        flow = simulate(params[b], rain[b], temp[b], pet[b])
        mean = np.nanmean(gauged[b, warmup:])
        error = spread = 0.0
        for t in range(warmup, len(flow)):
            if np.isnan(gauged[b, t]):
                continue
            error += (flow[t] - gauged[b, t]) ** 2
            spread += (gauged[b, t] - mean) ** 2
        total += error / spread
    return total / len(params)


def jax_peer(params, rain, temp, pet, gauged, warmup):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(params, rain, temp, pet, gauged):
        t_snow, melt_rate, capacity, beta, wilting, max_perc, threshold, k0, k1, k2 = params.T

        @jax.checkpoint
        def day(state, forcing):
            snow, soil, upper, lower = state
            rain, temp, pet = forcing
            cold = temp < t_snow
            melt = jnp.minimum(snow, melt_rate * (temp - t_snow))
            snow = snow + jnp.where(cold, rain, -melt)
            water = jnp.where(cold, 0.0, rain + melt)
            recharge = water * jnp.exp(beta * jnp.log(soil / capacity))
            soil = soil + water - recharge
            upper = upper + recharge + jnp.maximum(soil - capacity, 0.0)
            soil = jnp.minimum(soil, capacity)
            soil = soil - pet * jnp.minimum(soil / (wilting * capacity), 1.0)
            percolation = jnp.minimum(max_perc, upper)
            upper, lower = upper - percolation, lower + percolation
            quick = k1 * upper + k0 * jnp.maximum(upper - threshold, 0.0)
            base = k2 * lower
            return (snow, soil, upper - quick, lower - base), quick + base

        zero = jnp.zeros_like(capacity)
        _, flow = jax.lax.scan(day, (zero, 0.5 * capacity, zero, zero + 20.0), (rain, temp, pet))
        gauged = gauged[warmup:]
        error = jnp.where(jnp.isnan(gauged), 0.0, flow[warmup:] - gauged)
        spread = jnp.nansum((gauged - jnp.nanmean(gauged, 0)) ** 2, 0)
        return ((error**2).sum(0) / spread).mean()

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((params, *(a.T.copy() for a in (rain, temp, pet, gauged))))
    return lambda: jax.block_until_ready(fn(*args))
