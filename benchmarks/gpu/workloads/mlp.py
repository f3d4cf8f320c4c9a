"""A three-layer ReLU classifier on a batch of 512, in float32."""

import numpy as np
from workloads import mlp

KIND = "arrays"
objective = mlp.objective


def inputs(small=False):
    if not small:
        return mlp.inputs()
    rng = np.random.default_rng(0)
    shapes = (9, 8), (8,), (8, 7), (7,), (7, 6), (6,), (10, 9)
    *params, x = (0.5 * rng.standard_normal(each, np.float32) for each in shapes)
    return tuple(params), x, rng.integers(6, size=10)


def jax_peers(params, x, labels):
    import jax
    import jax.numpy as jnp

    def gathered(log_probs, labels):
        return jnp.take_along_axis(log_probs, labels[:, None], axis=1)

    def masked(log_probs, labels):  # Its adjoint fuses, which a scatter does not.
        return jnp.where(labels[:, None] == jnp.arange(log_probs.shape[1]), log_probs, 0.0)

    def variant(pick, precision):
        def loss(params, x, labels):
            w1, b1, w2, b2, w3, b3 = params
            h = jax.nn.relu(jnp.matmul(x, w1, precision=precision) + b1)
            h = jax.nn.relu(jnp.matmul(h, w2, precision=precision) + b2)
            log_probs = jax.nn.log_softmax(jnp.matmul(h, w3, precision=precision) + b3)
            return -pick(log_probs, labels).sum() / len(labels)

        return jax.jit(jax.value_and_grad(loss)), (x, labels.astype(np.int32))

    return {
        "gather": variant(gathered, "highest"),
        "mask": variant(masked, "highest"),
        "mask, TF32": variant(masked, None),
    }
