"""`strides`, `flags` and `as_strided`, for arrays that are known to be laid out in rows."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from s2sgrad.library.intrinsics import as_view, in_memory, is_writeable, refuse, set_flags
from s2sgrad.library.registry import implements


def strides_of(a: Any) -> tuple[int, ...]:
    return tuple(step * a.itemsize for step in in_memory(a)[2])


def _is_dense(shape: Any, steps: Any) -> bool:
    is_dense = True
    for k, step in enumerate(steps):
        is_dense &= (shape[k] == 1) | (step == math.prod(shape[k + 1 :]))
    return is_dense | (math.prod(shape) == 0)


class Flags:
    aligned = True

    def __init__(self, a: Any) -> None:
        self._array = a

    def __getitem__(self, name: str) -> Any:
        short = {"C": "contiguous", "F": "f_contiguous", "W": "writeable", "A": "aligned"}
        return getattr(self, short.get(name, name.lower()))

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self, "writeable" if name == "W" else name.lower(), value)

    @property
    def c_contiguous(self) -> bool:
        return _is_dense(self._array.shape, in_memory(self._array)[2])

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return _is_dense(self._array.shape[::-1], in_memory(self._array)[2][::-1])

    fortran = f_contiguous

    @property
    def writeable(self) -> bool:
        return is_writeable(self._array)

    @writeable.setter
    def writeable(self, value: Any) -> None:
        set_flags(self._array, value)


@implements(as_strided)
def strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Any:
    x = np.asarray(x)
    memory, positions, _ = in_memory(x)
    shape = x.shape if shape is None else tuple(shape)
    if any(size < 0 for size in shape):
        raise ValueError("negative dimensions are not allowed")
    if strides is None:
        steps = tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))
    else:
        steps = tuple(each // x.itemsize for each in strides)
        if any(each % x.itemsize for each in strides):
            refuse("a stride that is no whole number of elements is not supported", "Use a view.")
    low = high = start = positions
    for size, step in zip(shape, steps, strict=True):
        positions = np.add.outer(positions, np.arange(size) * step)
        low, high = low + min(0, (size - 1) * step), high + max(0, (size - 1) * step)
    if positions.size and (low < 0 or high >= memory.size):
        refuse("these strides reach outside the array", "Check the shape and the strides.")
    return as_view(memory.ravel()[positions], memory, start, steps, writeable)
