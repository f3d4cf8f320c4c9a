"""Products of an exponential and a sine, which may be finite where the exponential is not."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# After a shift, this much of the exponent is left. Beside exp(40), 1 is lost to rounding.
_KEPT_EXPONENT = 40


def grown(function: Callable[[Any], Any], x: Any, factor: Any, *, both_ways: bool = False) -> Any:
    """`function(x) * factor`, for a function that grows like `exp(x)`, or else `exp(|x|)`."""
    limit = math.floor(math.log(np.finfo(x.dtype).max))
    shift, kind = limit - _KEPT_EXPONENT, x.dtype.type
    is_large = (abs(x) if both_ways else x) > limit
    size = function(np.where(is_large, np.where(x > 0, x - shift, x + shift), x))
    rest = np.where(is_large, kind(math.exp(shift)), kind(1))
    # An exact zero stays zero, and its slope still overflows.
    size = np.where(np.isinf(size) & (factor == 0), np.where(size > 0, rest, -rest), size)
    return size * factor * rest
