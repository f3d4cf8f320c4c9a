"""The factorisations and solves of `primitives.linalg.routines`, which says what each gives."""

from typing import Any

import numpy as np

from s2sgrad.backends.support.cpu.basics import kernel
from s2sgrad.backends.support.cpu.fortran import fill, flip_into, flipped, letters, routine

__all__ = [
    "cholesky_factor",
    "keep_zero_columns",
    "lu_factor",
    "lu_solve",
    "triangular_solve",
]

getrf, getrs, potrf = map(routine, ["dgetrf", "dgetrs", "dpotrf"])
trsm = routine("dtrsm", "blas")

NO, TRANSPOSE, LOWER, UPPER, LEFT, UNIT = letters("NTLULU")


@kernel()
def lu_factor(a: Any) -> Any:
    n = len(a)
    packed, pivots = np.empty((n + 1, n)), np.empty(n, np.int32)
    flip_into(packed, 0, a)
    if n:
        getrf(n, n, packed, n, pivots)
    for k in range(n):
        packed[n, k] = pivots[k] - 1
    return packed


@kernel()
def lu_solve(b: Any, factors: Any, transposed: bool) -> Any:
    n, count = b.shape
    x, pivots = flipped(b), np.empty(n, np.int32)
    for k in range(n):
        pivots[k] = factors[n, k] + 1
    if n:
        getrs(TRANSPOSE if transposed else NO, n, count, factors, n, pivots, x, n)
    return flipped(x)


@kernel()
def cholesky_factor(a: Any) -> Any:
    n, factor = len(a), flipped(a)
    if n and potrf(LOWER, n, factor, n):
        fill(factor, -1.0)
    for i in range(n):
        for j in range(i):
            factor[i, j], factor[j, i] = factor[j, i], 0.0
    return factor


@kernel()
def triangular_solve(b: Any, a: Any, lower: bool, unit: bool, transposed: bool) -> Any:
    n, count = b.shape
    # Fortran reads `a` as its transpose.
    x, part, mode = flipped(b), UPPER if lower else LOWER, NO if transposed else TRANSPOSE
    if n:
        trsm(LEFT, part, mode, UNIT if unit else NO, n, count, 1.0, a, n, x, n)
    return flipped(x)


@kernel()
def keep_zero_columns(x: Any, b: Any) -> Any:
    kept = np.empty(x.shape)
    for j in range(x.shape[1]):
        leading_zeros = 0
        while leading_zeros < len(b) and b[leading_zeros, j] == 0:
            leading_zeros += 1
        for i in range(len(x)):
            kept[i, j] = 0.0 if leading_zeros == len(b) else x[i, j]
    return kept
