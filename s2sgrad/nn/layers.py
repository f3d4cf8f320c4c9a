"""The layers that know nothing of space or time."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from s2sgrad.core.roles import SETTING
from s2sgrad.nn.checks import Check, finished
from s2sgrad.nn.initializers import glorot, zero_bias


@dataclass(eq=False)
class Dense:
    """Contracts the last axis with `kernel`: `(in, out)`, or `(batch, in, out)` for one each."""

    kernel: Any
    bias: Any = None
    activation: Any = None

    def __call__(self, x: Any) -> Any:
        x, kernel = np.asarray(x), np.asarray(self.kernel)
        check = Check("Dense", x, "the kernel", kernel.shape)
        check.that(kernel.ndim in (2, 3), "the kernel must be (in, out) or (batch, in, out)")
        check.that(x.ndim >= kernel.ndim - 1, "the input has too few axes")
        inputs, outputs = kernel.shape[-2:]
        check.that(x.shape[-1] == inputs, f"the input's last axis must have size {inputs}")
        if kernel.ndim == 2:
            return finished(check, x @ kernel, self.bias, self.activation)
        check.that(len(x) == len(kernel), "the two batch sizes differ")
        y = x.reshape(len(x), math.prod(x.shape[1:-1]), inputs) @ kernel
        return finished(check, y.reshape(*x.shape[:-1], outputs), self.bias, self.activation)

    @classmethod
    def init(
        cls,
        rng: Any,
        inputs: int,
        outputs: int,
        activation: Any = None,
        *,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> Self:
        kernel = glorot(rng, (), inputs, outputs, dtype)
        return cls(kernel, zero_bias(bias, outputs, dtype), activation)


@dataclass(eq=False)
class Embedding:
    """Gives a row of `table` for each index. An index never counts from the end."""

    table: Any

    def __call__(self, x: Any) -> Any:
        x, table = np.asarray(x), np.asarray(self.table)
        check = Check("Embedding", x, "the table", table.shape)
        check.that(table.ndim == 2, "the table must be (rows, features)")
        check.that(x.dtype.kind in "iu", f"the indices must be integers, not {x.dtype}", IndexError)
        if x.size:
            low, high = x.min(), x.max()
            problem = f"the index {low if low < 0 else high} is not in range({len(table)})"
            check.that(low >= 0 and high < len(table), problem, IndexError)
        return np.take(table, x, 0)

    @classmethod
    def init(cls, rng: Any, rows: int, features: int, *, dtype: Any = np.float32) -> Self:
        return cls(rng.uniform(-0.05, 0.05, (rows, features)).astype(dtype))


@dataclass(eq=False)
class Reshape:
    """`shape` leaves out the batch axis. One of its sizes may be -1."""

    shape: Any = field(metadata=SETTING)

    def __call__(self, x: Any) -> Any:
        x, shape = np.asarray(x), (self.shape,) if np.isscalar(self.shape) else tuple(self.shape)
        check = Check("Reshape", x, "each result is to have", shape)
        check.that(x.ndim > 0, "the input needs a batch axis")
        count, given, open_sizes = math.prod(x.shape[1:]), 1, 0
        for size in shape:
            check.that(size >= -1, "a size is negative")
            given, open_sizes = given * abs(size), open_sizes + (size == -1)
        missing = count // max(given, 1) if open_sizes == 1 else 1
        check.that(open_sizes <= 1 and given * missing == count, "the sizes do not match")
        return x.reshape(len(x), *[missing if size == -1 else size for size in shape])


@dataclass(eq=False)
class Flatten:
    """Makes one axis of all but the batch's."""

    def __call__(self, x: Any) -> Any:
        x = np.asarray(x)
        Check("Flatten", x).that(x.ndim > 0, "the input needs a batch axis")
        return x.reshape(len(x), math.prod(x.shape[1:]))


@dataclass(eq=False)
class Lambda:
    function: Any

    def __call__(self, x: Any) -> Any:
        return self.function(x)


@dataclass(eq=False)
class Sequential:
    """Applies layers, or any functions of one argument, in turn."""

    layers: Any

    def __call__(self, x: Any, training: bool = False) -> Any:
        for layer in self.layers:
            x = layer(x, training) if _has_statistics(layer) else layer(x)
        return x

    def updated(self, x: Any) -> Self:
        """A copy in which each `BatchNorm` has seen its input, as it is in training on `x`."""
        layers = []
        for layer in self.layers:
            layers.append(layer.updated(x) if _has_statistics(layer) else layer)
            x = layer(x, True) if _has_statistics(layer) else layer(x)
        return replace(self, layers=tuple(layers) if isinstance(self.layers, tuple) else layers)


def _has_statistics(layer: Any) -> bool:
    return hasattr(layer, "updated")
