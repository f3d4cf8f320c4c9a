"""Elementwise functions that choose among cases."""

from typing import Any

import numpy as np

from s2sgrad.library.promotion import promoted
from s2sgrad.library.registry import implements, method

_ABSENT = "absent"


@implements(np.fmax)
def fmax(x1: Any, x2: Any, /) -> Any:
    return np.maximum(np.where(np.isnan(x1), x2, x1), np.where(np.isnan(x2), x1, x2))


@implements(np.fmin)
def fmin(x1: Any, x2: Any, /) -> Any:
    return np.minimum(np.where(np.isnan(x1), x2, x1), np.where(np.isnan(x2), x1, x2))


@implements(np.heaviside)
def heaviside(x1: Any, x2: Any, /) -> Any:
    x, at_zero = promoted(np.heaviside, x1, x2)
    return np.where(x == 0, at_zero, np.maximum(np.sign(x), 0))[()]


@implements(np.clip, order="operands")
def clip(
    a: Any, a_min: Any = _ABSENT, a_max: Any = _ABSENT, *, min: Any = None, max: Any = None
) -> Any:
    if isinstance(a_min, str) and isinstance(a_max, str):
        return _between(np.asarray(a), min, max)
    if isinstance(a_min, str) or isinstance(a_max, str):
        raise TypeError("clip needs both `a_min` and `a_max`, though either may be None")
    if min is not None or max is not None:
        raise ValueError("clip takes `a_min` and `a_max`, or `min` and `max`, but not both")
    return _between(np.asarray(a), a_min, a_max)


@method("clip")
def clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    return np.clip(a, min, max, out=out)


def _between(a: Any, low: Any, high: Any) -> Any:
    if low is None and high is None:
        return +a
    # A Python integer beyond the range of the dtype is no bound at all.
    if a.dtype.kind in "iu" and a.dtype.itemsize < 8:
        low = max(low, np.iinfo(a.dtype).min) if isinstance(low, int) else low
        high = min(high, np.iinfo(a.dtype).max) if isinstance(high, int) else high
    raised = a if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("select needs as many choices as conditions, and at least one")
    # Python's numbers stay weak until they meet an array.
    dtype = np.result_type(default, *choicelist)
    result = np.asarray(default, dtype)
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        if np.asarray(condition).dtype.kind != "b":
            raise TypeError("the conditions of select must be boolean")
        result = np.where(condition, choice, result)
    return result


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asarray(x)
    is_single = np.isscalar(condlist) or (x.ndim > 0 and np.isscalar(condlist[0]))
    conditions = np.asarray([condlist] if is_single else condlist, bool)
    if x.ndim == 0:
        return piecewise(x[None], conditions[:, None], funclist, *args, **kw).reshape(())
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError("piecewise needs a function for each condition, and at most one more")
    result = np.zeros_like(x)
    for k, piece in enumerate(funclist):
        mask = conditions[k] if k < len(conditions) else ~np.any(conditions, axis=0)
        if not callable(piece):
            result[mask] = piece
        elif np.any(mask):
            result[mask] = piece(x[mask], *args, **kw)
    return result
