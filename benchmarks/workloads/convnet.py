"""Cross-entropy of a convolutional classifier on one batch of 32x32 colour images, in float32."""

import numpy as np

from s2sgrad import nn

KIND = "layers"


def inputs(scale=1):
    rng = np.random.default_rng(0)
    batch = max(1, round(32 * scale))
    params = []
    for shape in [(3, 3, 3, 32), (3, 3, 32, 64), (16 * 16 * 64, 10)]:
        params.append(rng.normal(0.0, (2 / np.prod(shape[:-1])) ** 0.5, shape))
        params.append(rng.normal(0.0, 0.1, shape[-1]))
    x = rng.standard_normal((batch, 32, 32, 3), dtype=np.float32)
    return tuple(p.astype(np.float32) for p in params), x, rng.integers(10, size=batch)


def objective(params, x, labels):
    k1, b1, k2, b2, w, b = params
    model = nn.Sequential(
        [
            nn.Conv(k1, b1, nn.relu, padding="same"),
            nn.Conv(k2, b2, nn.relu, padding="same"),
            nn.MaxPool(2),
            nn.Flatten(),
            nn.Dense(w, b),
        ]
    )
    return -np.mean(nn.log_softmax(model(x))[np.arange(len(labels)), labels])


def jax_peer(params, x, labels):
    import jax
    import jax.numpy as jnp
    from jax import lax

    def conv(x, kernel, bias):
        layout = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)
        return jax.nn.relu(y + bias)

    def loss(params, x, labels):
        k1, b1, k2, b2, w, b = params
        h = conv(conv(x, k1, b1), k2, b2)
        h = lax.reduce_window(h, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        log_probs = jax.nn.log_softmax(h.reshape(len(h), -1) @ w + b)
        return -jnp.take_along_axis(log_probs, labels[:, None], axis=1).mean()

    fn = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((params, x, labels))
    return lambda: jax.block_until_ready(fn(*args))


def torch_peer(params, x, labels):
    import torch
    from torch.nn.functional import conv2d, cross_entropy, max_pool2d

    def channels_last(array, order):
        return torch.tensor(array).permute(order).contiguous(memory_format=torch.channels_last)

    params = tuple(
        (channels_last(p, (3, 2, 0, 1)) if p.ndim == 4 else torch.tensor(p)).requires_grad_()
        for p in params
    )
    x, labels = channels_last(x, (0, 3, 1, 2)), torch.tensor(labels)

    def run():
        k1, b1, k2, b2, w, b = params
        h = conv2d(conv2d(x, k1, b1, padding=1).relu_(), k2, b2, padding=1).relu_()
        h = max_pool2d(h, 2).permute(0, 2, 3, 1).flatten(1)
        value = cross_entropy(torch.addmm(b, h, w), labels)
        gradients = torch.autograd.grad(value, params)
        return value.detach(), [g.permute(2, 3, 1, 0) if g.ndim == 4 else g for g in gradients]

    return run
