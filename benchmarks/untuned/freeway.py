"""Total time spent on a freeway under a ramp-metering plan, by the cell transmission model."""

import numpy as np

KIND = "loops"
DT, LENGTH = 10.0 / 3600.0, 0.4  # h, km
FREE_SPEED, WAVE_SPEED, JAM = 105.0, 22.0, 400.0  # km/h, km/h, veh/km
MERGE_SHARE, QUEUE_WEIGHT, SMOOTHING = 0.35, 1.2, 1e-5


def inputs(scale=1):
    rng = np.random.default_rng(0)
    cells, periods, hold = max(10, round(120 * scale)), 60, 30
    ramp_of = np.full(cells, -1)
    ramps = len(ramp_of[2::5])
    ramp_of[2::5] = np.arange(ramps)
    exit_share = np.zeros(cells)
    exit_share[4::5] = rng.uniform(0.08, 0.14, len(exit_share[4::5]))
    capacity = rng.uniform(6000.0, 6800.0, cells)
    peak = 0.5 + 0.5 * np.sin(np.linspace(0.0, np.pi, periods * hold)) ** 2
    inflow = 5600.0 * peak
    arrivals = peak[:, None] * rng.uniform(600.0, 1100.0, (periods * hold, ramps))
    metering = rng.uniform(500.0, 1100.0, (periods, ramps))
    density = rng.uniform(20.0, 40.0, cells)
    return metering, density, inflow, arrivals, capacity, exit_share, ramp_of


def objective(metering, density0, inflow, arrivals, capacity, exit_share, ramp_of):
    steps, ramps = arrivals.shape
    cells, hold = len(density0), steps // len(metering)
    density = density0.copy()
    queue = np.zeros(ramps)
    entering, leaving = np.zeros(cells), np.zeros(cells)
    backlog = spent = 0.0
    for t in range(steps):
        for i in range(cells):
            supply = min(capacity[i], WAVE_SPEED * (JAM - density[i]))
            merging = 0.0
            r = ramp_of[i]
            if r >= 0:
                waiting = arrivals[t, r] + queue[r] / DT
                merging = min(metering[t // hold, r], waiting, MERGE_SHARE * supply)
                queue[r] += DT * (arrivals[t, r] - merging)
            if i == 0:
                through = min(inflow[t] + backlog / DT, supply - merging)
                backlog += DT * (inflow[t] - through)
            else:
                staying = 1.0 - exit_share[i - 1]
                demand = min(FREE_SPEED * density[i - 1], capacity[i - 1])
                through = min(staying * demand, supply - merging)
                leaving[i - 1] = through / staying
            entering[i] = through + merging
        leaving[-1] = min(FREE_SPEED * density[-1], capacity[-1])
        density += DT / LENGTH * (entering - leaving)
        spent += DT * (LENGTH * density.sum() + QUEUE_WEIGHT * queue.sum() + backlog)
    return spent + SMOOTHING * np.sum(np.diff(metering, axis=0) ** 2)


def jax_peer(metering, density0, inflow, arrivals, capacity, exit_share, ramp_of):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    steps, ramps = arrivals.shape

    def loss(metering, density0, inflow, arrivals, capacity, exit_share, ramp_of):
        cell_of = jnp.nonzero(ramp_of >= 0, size=ramps)[0]
        staying = 1.0 - exit_share[:-1]

        def step(state, drive):
            density, queue, backlog = state
            rate, upstream, arriving = drive
            supply = jnp.minimum(capacity, WAVE_SPEED * (JAM - density))
            demand = jnp.minimum(FREE_SPEED * density, capacity)
            released = jnp.minimum(rate, arriving + queue / DT)
            released = jnp.minimum(released, MERGE_SHARE * supply[cell_of])
            merging = jnp.where(ramp_of >= 0, released[ramp_of], 0.0)
            offered = jnp.append(upstream + backlog / DT, staying * demand[:-1])
            through = jnp.minimum(offered, supply - merging)
            leaving = jnp.append(through[1:] / staying, demand[-1])
            density += DT / LENGTH * (through + merging - leaving)
            queue += DT * (arriving - released)
            backlog += DT * (upstream - through[0])
            vehicles = LENGTH * density.sum() + QUEUE_WEIGHT * queue.sum() + backlog
            return (density, queue, backlog), vehicles

        rates = jnp.repeat(metering, steps // len(metering), axis=0)
        start = density0, jnp.zeros(ramps), 0.0
        _, vehicles = jax.lax.scan(jax.checkpoint(step), start, (rates, inflow, arrivals))
        return DT * vehicles.sum() + SMOOTHING * jnp.sum(jnp.diff(metering, axis=0) ** 2)

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((metering, density0, inflow, arrivals, capacity, exit_share, ramp_of))
    return lambda: jax.block_until_ready(fn(*args))
