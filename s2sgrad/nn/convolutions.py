"""Convolutions. As in other neural-network libraries, the kernel is not flipped."""

import math
from typing import Any

import numpy as np

from s2sgrad.backends.support.numpy.convolution import convolution_inputs, convolution_outputs
from s2sgrad.library.registry import implements
from s2sgrad.nn.checks import Check, PerAxis, as_floats
from s2sgrad.nn.windows import Windows, flat, unflat
from s2sgrad.primitives.convolution import PLAIN

# Compiled code uses primitives for these two functions, and translates the rest of this file.
implements(convolution_outputs)(PLAIN["outputs"])
implements(convolution_inputs)(PLAIN["inputs"])


def conv(
    x: Any, kernel: Any, strides: PerAxis = 1, padding: str = "valid", dilations: PerAxis = 1
) -> Any:
    """`x` is `(batch, *space, in)`, and `kernel` is `(*size, in, out)`."""
    return convolved("conv", x, kernel, strides, padding, dilations)


def conv_transpose(
    x: Any,
    kernel: Any,
    strides: PerAxis = 1,
    padding: str = "valid",
    output_size: PerAxis = None,
    dilations: PerAxis = 1,
) -> Any:
    """The transpose of `conv` on inputs of `output_size`. `kernel` is `(*size, out, in)`."""
    return transposed("conv_transpose", x, kernel, strides, padding, output_size, dilations)


def depthwise_conv(
    x: Any, kernel: Any, strides: PerAxis = 1, padding: str = "valid", dilations: PerAxis = 1
) -> Any:
    """Convolves each channel by itself. `kernel` is `(*size, in, multiplier)`."""
    return by_channel("depthwise_conv", x, kernel, strides, padding, dilations)


def depthwise_conv_transpose(
    x: Any,
    kernel: Any,
    strides: PerAxis = 1,
    padding: str = "valid",
    output_size: PerAxis = None,
    dilations: PerAxis = 1,
) -> Any:
    """The transpose of `depthwise_conv`. `x` has `channels * multiplier` channels."""
    x, kernel, check = _prepared("depthwise_conv_transpose", x, kernel)
    channels, multiplier = kernel.shape[-2:]
    check.that(x.shape[-1] == channels * multiplier, _channels(x, channels * multiplier))
    windows = _windows_behind(check, strides, padding, output_size, dilations)
    taps, corners = _taps(kernel), windows.corners
    groups = x.reshape(len(x), len(corners), channels, multiplier)
    y = np.zeros((len(x), windows.places, channels), x.dtype)
    for t in range(len(taps)):
        y[:, corners + windows.offsets[t]] += (groups * taps[t]).sum(-1)
    return windows.cropped(y)


def separable_conv(
    x: Any,
    depthwise: Any,
    pointwise: Any,
    strides: PerAxis = 1,
    padding: str = "valid",
    dilations: PerAxis = 1,
) -> Any:
    """`depthwise_conv`, and then a mix of channels by `pointwise`, `(1, ..., channels, out)`."""
    return separated("separable_conv", x, depthwise, pointwise, strides, padding, dilations)


def convolved(
    name: str, x: Any, kernel: Any, strides: PerAxis, padding: str, dilations: PerAxis
) -> Any:
    x, kernel, check = _prepared(name, x, kernel)
    check.that(x.shape[-1] == kernel.shape[-2], _channels(x, kernel.shape[-2]))
    windows = Windows(check, x.shape[1:-1], kernel.shape[:-2], strides, padding, dilations)
    tables = windows.corners, windows.offsets, windows.places
    y = convolution_outputs(windows.flattened(x), _taps(kernel), *tables, threads=1)
    return unflat(y, windows.counts)


def transposed(
    name: str,
    x: Any,
    kernel: Any,
    strides: PerAxis,
    padding: str,
    output_size: PerAxis,
    dilations: PerAxis,
) -> Any:
    x, kernel, check = _prepared(name, x, kernel)
    check.that(x.shape[-1] == kernel.shape[-1], _channels(x, kernel.shape[-1]))
    windows = _windows_behind(check, strides, padding, output_size, dilations)
    tables = windows.corners, windows.offsets, windows.places
    return windows.cropped(convolution_inputs(_taps(kernel), flat(x), *tables, threads=1))


def by_channel(
    name: str, x: Any, kernel: Any, strides: PerAxis, padding: str, dilations: PerAxis
) -> Any:
    x, kernel, check = _prepared(name, x, kernel)
    channels, multiplier = kernel.shape[-2:]
    check.that(x.shape[-1] == channels, _channels(x, channels))
    windows = Windows(check, x.shape[1:-1], kernel.shape[:-2], strides, padding, dilations)
    y = (windows.gathered(windows.flattened(x))[..., None] * _taps(kernel)).sum(2)
    return y.reshape(len(x), *windows.counts, channels * multiplier)


def separated(
    name: str,
    x: Any,
    depthwise: Any,
    pointwise: Any,
    strides: PerAxis,
    padding: str,
    dilations: PerAxis,
) -> Any:
    x, pointwise = np.asarray(x), np.asarray(pointwise)
    y = by_channel(name, x, depthwise, strides, padding, dilations)
    leading = (*(1,) * (x.ndim - 2), y.shape[-1])
    Check(name, x, "the pointwise kernel", pointwise.shape).that(
        pointwise.shape[:-1] == leading, f"the pointwise kernel's shape must begin with {leading}"
    )
    return y @ pointwise.reshape(pointwise.shape[-2:])


def _prepared(name: str, x: Any, kernel: Any) -> tuple[Any, Any, Check]:
    x, kernel = as_floats(x, kernel)
    check = Check(name, x, "the kernel", kernel.shape)
    check.that(kernel.ndim == check.spatial_rank() + 2, "the two must have as many axes")
    return x, kernel, check


def _channels(x: Any, wanted: int) -> str:
    return f"the input has {x.shape[-1]} channels, but the kernel takes {wanted}"


def _taps(kernel: Any) -> Any:
    return kernel.reshape(math.prod(kernel.shape[:-2]), *kernel.shape[-2:])


def _windows_behind(
    check: Check, strides: PerAxis, padding: str, output_size: PerAxis, dilations: PerAxis
) -> Windows:
    """The windows of the convolution whose result has the shape of the checked input."""
    counts, size = check.shape[1:-1], check.other_shape[:-2]
    strides = check.settings("strides", strides, len(size))
    dilations = check.settings("dilations", dilations, len(size))
    if output_size is None:
        space = tuple(
            count * stride
            + (max((taps - 1) * dilation + 1 - stride, 0) if padding == "valid" else 0)
            for count, taps, stride, dilation in zip(counts, size, strides, dilations, strict=True)
        )
    else:
        space = check.per_axis("output_size", output_size, len(size))
    windows = Windows(check, space, size, strides, padding, dilations)
    problem = f"output_size={space} belongs to an input of spatial size {windows.counts}"
    check.that(windows.counts == counts, problem)
    return windows
