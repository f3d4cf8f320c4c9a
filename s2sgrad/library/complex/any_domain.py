"""`np.emath`, whose functions turn complex outside the real domain. Only that case is refused."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse
from s2sgrad.library.registry import implements


def _within(name: str, x: Any, low: float, high: float) -> Any:
    if not np.iscomplexobj(x) and np.any(np.less(x, low) | np.greater(x, high)):
        refuse(f"the dtype of np.emath.{name} depends on the data", f"Write np.{name}(x + 0j).")
    return np.asarray(x)


def _define(name: str, low: float, high: float) -> None:
    @implements(getattr(np.emath, name))
    def evaluate(x: Any) -> Any:
        return getattr(np, name)(_within(name, x, low, high))


for _name in "sqrt", "log", "log2", "log10":
    _define(_name, 0.0, np.inf)
for _name in "arcsin", "arccos", "arctanh":
    _define(_name, -1.0, 1.0)


@implements(np.emath.logn)
def logn(n: Any, x: Any) -> Any:
    return np.emath.log(x) / np.emath.log(n)


@implements(np.emath.power)
def power(x: Any, p: Any) -> Any:
    return np.power(_within("power", x, 0.0, np.inf), np.asarray(p))
