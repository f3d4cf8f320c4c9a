"""The layers that hold the kernels of convolutions."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from s2sgrad.core.roles import SETTING
from s2sgrad.nn import convolutions
from s2sgrad.nn.checks import Check, PerAxis, finished
from s2sgrad.nn.initializers import glorot, zero_bias


@dataclass(eq=False)
class _Convolution:
    kernel: Any
    bias: Any = None
    activation: Any = None
    strides: PerAxis = field(default=1, metadata=SETTING)
    padding: str = "valid"
    dilations: PerAxis = field(default=1, metadata=SETTING)


class _Mixing(_Convolution):
    """A layer in which each output channel depends on all input channels."""

    _IS_TRANSPOSED: ClassVar[bool] = False

    @classmethod
    def init(
        cls,
        rng: Any,
        size: tuple[int, ...],
        inputs: int,
        outputs: int,
        *,
        bias: bool = True,
        dtype: Any = np.float32,
        **fields: Any,
    ) -> Self:
        rows, columns = (outputs, inputs) if cls._IS_TRANSPOSED else (inputs, outputs)
        kernel = glorot(rng, size, rows, columns, dtype)
        return cls(kernel, zero_bias(bias, outputs, dtype), **fields)


class Conv(_Mixing):
    """`conv`, a bias and an activation. `kernel` is `(*size, in, out)`."""

    def __call__(self, x: Any) -> Any:
        y = convolutions.convolved(
            "Conv", x, self.kernel, self.strides, self.padding, self.dilations
        )
        return finished(Check("Conv", np.asarray(x)), y, self.bias, self.activation)


class ConvTranspose(_Mixing):
    """`conv_transpose`, a bias and an activation. `kernel` is `(*size, out, in)`."""

    _IS_TRANSPOSED = True

    def __call__(self, x: Any) -> Any:
        y = convolutions.transposed(
            "ConvTranspose", x, self.kernel, self.strides, self.padding, None, self.dilations
        )
        return finished(Check("ConvTranspose", np.asarray(x)), y, self.bias, self.activation)


class DepthwiseConv(_Convolution):
    """`depthwise_conv`, a bias and an activation. `kernel` is `(*size, in, multiplier)`."""

    def __call__(self, x: Any) -> Any:
        y = convolutions.by_channel(
            "DepthwiseConv", x, self.kernel, self.strides, self.padding, self.dilations
        )
        return finished(Check("DepthwiseConv", np.asarray(x)), y, self.bias, self.activation)

    @classmethod
    def init(
        cls,
        rng: Any,
        size: tuple[int, ...],
        inputs: int,
        multiplier: int = 1,
        *,
        bias: bool = True,
        dtype: Any = np.float32,
        **fields: Any,
    ) -> Self:
        kernel = glorot(rng, size, inputs, multiplier, dtype)
        return cls(kernel, zero_bias(bias, inputs * multiplier, dtype), **fields)


@dataclass(eq=False)
class SeparableConv:
    """`separable_conv`, a bias and an activation."""

    depthwise: Any
    pointwise: Any
    bias: Any = None
    activation: Any = None
    strides: PerAxis = field(default=1, metadata=SETTING)
    padding: str = "valid"
    dilations: PerAxis = field(default=1, metadata=SETTING)

    def __call__(self, x: Any) -> Any:
        kernels = self.depthwise, self.pointwise
        y = convolutions.separated(
            "SeparableConv", x, *kernels, self.strides, self.padding, self.dilations
        )
        return finished(Check("SeparableConv", np.asarray(x)), y, self.bias, self.activation)

    @classmethod
    def init(
        cls,
        rng: Any,
        size: tuple[int, ...],
        inputs: int,
        outputs: int,
        multiplier: int = 1,
        *,
        bias: bool = True,
        dtype: Any = np.float32,
        **fields: Any,
    ) -> Self:
        depthwise = glorot(rng, size, inputs, multiplier, dtype)
        pointwise = glorot(rng, (1,) * len(size), inputs * multiplier, outputs, dtype)
        return cls(depthwise, pointwise, zero_bias(bias, outputs, dtype), **fields)
