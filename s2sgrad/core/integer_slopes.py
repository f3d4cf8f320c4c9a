"""Marks the float derivative by an integer leaf, so that `ravel` skips it like the integer."""

from typing import Any

import numpy as np


class IntegerSlope(np.float64):
    """The derivative by an integer. Arithmetic on it gives plain floats."""


class IntegerSlopes(np.ndarray[Any, Any]):
    """The derivative by an array of integers. Arithmetic on it gives plain arrays."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain


def is_integer_slope(leaf: Any) -> bool:
    return isinstance(leaf, IntegerSlope | IntegerSlopes)


def as_integer_slope(slope: Any) -> Any:
    if isinstance(slope, float):
        return IntegerSlope(slope)
    return slope.view(IntegerSlopes) if type(slope) is np.ndarray else slope
