"""Calls a function in Python, and takes its Jacobian by central differences."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Differenced:
    """`function`, with its arguments in two dicts by position or keyword: fixed and moving."""

    def __init__(self, function: Callable[..., Any], step: float | None) -> None:
        self.function, self.step = function, step
        self.__name__ = getattr(function, "__name__", "function")

    def __call__(self, fixed: dict[Any, Any], moving: dict[Any, Any]) -> Any:
        given = fixed | moving
        count = sum(isinstance(key, int) for key in given)
        arguments = [given.pop(k) for k in range(count)]
        return self.function(*arguments, **given)


def jacobian_by_differences(call: Differenced, fixed: Any, moving: Any, ravel: Any) -> Any:
    point, unravel = ravel(moving)
    step = call.step or np.cbrt(np.finfo(point.dtype).eps)
    columns = []
    for k, x in enumerate(point):
        ends = point.copy(), point.copy()
        ends[0][k], ends[1][k] = x + step * (abs(x) or 1), x - step * (abs(x) or 1)
        above, below = (ravel(call(fixed, unravel(each)))[0] for each in ends)
        columns.append((above - below) / (ends[0][k] - ends[1][k]))
    if not columns:
        return np.zeros((len(ravel(call(fixed, moving))[0]), 0))
    return np.stack(columns, axis=1)
