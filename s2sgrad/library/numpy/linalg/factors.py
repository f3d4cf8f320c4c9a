"""The Cholesky and QR factorisations."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from s2sgrad.library.intrinsics import constant, refuse
from s2sgrad.library.numpy.linalg.operations import factors, routines, spectra
from s2sgrad.library.numpy.linalg.stacks import (
    check_matrices,
    check_square,
    diagonal_of,
    each_matrix,
    each_matrix_to_several,
    mirrored,
    real_doubles,
    rounded,
)
from s2sgrad.library.registry import implements

QRResult: Any = type(np.linalg.qr(np.eye(1)))


def check_positive(factor_diagonal: Any) -> None:
    if np.any(factor_diagonal < 0):
        raise LinAlgError("Matrix is not positive definite")


def lower_factor(symmetric: Any) -> Any:
    factor = factors.cholesky(symmetric)
    check_positive(diagonal_of(factor))
    return factor


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    check_square(a)
    factor = each_matrix(lower_factor, np.shape(a)[-2:], mirrored(real_doubles(a), not upper))
    return rounded(factor.mT if upper else factor, a)


def completed(thin: Any, whole: Any, a: Any, magnitudes: Any) -> Any:
    """An orthonormal basis of the columns of `a`, followed by the other columns of `whole`.

    `a` has full rank unless one of `magnitudes` is negligible.
    """
    rows, columns = thin.shape
    basis = np.empty((rows, rows))
    basis[:, :columns] = thin
    if rows > columns:
        is_full_rank = np.all(magnitudes > spectra.RESOLUTION * np.sum(magnitudes))
        is_unique = rows == columns + 1 and is_full_rank
        basis[:, columns:] = spectra.complement(whole[:, columns:], a, is_unique)
    return basis


def _reduced_qr(a: Any) -> tuple[Any, Any]:
    q = factors.orthonormal_basis(a[:, : min(a.shape)])
    r = q.T @ a
    return q, np.triu(r)


def _complete_qr(a: Any) -> tuple[Any, Any]:
    (q, r), padded = _reduced_qr(a), np.zeros(a.shape)
    padded[: len(r)] = r
    magnitudes = np.abs(diagonal_of(r))
    return completed(q, routines.householder_basis(a, len(a)), a, magnitudes), padded


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if constant(mode) in ("raw", "full", "f", "economic", "e"):
        refuse(f"qr with mode={mode!r} is not supported", 'Use "reduced", "complete" or "r".')
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"unrecognized mode {mode!r}")
    check_matrices(a)
    rows, columns = np.shape(a)[-2:]
    inner, factorize = (
        (rows, _complete_qr) if mode == "complete" else (min(rows, columns), _reduced_qr)
    )
    q, r = each_matrix_to_several(factorize, ((rows, inner), (inner, columns)), real_doubles(a))
    return rounded(r, a) if mode == "r" else QRResult(rounded(q, a), rounded(r, a))
