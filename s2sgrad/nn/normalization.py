"""Batch and layer normalisation. Variances are biased."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from s2sgrad.core.markers import stop_gradient
from s2sgrad.core.roles import SETTING, STATISTIC
from s2sgrad.library.numpy.dimensions import as_tuple, axes_of, other_axes, picked
from s2sgrad.nn.checks import Check, as_floats

Axes = tuple[int, ...]


def batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    axis: Any = -1,
    epsilon: Any = 1e-3,
) -> Any:
    """`axis` is the one that is kept. A statistic that is None is the batch's own."""
    return _batch_norm("batch_norm", x, scale, offset, mean, variance, axis, epsilon)


def layer_norm(x: Any, scale: Any, offset: Any, axis: Any = -1, epsilon: Any = 1e-3) -> Any:
    """`axis` is the one that is reduced."""
    return _layer_norm("layer_norm", x, scale, offset, axis, epsilon)


@dataclass(eq=False)
class BatchNorm:
    scale: Any
    offset: Any
    mean: Any = field(metadata=STATISTIC)
    variance: Any = field(metadata=STATISTIC)
    axis: Any = field(default=-1, metadata=SETTING)
    momentum: Any = field(default=0.99, metadata=SETTING)
    epsilon: Any = field(default=1e-3, metadata=SETTING)

    def __call__(self, x: Any, training: bool = False) -> Any:
        """In training, the batch's own statistics stand for the running ones."""
        mean, variance, epsilon = stop_gradient((self.mean, self.variance, self.epsilon))
        if training:
            mean = variance = None
        return _batch_norm(
            "BatchNorm", x, self.scale, self.offset, mean, variance, self.axis, epsilon
        )

    def updated(self, x: Any) -> Self:
        """A copy whose running statistics have moved towards those of the batch `x`."""
        (x,) = as_floats(x)
        check = Check("BatchNorm", x)
        kept, momentum = _axes(check, self.axis), float(self.momentum)

        def advanced(what: str, running: Any, seen: Any) -> Any:
            _check_shape(check, what, running, kept)
            moved = momentum * running + (1 - momentum) * seen
            return stop_gradient(moved.astype(np.result_type(running, 0.0)))

        return replace(
            self,
            mean=advanced("the mean", self.mean, x.mean(other_axes(kept, x.ndim))),
            variance=advanced("the variance", self.variance, x.var(other_axes(kept, x.ndim))),
        )

    @classmethod
    def init(cls, rng: Any, features: Any, *, dtype: Any = np.float32, **fields: Any) -> Self:
        scale, offset = np.ones(features, dtype), np.zeros(features, dtype)
        return cls(scale, offset, offset.copy(), scale.copy(), **fields)


@dataclass(eq=False)
class LayerNorm:
    scale: Any
    offset: Any
    axis: Any = field(default=-1, metadata=SETTING)
    epsilon: Any = field(default=1e-3, metadata=SETTING)

    def __call__(self, x: Any) -> Any:
        epsilon = stop_gradient(self.epsilon)
        return _layer_norm("LayerNorm", x, self.scale, self.offset, self.axis, epsilon)

    @classmethod
    def init(cls, rng: Any, features: Any, *, dtype: Any = np.float32, **fields: Any) -> Self:
        return cls(np.ones(features, dtype), np.zeros(features, dtype), **fields)


def _batch_norm(
    name: str, x: Any, scale: Any, offset: Any, mean: Any, variance: Any, axis: Any, epsilon: Any
) -> Any:
    (x,) = as_floats(x)
    check = Check(name, x)
    kept = _axes(check, axis)
    reduced = other_axes(kept, x.ndim)
    mean = x.mean(reduced, keepdims=True) if mean is None else _along(check, "the mean", mean, kept)
    variance = (
        x.var(reduced, keepdims=True)
        if variance is None
        else _along(check, "the variance", variance, kept)
    )
    return _rescaled(check, x - mean, variance + float(epsilon), scale, offset, kept)


def _layer_norm(name: str, x: Any, scale: Any, offset: Any, axis: Any, epsilon: Any) -> Any:
    (x,) = as_floats(x)
    check = Check(name, x)
    reduced = _axes(check, axis)
    centred = x - x.mean(reduced, keepdims=True)
    variance = (centred * centred).mean(reduced, keepdims=True)
    return _rescaled(check, centred, variance + float(epsilon), scale, offset, reduced)


def _rescaled(
    check: Check, centred: Any, variance: Any, scale: Any, offset: Any, axes: Axes
) -> Any:
    y = centred * (1 / np.sqrt(variance))
    y = y if scale is None else y * _along(check, "the scale", scale, axes)
    return y if offset is None else y + _along(check, "the offset", offset, axes)


def _axes(check: Check, axis: Any) -> Axes:
    rank = len(check.shape)
    for each in as_tuple(axis):
        check.that(-rank <= each < rank, f"the input has no axis {each}")
    return tuple(sorted(axes_of(axis, rank)))


def _check_shape(check: Check, what: str, parameter: Any, axes: Axes) -> None:
    wanted = picked(check.shape, axes)
    check.beside(what, np.shape(parameter)).that(
        np.ndim(parameter) == 0 or np.shape(parameter) == wanted, f"{what} needs the shape {wanted}"
    )


def _along(check: Check, what: str, parameter: Any, axes: Axes) -> Any:
    """A parameter that has the input's sizes on `axes`, made to broadcast against it."""
    _check_shape(check, what, parameter, axes)
    if np.ndim(parameter) == 0:
        return parameter
    return np.expand_dims(parameter, other_axes(axes, len(check.shape)))
