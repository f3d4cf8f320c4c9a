"""Neural-network operations and layers, with channels last.

All of it is plain NumPy in the Python that s2sgrad compiles. So it runs eagerly, and has every
derivative on every target. docs/nn.md is its manual.
"""

from s2sgrad.nn.activations import gelu, log_softmax, relu, sigmoid, softmax, softplus
from s2sgrad.nn.convolution_layers import Conv, ConvTranspose, DepthwiseConv, SeparableConv
from s2sgrad.nn.convolutions import (
    conv,
    conv_transpose,
    depthwise_conv,
    depthwise_conv_transpose,
    separable_conv,
)
from s2sgrad.nn.layers import Dense, Embedding, Flatten, Lambda, Reshape, Sequential
from s2sgrad.nn.normalization import BatchNorm, LayerNorm, batch_norm, layer_norm
from s2sgrad.nn.pooling import (
    AvgPool,
    GlobalAvgPool,
    GlobalMaxPool,
    MaxPool,
    avg_pool,
    global_avg_pool,
    global_max_pool,
    max_pool,
)
from s2sgrad.nn.recurrent import RNN, GRUCell, LSTMCell, SimpleRNNCell
from s2sgrad.nn.resizing import (
    UpSampling,
    ZeroPadding,
    batch_to_space,
    resize_bilinear,
    space_to_batch,
    upsample,
    zero_pad,
)

__all__ = [
    "RNN",
    "AvgPool",
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "Dense",
    "DepthwiseConv",
    "Embedding",
    "Flatten",
    "GRUCell",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "LSTMCell",
    "Lambda",
    "LayerNorm",
    "MaxPool",
    "Reshape",
    "SeparableConv",
    "Sequential",
    "SimpleRNNCell",
    "UpSampling",
    "ZeroPadding",
    "avg_pool",
    "batch_norm",
    "batch_to_space",
    "conv",
    "conv_transpose",
    "depthwise_conv",
    "depthwise_conv_transpose",
    "gelu",
    "global_avg_pool",
    "global_max_pool",
    "layer_norm",
    "log_softmax",
    "max_pool",
    "relu",
    "resize_bilinear",
    "separable_conv",
    "sigmoid",
    "softmax",
    "softplus",
    "space_to_batch",
    "upsample",
    "zero_pad",
]
