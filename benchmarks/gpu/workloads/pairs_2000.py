"""Lennard-Jones energy of 2,000 atoms, over all pairs."""

from workloads import lennard_jones

KIND = "loops"
objective = lennard_jones.objective


def atoms(count):
    return lennard_jones.inputs((count / 2000) ** 2)


def inputs(small=False):
    return atoms(12 if small else 2000)


def jax_peers(pos, box, cutoff):
    import jax
    import jax.numpy as jnp

    shift = 4.0 * (cutoff**-12 - cutoff**-6)

    def index():  # Made under the trace, so that XLA has no n x n constant to fold.
        return jnp.arange(len(pos), dtype=jnp.int32)

    def one_atom(p, i, columns):
        gaps = [p[k] - columns[k] for k in range(3)]
        r2 = sum((d - box * jnp.rint(d / box)) ** 2 for d in gaps)
        near = (r2 < cutoff**2) & (index() != i)
        inv6 = 1.0 / jnp.where(near, r2, 1.0) ** 3
        return jnp.sum(jnp.where(near, 4.0 * inv6 * (inv6 - 1.0) - shift, 0.0))

    def matrix(pos):
        return 0.5 * jax.vmap(one_atom, (0, 0, None))(pos, index(), pos.T).sum()

    # By symmetry, an atom's gradient is that of its own pair sum: only rows are reduced.
    def reverse(p, i, columns):
        return jax.value_and_grad(one_atom)(p, i, columns)

    def forward(p, i, columns):  # Four sums of one shape, which XLA can make in one pass.
        value, slope = jax.linearize(lambda *p: one_atom(p, i, columns), *p)
        return value, jnp.stack([slope(*axis) for axis in jnp.eye(3)])

    def by_atom(derive, rows):
        def total(pos):
            if rows is None:
                energies, grad = jax.vmap(derive, (0, 0, None))(pos, index(), pos.T)
            else:
                energies, grad = jax.lax.map(
                    lambda atom: derive(*atom, pos.T), (pos, index()), batch_size=rows
                )
            return 0.5 * energies.sum(), grad

        return jax.jit(total), ()

    return {
        "full matrix": (jax.jit(jax.value_and_grad(matrix)), ()),
        "by atom": by_atom(reverse, None),
        "by atom, forward mode": by_atom(forward, None),
        "by atom, 8 blocks of rows": by_atom(reverse, len(pos) // 8),
    }
