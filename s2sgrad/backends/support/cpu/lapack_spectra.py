"""The orthogonal decompositions of `primitives.linalg.routines`, which says what each gives."""

from typing import Any

import numpy as np

from s2sgrad.backends.support.cpu.basics import all_finite, kernel
from s2sgrad.backends.support.cpu.fortran import fill, flip_into, flipped, letters, routine

__all__ = [
    "full_svd",
    "householder_basis",
    "svd_values",
    "symmetric_system",
    "symmetric_values",
    "thin_svd",
]

geqrf, orgqr, syevd, syevr, gesdd = map(routine, ["dgeqrf", "dorgqr", "dsyevd", "dsyevr", "dgesdd"])

NONE, VECTORS, THIN, ALL, LOWER, UPPER = letters("NVSALU")

# Workspace for each row or column, beyond the least that is needed, lets LAPACK work in blocks.
BLOCK = 64


@kernel()
def householder_basis(a: Any, columns: int) -> Any:
    m, n = a.shape
    q, scales, work = np.empty((columns, m)), np.empty(n), np.empty(BLOCK * columns)
    flip_into(q, 0, a)
    if columns:
        geqrf(m, n, q, m, scales, work, len(work))
        orgqr(m, columns, n, q, m, scales, work, len(work))
    return flipped(q)


@kernel()
def _eigh(a: Any, job: Any, part: Any, by_mrrr: bool) -> tuple[Any, Any]:
    """The values, and the vectors as rows."""
    n, copy = len(a), flipped(a)
    # LAPACK may never return from a matrix that holds NaN or inf.
    values, vectors, failed = np.empty(n), copy, not all_finite(copy)
    work = np.empty(1 + BLOCK * n + (2 * n * n if job == VECTORS else 0))
    integers = np.empty(3 + 10 * n, np.int32)
    room, places = len(work), len(integers)
    if n and not failed and by_mrrr:
        vectors, supports = np.empty((n, n)), np.empty(2 * n, np.int32)
        no_subset = (0.0, 0.0, 1, n, 0.0, 0)
        failed = (
            syevr(
                *(job, ALL, part, n, copy, n, *no_subset),
                *(values, vectors, n, supports, work, room, integers, places),
            )
            != 0
        )
    elif n and not failed:
        failed = syevd(job, part, n, vectors, n, values, work, room, integers, places) != 0
    if failed:
        fill(values, np.nan)
        fill(vectors, np.nan)
    return values, vectors


@kernel()
def symmetric_values(a: Any) -> Any:
    return _eigh(a, NONE, LOWER, False)[0]


@kernel()
def symmetric_system(a: Any, lower: bool, by_mrrr: bool) -> Any:
    n = len(a)
    values, vectors = _eigh(a, VECTORS, LOWER if lower else UPPER, by_mrrr)
    packed = np.empty((n + 1, n))
    flip_into(packed, 0, vectors)
    for k in range(n):
        packed[n, k] = values[k]
    return packed


@kernel()
def _svd(a: Any, job: Any) -> tuple[Any, Any, Any]:
    """The transpose of U, the values, and V."""
    m, n = a.shape
    k, copy = min(m, n), flipped(a)
    kept = k if job == THIN else 1
    lefts, rights = m if job == ALL else kept, n if job == ALL else kept
    u, s, v = np.empty((lefts, m)), np.empty(k), np.empty((n, rights))
    work = np.empty(BLOCK * (m + n) + (0 if job == NONE else 4 * k * k))
    integers, failed = np.empty(8 * k, np.int32), not all_finite(copy)
    if k and not failed:
        failed = gesdd(job, m, n, copy, m, s, u, m, v, rights, work, len(work), integers) != 0
    if failed:
        fill(u, np.nan)
        fill(s, np.nan)
        fill(v, np.nan)
    return u, s, v


@kernel()
def svd_values(a: Any) -> Any:
    return _svd(a, NONE)[1]


@kernel()
def thin_svd(a: Any) -> Any:
    m, n = a.shape
    u, s, v = _svd(a, THIN)
    packed = np.empty((m + n + 1, len(s)))
    flip_into(packed, 0, u)
    flip_into(packed, m, flipped(v))
    for k in range(len(s)):
        packed[m + n, k] = s[k]
    return packed


@kernel()
def full_svd(a: Any, left: bool) -> Any:
    u, _, vectors = _svd(a, ALL)
    if left:
        vectors = flipped(u)
    for i in range(0 if a.size else len(vectors)):
        for j in range(len(vectors)):
            vectors[i, j] = i == j
    return vectors
