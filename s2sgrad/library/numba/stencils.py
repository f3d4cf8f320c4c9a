"""Applies the kernel of a `stencil` wherever its neighbourhood lies within the array."""

from typing import Any

import numpy as np

from s2sgrad.library.numba.loops import visit_all


class Relative:
    """An array whose subscripts count from `centre`."""

    def __init__(self, array: Any, centre: Any) -> None:
        self._array, self._centre = array, centre

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        return self._array[tuple([_moved(x, k) for x, k in zip(keys, self._centre, strict=True)])]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._array, name)


def _moved(key: Any, by: int) -> Any:
    # Numba drops the step of a slice.
    return slice(key.start + by, key.stop + by) if isinstance(key, slice) else key + by


def applied(
    kernel: Any, arguments: Any, are_relative: Any, reach: Any, cval: Any, dtype: Any, out: Any
) -> Any:
    """`reach` has the least and the greatest offset on each axis. `cval` may be None."""
    shape, pairs = arguments[0].shape, list(zip(arguments, are_relative, strict=True))
    if len(reach) != len(shape):
        raise ValueError("the neighborhood does not have one range for each axis")
    for x, is_relative in pairs:
        for size, least in zip(x.shape, shape, strict=True) if is_relative else ():
            if size < least:
                raise ValueError("an array of the stencil is smaller than the first")
    if out is None:
        out = np.zeros(shape, dtype)
    if cval is not None:
        out[...] = cval

    def visit(index: Any) -> None:
        out[index] = kernel(*[Relative(x, index) if is_relative else x for x, is_relative in pairs])

    bounds = zip(reach, shape, strict=True)
    visit_all([range(-min(0, low), size - max(0, high)) for (low, high), size in bounds], visit)
    return out
