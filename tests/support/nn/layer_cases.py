"""Layers that take a batch of 6 steps with 3 features, and a loss for any of them."""

import numpy as np

from s2sgrad import nn


def layers(dtype):
    rng, options = np.random.default_rng(0), {"dtype": dtype}
    return {
        "Dense": nn.Dense.init(rng, 3, 5, nn.gelu, **options),
        "Conv": nn.Conv.init(rng, (2,), 3, 5, activation=nn.softplus, strides=2, **options),
        "ConvTranspose": nn.ConvTranspose.init(rng, (3,), 3, 2, dilations=2, **options),
        "DepthwiseConv": nn.DepthwiseConv.init(rng, (2,), 3, 2, bias=False, **options),
        "SeparableConv": nn.SeparableConv.init(rng, (2,), 3, 4, 2, padding="same", **options),
        "LayerNorm": nn.LayerNorm.init(rng, (6, 3), axis=(1, 2), **options),
        **{
            cell.__name__: nn.RNN(cell.init(rng, 3, 5, **options))
            for cell in (nn.SimpleRNNCell, nn.LSTMCell, nn.GRUCell)
        },
        "Sequential": nn.Sequential(
            [
                nn.ZeroPadding(1),
                nn.UpSampling(2),
                nn.AvgPool(3, 2, "same"),
                nn.Lambda(nn.sigmoid),
                nn.Reshape((-1, 2, 3)),
                nn.GlobalAvgPool(),
                nn.Flatten(),
                nn.Dense.init(rng, 3, 4, **options),
                nn.log_softmax,
            ]
        ),
    }


def cubes(layer, x):
    y = layer(x)
    return np.sum((y[0] if isinstance(y, tuple) else y) ** 3)
