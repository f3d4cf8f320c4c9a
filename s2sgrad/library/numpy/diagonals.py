"""Diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import count_to
from s2sgrad.library.numpy.dimensions import with_rank
from s2sgrad.library.registry import implements


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("np.diag takes a vector or a matrix")
    size, steps = len(v) + abs(k), count_to(len(v))
    matrix = np.zeros((size, size), v.dtype)
    matrix[steps + max(-k, 0), steps + max(k, 0)] = v
    return matrix


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    return diag(np.ravel(v), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and min(a.shape) != max(a.shape)):
        raise ValueError("fill_diagonal takes a matrix, or more axes that all have one size")
    if wrap and a.ndim == 2:
        columns = a.shape[1]
        key = divmod(np.arange(0, a.size, columns + 1), max(columns, 1))
    else:
        key = (count_to(min(a.shape)),) * a.ndim
    if np.ndim(val) == 0:
        a[key] = val
    elif np.size(val):
        a[key] = np.resize(val, len(key[0]))


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.linalg.trace)
def trace_of_matrices(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Any:  # noqa: N803
    return (count_to(N)[:, None] + k >= count_to(N if M is None else M)).astype(dtype)


def _lower_part(m: Any, k: int) -> Any:
    """A vector stands for the square matrix with it in each row."""
    shape = with_rank(m, 1).shape
    return tri(shape[-2 if len(shape) > 1 else -1], shape[-1], k, bool)


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Any:
    return np.where(_lower_part(m, k), np.asarray(m), False)


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Any:
    return np.where(_lower_part(m, k - 1), False, np.asarray(m))
