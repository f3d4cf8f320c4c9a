"""Reductions over axes."""

from typing import Any

import numpy as np

from s2sgrad.library.markers import extremum, summed
from s2sgrad.library.registry import implements


@implements(np.mean)
def mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(np.multiply(a, 1.0), axis, keepdims=keepdims)
    return total / (np.size(a) / max(np.size(total), 1))


@implements(np.any)
def any_of(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.not_equal(a, 0), axis, keepdims=keepdims) > 0


@implements(np.all)
def all_of(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.equal(a, 0), axis, keepdims=keepdims) == 0


@implements(np.sum)
def sum_(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return summed(a, axis, dtype, keepdims)


@implements(np.max, np.amax)
def max_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return extremum(a, axis, keepdims, True)


@implements(np.min, np.amin)
def min_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return extremum(a, axis, keepdims, False)
