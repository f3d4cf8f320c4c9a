"""The operations as their definitions state them, one element at a time."""

import numpy as np


def windows(space, size, strides, padding, dilations):
    """The output's sizes, and each output position, tap and input position that meet."""
    space, size = np.array(space), np.array(size)
    extent = (size - 1) * dilations + 1
    counts = -(-(space if padding == "same" else space - extent + 1) // strides)
    before = np.maximum((counts - 1) * strides + extent - space, 0) // 2 * (padding == "same")
    meetings = [
        (out, tap, tuple(at))
        for out in np.ndindex(*counts)
        for tap in np.ndindex(*size)
        for at in [np.multiply(out, strides) + np.multiply(tap, dilations) - before]
        if ((at >= 0) & (at < space)).all()
    ]
    return tuple(counts), meetings


def conv(x, kernel, strides=1, padding="valid", dilations=1):
    counts, meetings = windows(x.shape[1:-1], kernel.shape[:-2], strides, padding, dilations)
    y = np.zeros((len(x), *counts, kernel.shape[-1]))
    for out, tap, at in meetings:
        y[:, *out] += x[:, *at] @ kernel[tap]
    return y


def depthwise_conv(x, kernel, *geometry):
    channels = range(x.shape[-1])
    return np.concatenate(
        [conv(x[..., [c]], kernel[..., [c], :], *geometry) for c in channels], axis=-1
    )


def pool(reduce, x, size, strides, padding):
    counts, meetings = windows(x.shape[1:-1], size, strides, padding, 1)
    y = np.zeros((len(x), *counts, x.shape[-1]))
    for position in np.ndindex(*counts):
        y[:, *position] = reduce([x[:, *at] for out, _, at in meetings if out == position], axis=0)
    return y
