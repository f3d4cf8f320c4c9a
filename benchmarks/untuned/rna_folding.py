"""RNA pair and stacking energies fitted to ensemble free energies, by McCaskill's recursion."""

import math

import numpy as np

KIND = "loops"
RT = 0.6163  # kcal/mol at 37 C
MIN_LOOP = 3
# Bases are A, C, G, U; pairs are AU, CG, GC, UA, GU, UG; -1 cannot pair.
PAIR = np.array([[-1, -1, -1, 0], [-1, -1, 1, -1], [-1, 2, -1, 4], [3, -1, 5, -1]])


def inputs(scale=1):
    rng = np.random.default_rng(0)
    count, length = max(1, round(6 * scale)), 76
    closing = np.array([2.6, 2.0, 2.0, 2.6, 3.0, 3.0])
    stacking = -rng.uniform(0.8, 3.2, (6, 6))
    sequences = rng.integers(0, 4, (count, length))
    return (closing, stacking), sequences, rng.normal(-20.0, 4.0, count)


def free_energy(sequence, w_close, w_stack):
    n = len(sequence)
    # Partition functions of bases i to j - 1: all structures, and those whose ends pair.
    q = np.ones((n + 1, n + 1))
    paired = np.zeros((n + 1, n + 1))
    for span in range(MIN_LOOP + 2, n + 1):
        for i in range(n - span + 1):
            j = i + span
            outer = PAIR[sequence[i], sequence[j - 1]]
            if outer >= 0:
                helix = paired[i + 1, j - 1]
                paired[i, j] = w_close[outer] * (q[i + 1, j - 1] - helix)
                inner = PAIR[sequence[i + 1], sequence[j - 2]]
                if inner >= 0:
                    paired[i, j] += w_stack[outer, inner] * helix
            total = q[i + 1, j]
            for k in range(i + MIN_LOOP + 2, j + 1):
                total += paired[i, k] * q[k, j]
            q[i, j] = total
    return -RT * math.log(q[0, n])


def objective(params, sequences, measured):
    closing, stacking = params
    w_close, w_stack = np.exp(-closing / RT), np.exp(-stacking / RT)
    error = 0.0
    for s, sequence in enumerate(sequences):
        error += (free_energy(sequence, w_close, w_stack) - measured[s]) ** 2
    return error / len(sequences)


def jax_peer(params, sequences, measured):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    n = sequences.shape[1]

    def energy(sequence, w_close, w_stack):
        # Row i depends only on later rows, so each is one vector-matrix product.
        index = jnp.arange(n + 1)
        outer = jnp.asarray(PAIR)[sequence[:, None], sequence]
        outer = jnp.pad(outer, ((0, 0), (1, 0)), constant_values=-1)
        outer = jnp.where(index - index[:-1, None] >= MIN_LOOP + 2, outer, -1)
        inner = jnp.roll(outer, (-1, 1), (0, 1))
        close = jnp.where(outer >= 0, w_close[outer], 0.0)
        stack = jnp.where((outer >= 0) & (inner >= 0), w_stack[outer, inner], 0.0)

        def row(state, drive):
            q, below, paired = state
            i, close, stack = drive
            helix = jnp.roll(paired, 1)
            paired = close * (jnp.roll(below, 1) - helix) + stack * helix
            below = below + paired @ q + (index == i)
            return (q.at[i].set(below), below, paired), None

        q = jnp.eye(n + 1)
        start = q, q[n], jnp.zeros(n + 1)
        (_, top, _), _ = jax.lax.scan(row, start, (index[:-1], close, stack), reverse=True)
        return -RT * jnp.log(top[n])

    def loss(params, sequences, measured):
        w_close, w_stack = (jnp.exp(-p / RT) for p in params)
        energies = jax.vmap(energy, (0, None, None))(sequences, w_close, w_stack)
        return jnp.mean((energies - measured) ** 2)

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((params, sequences, measured))
    return lambda: jax.block_until_ready(fn(*args))
