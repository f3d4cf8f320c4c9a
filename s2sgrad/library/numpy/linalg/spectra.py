"""Eigenvalues of symmetric matrices, and singular values."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from s2sgrad.library.intrinsics import complex_from, constant, refuse, run_when_compiling
from s2sgrad.library.numpy.linalg.embedding import embedded
from s2sgrad.library.numpy.linalg.factors import completed
from s2sgrad.library.numpy.linalg.operations import routines, spectra
from s2sgrad.library.numpy.linalg.stacks import (
    check_matrices,
    check_square,
    doubles,
    each_matrix_to_several,
    mirrored,
    precision,
    real_doubles,
    rounded,
)
from s2sgrad.library.registry import implements

EighResult: Any = type(np.linalg.eigh(np.eye(1)))
SVDResult: Any = type(np.linalg.svd(np.eye(1)))


@run_when_compiling
def _resolution(dtype: Any) -> float:
    return max(spectra.RESOLUTION, 4 * float(np.finfo(dtype).eps))


@run_when_compiling
def _is_lower(part: str) -> bool:
    if part.upper() not in ("L", "U"):
        raise ValueError("UPLO must be 'L' or 'U'")
    return part.upper() == "L"


def eigensystem(symmetric: Any, dtype: Any, lower: bool, by_mrrr: bool) -> tuple[Any, Any]:
    """The eigenvalues and eigenvectors of one matrix, which the caller gave in `dtype`."""
    options = {"lower": lower, "by_mrrr": by_mrrr, "resolution": _resolution(dtype)}
    values = spectra.eigenvalues(symmetric, **options)
    # Up to order 2 LAPACK has nothing to iterate, and passes NaN on.
    if len(values) > 2 and np.isnan(values[0]):
        raise LinAlgError("Eigenvalues did not converge")
    return values, spectra.eigenvectors(symmetric, **options)


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:  # noqa: N803
    lower = _is_lower(UPLO)
    check_square(a)
    values, vectors = each_matrix_to_several(
        lambda matrix: eigensystem(matrix, precision(a), lower, by_mrrr=False),
        (np.shape(a)[-1:], np.shape(a)[-2:]),
        mirrored(real_doubles(a), lower),
    )
    return EighResult(rounded(values, a), rounded(vectors, a))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:  # noqa: N803
    if not np.iscomplexobj(a):
        return eigh(a, UPLO).eigenvalues
    check_square(a)
    return rounded(eigvalsh(embedded(_hermitian(a, _is_lower(UPLO))))[..., ::2].copy(), a)


def _hermitian(z: Any, lower: bool) -> Any:
    half = np.tril(np.imag(z), -1) if lower else np.triu(np.imag(z), 1)
    return complex_from(mirrored(np.real(z), lower), half - half.mT)


def check_decomposable(a: Any) -> None:
    if np.any(np.isnan(a)):
        raise LinAlgError("SVD did not converge")


def thin_svd(a: Any, dtype: Any) -> tuple[Any, Any, Any]:
    """U, the values and V of one matrix, which was given in `dtype`."""
    s = spectra.singular_values(a, resolution=_resolution(dtype))
    vectors = spectra.singular_vectors(a, resolution=_resolution(dtype))
    return vectors[: len(a)], s, vectors[len(a) :]


@implements(np.linalg.svd)
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    def of_one(matrix: Any) -> tuple[Any, Any, Any]:
        check_decomposable(matrix)
        u, s, v = thin_svd(matrix, precision(a))
        if is_full:
            u = completed(u, routines.full_svd(matrix, left=True), matrix, s)
            v = completed(v, routines.full_svd(matrix, left=False), matrix.T, s)
        return u, s, v.T

    is_full = constant(compute_uv) and constant(full_matrices)
    if hermitian and compute_uv:
        refuse("svd gives no vectors with hermitian=True", "Use np.linalg.eigh, or leave it out.")
    check_matrices(a)
    if np.iscomplexobj(a) and not (hermitian or compute_uv):
        return rounded(svdvals(embedded(np.asarray(a)))[..., ::2].copy(), a)
    rows, columns = np.shape(a)[-2:]
    count = min(rows, columns)
    shapes = (rows, rows if is_full else count), (count,), (columns if is_full else count, columns)
    u, s, vh = each_matrix_to_several(of_one, shapes, real_doubles(as_read(a, hermitian)))
    return SVDResult(rounded(u, a), rounded(s, a), rounded(vh, a)) if compute_uv else rounded(s, a)


def as_read(a: Any, hermitian: bool) -> Any:
    if not hermitian:
        return doubles(a)
    check_square(a)
    return mirrored(real_doubles(a), lower=True)


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


def largest(magnitudes: Any, axis: int = -1) -> Any:
    """The maximum along an axis, which is kept. It is 0 for an empty axis."""
    if magnitudes.shape[axis] == 0:
        return np.sum(magnitudes, axis, keepdims=True)
    return np.max(magnitudes, axis, keepdims=True)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:  # noqa: N803
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` cannot both be given")
    if np.ndim(A) < 2:
        return int(np.any(A))
    s = svd(A, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return np.sum(s > np.asarray(tol)[..., None], axis=-1)
    share = max(np.shape(A)[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol
    return np.sum(s > largest(s) * np.asarray(share)[..., None], axis=-1)
