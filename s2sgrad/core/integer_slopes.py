"""The derivative by an integer leaf: a float, which like its integer is no parameter to `ravel`."""

from typing import Any

import numpy as np


class IntegerSlope(np.float64):
    """Arithmetic on it gives plain floats."""


class IntegerSlopes(np.ndarray[Any, Any]):
    """Arithmetic on it gives plain arrays."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain


def is_integer_slope(leaf: Any) -> bool:
    return isinstance(leaf, IntegerSlope | IntegerSlopes)


def as_integer_slope(slope: Any) -> Any:
    if isinstance(slope, float):
        return IntegerSlope(slope)
    return slope.view(IntegerSlopes) if type(slope) is np.ndarray else slope
