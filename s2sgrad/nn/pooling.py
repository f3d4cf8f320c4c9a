"""The largest or the mean of each window. Padding takes no part in either."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from s2sgrad.core.markers import stop_gradient
from s2sgrad.core.roles import SETTING
from s2sgrad.nn.checks import Check, PerAxis, as_floats
from s2sgrad.nn.windows import Windows, flat, unflat


def max_pool(x: Any, size: PerAxis, strides: PerAxis = None, padding: str = "valid") -> Any:
    """Among ties, the derivative follows the first in row-major order."""
    return _max_pool("max_pool", x, size, strides, padding)


def avg_pool(x: Any, size: PerAxis, strides: PerAxis = None, padding: str = "valid") -> Any:
    """`strides=None` means `size`."""
    return _avg_pool("avg_pool", x, size, strides, padding)


def global_max_pool(x: Any) -> Any:
    """From `(batch, *space, channels)` to `(batch, channels)`."""
    return _first_largest(_all_of_space("global_max_pool", x))


def global_avg_pool(x: Any) -> Any:
    """From `(batch, *space, channels)` to `(batch, channels)`."""
    return _all_of_space("global_avg_pool", x).mean(1)


@dataclass(eq=False)
class _Pooling:
    size: PerAxis = field(metadata=SETTING)
    strides: PerAxis = field(default=None, metadata=SETTING)
    padding: str = "valid"


class MaxPool(_Pooling):
    def __call__(self, x: Any) -> Any:
        return _max_pool("MaxPool", x, self.size, self.strides, self.padding)


class AvgPool(_Pooling):
    def __call__(self, x: Any) -> Any:
        return _avg_pool("AvgPool", x, self.size, self.strides, self.padding)


@dataclass(eq=False)
class GlobalMaxPool:
    def __call__(self, x: Any) -> Any:
        return _first_largest(_all_of_space("GlobalMaxPool", x))


@dataclass(eq=False)
class GlobalAvgPool:
    def __call__(self, x: Any) -> Any:
        return _all_of_space("GlobalAvgPool", x).mean(1)


def _windows(name: str, x: Any, size: PerAxis, strides: PerAxis, padding: str) -> Windows:
    check = Check(name, x, "the window", size)
    size = check.settings("size", size, check.spatial_rank())
    check = check.beside("the window", size)
    return Windows(check, x.shape[1:-1], size, size if strides is None else strides, padding)


def _max_pool(name: str, x: Any, size: PerAxis, strides: PerAxis, padding: str) -> Any:
    x = np.asarray(x)
    windows = _windows(name, x, size, strides, padding)
    if windows.is_padded:
        # A repeated edge is a copy of an element of the same window, and keeps the order of ties.
        x = np.pad(x, ((0, 0), *windows.pads, (0, 0)), "edge")
    return unflat(_first_largest(windows.gathered(flat(x))), windows.counts)


def _avg_pool(name: str, x: Any, size: PerAxis, strides: PerAxis, padding: str) -> Any:
    (x,) = as_floats(x)
    windows = _windows(name, x, size, strides, padding)

    def sums(values: Any) -> Any:
        return windows.gathered(windows.flattened(values)).sum(2)

    ones = np.ones((1, *windows.space, 1), x.dtype)
    counts = sums(ones) if windows.is_padded else len(windows.offsets)
    return unflat(sums(x) / counts, windows.counts)


def _all_of_space(name: str, x: Any) -> Any:
    x = np.asarray(x)
    check = Check(name, x)
    check.spatial_rank()
    check.that(flat(x).shape[1] > 0, "a spatial axis is empty")
    return flat(x)


def _first_largest(candidates: Any) -> Any:
    """The first maximum along the last axis but one. `np.max` shares a derivative among ties."""
    values, count = stop_gradient(candidates), candidates.shape[-2]
    turn = np.arange(count, dtype=np.int32)[:, None]
    is_largest = (values == values.max(-2, keepdims=True)) | np.isnan(values)
    first = np.where(is_largest, turn, np.int32(count)).min(-2, keepdims=True)
    return np.where(turn == first, candidates, 0).sum(-2, candidates.dtype)
