"""Convolution by direct sums, for any rank, and NumPy's two functions on vectors."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import constant
from s2sgrad.library.numpy.products import conjugated
from s2sgrad.library.registry import implements

_NUMBERED_MODES = {0: "valid", 1: "same", 2: "full"}
NEITHER_COVERS = 'for "valid", one operand must be at least as large along every axis'


def check_mode(mode: str) -> None:
    if constant(mode) not in ("full", "same", "valid"):
        raise ValueError('the mode must be "full", "same" or "valid"')


def full_shape(a: Any, b: Any) -> tuple[int, ...]:
    return tuple([a.shape[k] + b.shape[k] - 1 for k in range(a.ndim)])


def direct_convolution(a: Any, b: Any, only_valid: bool) -> Any:
    """The full convolution, or only the part where one operand covers the other."""
    dtype = np.result_type(a, b)
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    # A running float32 total would lose digits that NumPy's dot products keep.
    wide = np.result_type(dtype, np.float64) if dtype.kind in "fc" else dtype
    # Swapping the operands, in place of two calls, would hide their sizes from the range proofs.
    if only_valid:
        total = _valid_part(a, b, wide) if a.size >= b.size else _valid_part(b, a, wide)
        return np.asarray(total, dtype)
    total = np.zeros(full_shape(a, b), wide)
    if a.size >= b.size:
        _add_shifted(total, a, b)
    else:
        _add_shifted(total, b, a)
    return np.asarray(total, dtype)


def _add_shifted(total: Any, large: Any, small: Any) -> None:
    for corner in np.ndindex(small.shape):
        total[_box(corner, large.shape)] += small[corner] * large


def _valid_part(large: Any, small: Any, dtype: Any) -> Any:
    for k in range(large.ndim):
        if large.shape[k] < small.shape[k]:
            raise ValueError(NEITHER_COVERS)
    shape = tuple([large.shape[k] - small.shape[k] + 1 for k in range(large.ndim)])
    total, flipped = np.zeros(shape, dtype), np.flip(small)
    for corner in np.ndindex(small.shape):
        total += flipped[corner] * large[_box(corner, shape)]
    return total


def _box(corner: Any, shape: Any) -> tuple[slice, ...]:
    return tuple([slice(corner[k], corner[k] + shape[k]) for k in range(len(shape))])


def _of_vectors(a: Any, v: Any, mode: Any, rounds_up: bool) -> Any:
    """With `rounds_up`, a "same" part that cannot be centred starts one element later."""
    if a.ndim != 1 or v.ndim != 1 or len(a) == 0 or len(v) == 0:
        raise ValueError("both operands must be vectors that are not empty")
    mode = _NUMBERED_MODES.get(constant(mode), mode)
    check_mode(mode)
    result = direct_convolution(a, v, only_valid=mode == "valid")
    if mode != "same":
        return result
    first = (min(len(a), len(v)) - 1 + rounds_up) // 2
    return result[first : first + max(len(a), len(v))].copy()


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _of_vectors(np.atleast_1d(a), np.atleast_1d(v), mode, False)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    return _of_vectors(a, np.flip(conjugated(v)), mode, v.size > a.size)
