"""Registers a formula in float64 as one of SciPy's ufuncs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse
from s2sgrad.library.promotion import as_float64, converted, result_dtype
from s2sgrad.library.registry import F, implements


def in_float64(ufunc: Any) -> Callable[[F], F]:
    """The formula gets real float64 arrays, and its results are rounded to the ufunc's dtype."""

    def register(formula: F) -> F:
        @implements(ufunc)
        def evaluate(*operands: Any) -> Any:
            dtype = result_dtype(ufunc, *operands)
            result = formula(*[as_float64(each) for each in operands])
            if isinstance(result, tuple):
                return tuple(converted(each, dtype) for each in result)
            return converted(result, dtype)

        return formula

    return register


def require_that(holds: Any, problem: str) -> None:
    if not np.all(holds):
        refuse(problem, "Keep to that range.")
