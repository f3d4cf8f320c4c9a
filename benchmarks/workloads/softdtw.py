"""Soft dynamic time warping between two series: a table filled in place."""

import math
import os

import numpy as np

KIND = "loops"
FAR = 1e30  # Stands for infinity where the vectorised versions need finite values.


def inputs(scale=1):
    rng = np.random.default_rng(0)
    n = max(2, round(400 * scale**0.5))
    rates = np.array([5.0, 9.0, 14.0])
    x = np.sin(np.linspace(0, 1, n)[:, None] * rates)
    y = np.sin(np.linspace(0, 1, n + n // 4)[:, None] ** 1.3 * rates)
    return x + rng.normal(0, 0.1, x.shape), y + rng.normal(0, 0.1, y.shape), 1.0


def softmin(a, b, c, gamma):
    low = min(a, b, c)
    total = math.exp((low - a) / gamma) + math.exp((low - b) / gamma) + math.exp((low - c) / gamma)
    return low - gamma * math.log(total)


def objective(x, y, gamma):
    n, m = x.shape[0], y.shape[0]
    table = np.full((n + 1, m + 1), np.inf)
    table[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            cost = 0.0
            for k in range(x.shape[1]):
                cost += (x[i - 1, k] - y[j - 1, k]) ** 2
            table[i, j] = cost + softmin(
                table[i - 1, j - 1], table[i - 1, j], table[i, j - 1], gamma
            )
    return table[n, m]


def numba_primal():
    import numba
    from numba.extending import register_jitable

    register_jitable(softmin)
    return numba.njit(objective)


def jax_peer(x, y, gamma):
    # Compile each scan into a single kernel. XLA reads this once, when it starts.
    flag = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=9999999"
    os.environ["XLA_FLAGS"] = f"{flag} {os.environ.get('XLA_FLAGS', '')}"
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    n, m = len(x), len(y)

    def loss(x, y):
        cost = (x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T
        # Shear the table so that each row is one anti-diagonal.
        cost = jnp.pad(cost / gamma, ((0, 0), (0, n)), constant_values=FAR)
        diagonals = cost.ravel()[:-n].reshape(n, n + m - 1).T

        def step(carry, cost):
            older, last = carry
            a, b, c = older[:-1], last[:-1], last[1:]
            low = jax.lax.stop_gradient(jnp.minimum(jnp.minimum(a, b), c))
            total = jnp.exp(low - a) + jnp.exp(low - b) + jnp.exp(low - c)
            new = jnp.pad(cost + low - jnp.log(total), (1, 0), constant_values=FAR)
            return (last, new), None

        far = jnp.full(n + 1, FAR)
        (_, last), _ = jax.lax.scan(step, (far.at[0].set(0.0), far), diagonals)
        return gamma * last[-1]

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((x, y))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(x, y, gamma):
    import torch
    from torch.nn.functional import pad

    x, y = torch.tensor(x, requires_grad=True), torch.tensor(y)
    n, m = len(x), len(y)

    def run():
        cost = x.square().sum(1)[:, None] + y.square().sum(1) - 2 * x @ y.T
        score = pad(cost / -gamma, (0, n), value=-FAR)
        last = torch.full((n + 1,), -FAR, dtype=x.dtype)
        older = pad(last[1:], (1, 0))
        for diagonal in score.flatten()[:-n].view(n, n + m - 1).T.contiguous():
            best = torch.logaddexp(torch.logaddexp(older, last)[:-1], last[1:])
            older, last = last, pad(diagonal + best, (1, 0), value=-FAR)
        value = -gamma * last[-1]
        return value.detach(), torch.autograd.grad(value, x)[0]

    return run


def manual_peer(x, y, gamma):
    import numba

    d = x.shape[1]  # A compile-time constant, so the short loops unroll.

    @numba.njit(fastmath=True, error_model="numpy")
    def relax(A, B, C, xs, ys, gamma, out, weights, e_mid, e_high):
        # One anti-diagonal. Its cells are independent, the smallest of the three
        # terms needs no exp, and separate passes keep the library calls flowing.
        for i in range(len(out)):
            a, b, c = A[i], B[i], C[i]
            out[i] = low = min(a, b, c)
            e_mid[i] = low - max(min(a, b), min(max(a, b), c))
            e_high[i] = low - max(a, b, c)
        for i in range(len(out)):
            e_mid[i], e_high[i] = math.exp(e_mid[i]), math.exp(e_high[i])
        for i in range(len(out)):
            a, b, low, high = A[i], B[i], out[i], max(A[i], B[i], C[i])
            e1, e2 = e_mid[i], e_high[i]
            ea = 1.0 if a == low else e2 if a == high else e1
            eb = 1.0 if b == low else e2 if b == high else e1
            weights[i, 0], weights[i, 1] = ea / (1 + e1 + e2), eb / (1 + e1 + e2)
        for i in range(len(out)):
            cost = 0.0
            for k in range(d):
                cost += (xs[i, k] - ys[i, k]) ** 2
            out[i] += cost / gamma - math.log(1.0 + e_mid[i] + e_high[i])

    @numba.njit(fastmath=True)
    def spread(A, B, C, xs, ys, shares, weights, grad):
        for i in range(len(shares)):
            share, wa, wb = shares[i], weights[i, 0], weights[i, 1]
            A[i] += share * wa
            B[i] += share * wb
            C[i] += share * (1.0 - wa - wb)
            for k in range(d):
                grad[i, k] += 2.0 * share * (xs[i, k] - ys[i, k])

    @numba.njit
    def adjoint(x, y, gamma, weights):
        n, m, y = len(x), len(y), y[::-1].copy()
        older, last, new = np.full(n + 1, FAR), np.full(n + 1, FAR), np.empty(n + 1)
        e_mid, e_high, grad = np.empty(n), np.empty(n), np.zeros_like(x)
        older[0], cell = 0.0, 0
        for s in range(n + m - 1):
            lo, hi = max(0, s - m + 1), min(n, s + 1)
            new[lo], new[min(hi + 1, n)] = FAR, FAR
            A, B, C, out = older[lo:], last[lo:], last[lo + 1 :], new[lo + 1 : hi + 1]
            xs, ys = x[lo:], y[m - 1 - s + lo :]
            relax(A, B, C, xs, ys, gamma, out, weights[cell:], e_mid, e_high)
            older, last, new, cell = last, new, older, cell + hi - lo
        value = gamma * last[n]
        older[:], last[:], new[:n], new[n] = 0.0, 0.0, 0.0, 1.0
        for s in range(n + m - 2, -1, -1):
            lo, hi = max(0, s - m + 1), min(n, s + 1)
            A, B, C, out = older[lo:], last[lo:], last[lo + 1 :], new[lo + 1 : hi + 1]
            xs, ys, cell = x[lo:], y[m - 1 - s + lo :], cell - (hi - lo)
            spread(A, B, C, xs, ys, out, weights[cell:], grad[lo:])
            new[:] = 0.0
            older, last, new = new, older, last
        return value, grad

    weights = np.empty((len(x) * len(y), 2))
    return lambda: adjoint(x, y, gamma, weights)
