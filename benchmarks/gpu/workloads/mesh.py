"""Energy of a mass-spring sheet of 747,000 edges."""

import numpy as np
from workloads import springs

KIND = "loops"
objective = springs.objective


def inputs(small=False):
    return springs.inputs(1e-4 if small else 1)


def jax_peers(pos, edges, rest, stiffness, weight):
    import jax
    import jax.numpy as jnp

    def take(array, index):
        return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def by_rows(pos, ends):
        return jnp.sum((take(pos, ends[0]) - take(pos, ends[1])) ** 2, axis=1)

    def by_columns(pos, ends):
        return sum((take(c, ends[0]) - take(c, ends[1])) ** 2 for c in pos.T)

    def at_once(pos, ends):  # One gather, so one scatter.
        a, b = take(pos, ends)
        return jnp.sum((a - b) ** 2, axis=1)

    def variant(squares):
        def loss(pos, ends, rest, stiffness):
            stretch = jnp.sqrt(squares(pos, ends)) - rest
            return 0.5 * jnp.sum(stiffness * stretch**2) + weight * pos[:, 2].sum()

        ends = np.ascontiguousarray(edges.T, np.int32)
        return jax.jit(jax.value_and_grad(loss)), (ends, rest, stiffness)

    return {
        "gather rows": variant(by_rows),
        "gather columns": variant(by_columns),
        "gather both ends at once": variant(at_once),
    }
