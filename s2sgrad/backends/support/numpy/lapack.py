"""The routines of `primitives.linalg.routines`, which says what each gives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

__all__ = [
    "band_cholesky_diagonal",
    "band_factor",
    "band_solve",
    "cholesky_factor",
    "full_svd",
    "householder_basis",
    "keep_zero_columns",
    "lu_factor",
    "lu_solve",
    "svd_values",
    "symmetric_system",
    "symmetric_values",
    "thin_svd",
    "triangular_solve",
]

Array = NDArray[Any]


def lu_factor(a: Array) -> Array:
    packed = np.empty((len(a) + 1, len(a)))
    if a.size:
        lu, packed[-1], _ = scipy.linalg.lapack.dgetrf(a)
        packed[:-1] = lu.T
    return packed


def lu_solve(b: Array, factors: Array, transposed: bool) -> Any:
    if not b.size:
        return b.copy()
    pivots = factors[-1].astype(np.int32)
    return scipy.linalg.lapack.dgetrs(factors[:-1].T, pivots, b, trans=transposed)[0]


def cholesky_factor(a: Array) -> Array:
    try:
        return np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return -np.tri(len(a))


def triangular_solve(b: Array, a: Array, lower: bool, unit: bool, transposed: bool) -> Any:
    if not b.size:
        return b.copy()
    return scipy.linalg.blas.dtrsm(1.0, a, b, lower=lower, trans_a=transposed, diag=unit)


def keep_zero_columns(x: Array, b: Array) -> Array:
    return np.where(b.any(axis=0), x, 0.0)


def band_factor(bands: Array, above: int) -> Array:
    below = len(bands) - above - 1
    packed = np.zeros((bands.shape[1], len(bands) + below + 1))
    if bands.size:
        packed[:, below:-1] = bands.T
        lu, packed[:, -1], _ = scipy.linalg.lapack.dgbtrf(packed[:, :-1].T, below, above)
        packed[:, :-1] = lu.T
    return packed


def band_solve(b: Array, factors: Array, above: int, transposed: bool) -> Any:
    if not b.size:
        return b.copy()
    below, pivots = (factors.shape[1] - above - 2) // 2, factors[:, -1].astype(np.int32)
    return scipy.linalg.lapack.dgbtrs(factors[:, :-1].T, below, above, b, pivots, transposed)[0]


def band_cholesky_diagonal(bands: Array) -> Any:
    factor, failed = scipy.linalg.lapack.dpbtrf(bands, lower=True)
    return np.where(failed, -1.0, factor[0])


def householder_basis(a: Array, columns: int) -> Array:
    return np.linalg.qr(a, "reduced" if columns == a.shape[1] else "complete").Q


def _or_nan(decompose: Callable[[Array], Array], a: Array, *shape: int) -> Array:
    try:
        # LAPACK may never return from a matrix that is not finite.
        return decompose(a) if np.isfinite(a).all() else np.full(shape, np.nan)
    except np.linalg.LinAlgError:
        return np.full(shape, np.nan)


def symmetric_values(a: Array) -> Array:
    return _or_nan(np.linalg.eigvalsh, a, len(a))


def symmetric_system(a: Array, lower: bool, by_mrrr: bool) -> Array:
    def packed(a: Array) -> Array:
        if by_mrrr:
            return np.vstack(scipy.linalg.eigh(a, lower=lower, driver="evr")[::-1])
        return np.vstack(np.linalg.eigh(a, "L" if lower else "U")[::-1])

    return _or_nan(packed, a, len(a) + 1, len(a))


def svd_values(a: Array) -> Array:
    return _or_nan(np.linalg.svdvals, a, min(a.shape))


def thin_svd(a: Array) -> Array:
    def packed(a: Array) -> Array:
        u, s, vh = np.linalg.svd(a, full_matrices=False)
        return np.vstack([u, vh.T, s])

    return _or_nan(packed, a, sum(a.shape) + 1, min(a.shape))


def full_svd(a: Array, left: bool) -> Array:
    def side(a: Array) -> Array:
        u, _, vh = np.linalg.svd(a)
        return u if left else vh.T

    order = a.shape[0 if left else 1]
    return _or_nan(side, a, order, order)
