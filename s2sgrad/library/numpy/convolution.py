"""Convolution and correlation of vectors."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import constant
from s2sgrad.library.numpy.products import conjugated
from s2sgrad.library.registry import implements

_NUMBERED_MODES = {0: "valid", 1: "same", 2: "full"}


def _convolved(a: Any, v: Any, mode: Any, rounds_up: bool) -> Any:
    """`rounds_up`: where the middle part cannot be centred, it starts one element later."""
    if a.ndim != 1 or v.ndim != 1 or len(a) == 0 or len(v) == 0:
        raise ValueError("both operands must be vectors that are not empty")
    mode, dtype = _NUMBERED_MODES.get(constant(mode), mode), np.result_type(a, v)
    a, v = np.asarray(a, dtype), np.asarray(v, dtype)
    longer, shorter = (a, v) if len(a) >= len(v) else (v, a)
    n, m = len(longer), len(shorter)
    # A running float32 total would lose digits that NumPy's dot products keep.
    full = np.zeros(n + m - 1, np.result_type(dtype, np.float64) if dtype.kind in "fc" else dtype)
    if mode == "valid":
        # Only this part, since a full convolution of two long vectors costs far more.
        for k in range(m):
            full[m - 1 : n] += shorter[k] * longer[m - 1 - k : n - k]
        return np.array(full[m - 1 : n], dtype)
    if mode not in ("full", "same"):
        raise ValueError('the mode must be "full", "same" or "valid"')
    for k in range(m):
        full[k : k + n] += shorter[k] * longer
    first = (m - 1 + rounds_up) // 2
    return np.array(full if mode == "full" else full[first : first + n], dtype)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _convolved(np.atleast_1d(a), np.atleast_1d(v), mode, False)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    return _convolved(a, np.flip(conjugated(v)), mode, v.size > a.size)
