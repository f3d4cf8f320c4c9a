"""Rebuilds the views that a result would hold in plain Python. Exports use these too."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided


def as_slice(start: int, length: int, step: int) -> slice:
    """The slice for a span. A negative stop would count from the end, so it becomes None."""
    stop = start + length * step
    return slice(start, stop if stop >= 0 else None, step) if length else slice(0)


def view(root: Any, picks: tuple[Any, ...], axes: tuple[int | None, ...]) -> Any:
    """Indexes `root`, then puts its axes in the order of `axes`, where None adds one."""
    keys = [slice(None) if each is None else each for each in picks]
    keys = [as_slice(*each) if isinstance(each, tuple) else each for each in keys]
    real = [axis for axis in axes if axis is not None]
    part = root[(*keys, ...)].transpose([sorted(real).index(axis) for axis in real])
    return part[tuple(None if axis is None else slice(None) for axis in axes)]


def window(
    copy: Any, base: Any, place: tuple[int, ...], only_contiguous: bool | None, writeable: bool
) -> Any:
    """Returns the view of `base` that `copy` stands for. `place`: its flat offset and strides."""
    offset, *strides = place
    if base.size == copy.size and (offset, *strides) == (0, *_steps(copy.shape)) and writeable:
        return base.reshape(copy.shape) if base.flags.c_contiguous or not only_contiguous else copy
    if not copy.size:
        return copy

    def position(flat: int) -> Any:
        return np.array(np.unravel_index(flat, base.shape))

    first, pairs = position(offset), zip(strides, copy.shape, strict=True)
    steps = [(position(offset + x * (size > 1)) - first) @ base.strides for x, size in pairs]
    corner = base[tuple(slice(k, None) for k in first)]
    return as_strided(corner, copy.shape, steps, writeable=writeable)


def _steps(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def interleaved(real: Any, imag: Any) -> Any:
    """Returns the complex array whose two parts these views are, or None."""
    if not (isinstance(real, np.ndarray) and isinstance(imag, np.ndarray) and real.size):
        return None
    size = real.itemsize
    if (real.strides, real.ctypes.data + size) != (imag.strides, imag.ctypes.data):
        return None
    pairs = as_strided(real, (*real.shape, 2), (*real.strides, size))
    is_one = real.size > 1 or (
        real.ndim and isinstance(real.base, np.ndarray) and real.base.dtype.kind in "cV"
    )
    return pairs.view(np.result_type(real, np.complex64))[..., 0] if is_one else None


def first_that_is(copy: Any, *candidates: tuple[bool, Any]) -> Any:
    """Returns the first candidate whose flag is set, or else `copy`."""
    return next((array for is_it, array in candidates if is_it), copy)
