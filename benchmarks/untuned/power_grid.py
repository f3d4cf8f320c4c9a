"""Robust AC state estimation: bus voltages from metered flows and injections, over snapshots."""

import numpy as np

KIND = "arrays"
SIGMA_POWER, SIGMA_VOLTAGE, HUBER = 0.02, 0.004, 1.5


def inputs(scale=1):
    rng = np.random.default_rng(0)
    buses, snapshots = max(30, round(2000 * scale)), 24
    start = np.concatenate([np.arange(buses), rng.integers(0, buses, buses // 2)])
    end = (start + np.concatenate([np.ones(buses, int), rng.integers(2, 25, buses // 2)])) % buses
    reactance = rng.uniform(0.03, 0.2, len(start))
    # Series resistance, series reactance and charging susceptance, per unit.
    lines = np.stack([0.2 * reactance, reactance, rng.uniform(0.0, 0.08, len(start))])
    magnitude = 1.0 + 0.015 * rng.standard_normal((buses, snapshots))
    angle = 0.04 * rng.standard_normal((buses, snapshots))
    flow, injection = power(magnitude, angle, start, end, lines)
    exact = flow.real, flow.imag, injection.real, injection.imag
    metered = [x + SIGMA_POWER * rng.standard_t(4, x.shape) for x in exact]
    voltage = magnitude + SIGMA_VOLTAGE * rng.standard_normal(magnitude.shape)
    state = tuple(x + 0.002 * rng.standard_normal(x.shape) for x in (magnitude, angle))
    return state, start, end, lines, *metered, voltage


def power(magnitude, angle, start, end, lines):
    resistance, reactance, charging = lines[:, :, None]
    series = 1.0 / (resistance + 1j * reactance)
    v = magnitude * np.exp(1j * angle)
    v_from, v_to = v[start], v[end]
    current = series * (v_from - v_to)
    sent = v_from * np.conj(current + 0.5j * charging * v_from)
    returned = v_to * np.conj(0.5j * charging * v_to - current)
    injection = np.zeros_like(v)
    np.add.at(injection, start, sent)
    np.add.at(injection, end, returned)
    return sent, injection


def huber(z):
    return np.sum(np.where(np.abs(z) < HUBER, 0.5 * z**2, HUBER * (np.abs(z) - 0.5 * HUBER)))


def objective(state, start, end, lines, p_flow, q_flow, p_bus, q_bus, voltage):
    magnitude, angle = state
    flow, injection = power(magnitude, angle, start, end, lines)
    return (
        huber((flow.real - p_flow) / SIGMA_POWER)
        + huber((flow.imag - q_flow) / SIGMA_POWER)
        + huber((injection.real - p_bus) / SIGMA_POWER)
        + huber((injection.imag - q_bus) / SIGMA_POWER)
        + huber((magnitude - voltage) / SIGMA_VOLTAGE)
    )


def jax_peer(state, *data):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def cost(z):
        size = jnp.abs(z)
        return jnp.where(size < HUBER, 0.5 * z**2, HUBER * (size - 0.5 * HUBER)).sum()

    def loss(state, start, end, lines, p_flow, q_flow, p_bus, q_bus, voltage):
        magnitude, angle = state
        resistance, reactance, charging = lines[:, :, None]
        v = jax.lax.complex(magnitude * jnp.cos(angle), magnitude * jnp.sin(angle))
        v_from, v_to = v[start], v[end]
        current = 1.0 / (resistance + 1j * reactance) * (v_from - v_to)
        sent = v_from * jnp.conj(current + 0.5j * charging * v_from)
        returned = v_to * jnp.conj(0.5j * charging * v_to - current)
        injection = jnp.zeros_like(v).at[start].add(sent).at[end].add(returned)
        errors = sent.real - p_flow, sent.imag - q_flow
        errors += injection.real - p_bus, injection.imag - q_bus
        total = sum(cost(error / SIGMA_POWER) for error in errors)
        return total + cost((magnitude - voltage) / SIGMA_VOLTAGE)

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((state, *data))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(state, *data):
    import torch
    from torch.nn.functional import huber_loss

    state = tuple(torch.tensor(x, requires_grad=True) for x in state)
    start, end, lines, p_flow, q_flow, p_bus, q_bus, voltage = map(torch.tensor, data)

    def cost(model, metered, sigma=SIGMA_POWER):
        return huber_loss(model, metered, reduction="sum", delta=HUBER * sigma) / sigma**2

    def run():
        magnitude, angle = state
        resistance, reactance, charging = lines[:, :, None]
        v = torch.complex(magnitude * angle.cos(), magnitude * angle.sin())
        v_from, v_to = v.index_select(0, start), v.index_select(0, end)
        current = 1.0 / torch.complex(resistance, reactance) * (v_from - v_to)
        sent = v_from * (current + 0.5j * charging * v_from).conj()
        returned = v_to * (0.5j * charging * v_to - current).conj()
        injection = torch.zeros_like(v).index_add_(0, start, sent).index_add_(0, end, returned)
        value = cost(sent.real, p_flow) + cost(sent.imag, q_flow)
        value = value + cost(injection.real, p_bus) + cost(injection.imag, q_bus)
        value = value + cost(magnitude, voltage, SIGMA_VOLTAGE)
        return value.detach(), torch.autograd.grad(value, state)

    return run
