"""Linear systems, inverses and determinants."""

from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.intrinsics import constant, is_constant, refuse, run_when_compiling
from s2sgrad.library.numpy.dimensions import with_rank
from s2sgrad.library.numpy.linalg import least_squares
from s2sgrad.library.numpy.linalg.factors import lower_factor
from s2sgrad.library.numpy.linalg.operations import solves
from s2sgrad.library.numpy.linalg.solving import solve_each, solve_general
from s2sgrad.library.numpy.linalg.stacks import (
    check_square,
    depths,
    doubles,
    identity_like,
    mirrored,
    precision,
    real_doubles,
    rounded,
)
from s2sgrad.library.registry import implements
from s2sgrad.library.scipy.linalg.checks import check_unstacked, validate

# How far below and above the diagonal each kind of matrix is read.
_REACH = {
    "diagonal": (0, 0),
    "tridiagonal": (1, 1),
    "upper triangular": (0, np.inf),
    "lower triangular": (np.inf, 0),
}
_GENERAL = (None, "gen", "general", "banded")
_POSITIVE = ("pos", "positive definite")
_SYMMETRIC = ("sym", "symmetric", "her", "hermitian")


def _as_assumed(a: Any, structure: Any, lower: bool) -> Any:
    if structure in _GENERAL:
        return a
    if structure in _POSITIVE + _SYMMETRIC:
        return mirrored(real_doubles(a), lower).astype(precision(a))
    if structure not in _REACH:
        raise ValueError(f"{structure} is not a structure of a matrix")
    below, above = _REACH[structure]
    return np.where((depths(a) <= below) & (-depths(a) <= above), a, 0)


def _solve_positive(a: Any, b: Any) -> Any:
    lower_factor(a)
    return solves.solve_positive(b, a, transposed=False, guarded=False)


@implements(scipy.linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: Any = None,
    transposed: bool = False,
) -> Any:
    a, b = with_rank(a, 2), with_rank(b, 1)
    validate(check_finite, a, b)
    check_square(a, ValueError)
    a = _as_assumed(a, constant(assume_a), lower)
    solver = _solve_positive if assume_a in _POSITIVE else solve_general
    return solve_each(solver, a.mT if transposed else a, b)


@implements(scipy.linalg.inv)
def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: Any = None,
    lower: bool = False,
) -> Any:
    check_square(a, ValueError)
    return solve(a, identity_like(np.asarray(a)), lower, False, False, check_finite, assume_a)


@implements(scipy.linalg.det)
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    validate(check_finite, a)
    check_square(a, ValueError)
    return np.linalg.det(doubles(a))


@run_when_compiling
def is_transposed(trans: Any) -> bool:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"{trans!r} is not a value of `trans`")
    return trans not in (0, "N")


def substitute(a: Any, b: Any, lower: Any, unit: Any, transposed: bool) -> Any:
    """Solve with a triangle of one matrix."""
    options = {"lower": bool(constant(lower)), "unit": bool(constant(unit))}
    return solves.solve_triangular(
        b, real_doubles(a), **options, transposed=transposed, guarded=False
    )


@implements(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    def solver(matrix: Any, right: Any) -> Any:
        for k in range(0 if unit_diagonal else len(matrix)):
            if matrix[k, k] == 0:
                raise LinAlgError(f"singular matrix: element {k} of the diagonal is zero")
        return substitute(matrix, right, lower, unit_diagonal, is_transposed(trans))

    validate(check_finite, a, b)
    check_square(a, ValueError)
    return solve_each(solver, a, b)


@implements(scipy.linalg.lstsq)
def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: Any = None,
) -> Any:
    if constant(lapack_driver) not in (None, "gelsd", "gelss"):
        refuse(f"lstsq is not supported with lapack_driver={lapack_driver!r}", "Leave it out.")
    check_unstacked(a)
    check_unstacked(b)
    validate(check_finite, a, b)
    if np.ndim(a) != 2 or len(a) != len(b):
        raise ValueError("lstsq takes a matrix, and a vector or matrix with as many rows")
    share = np.finfo(precision(a, b)).eps if cond is None else cond
    x, sums, rank, s = least_squares.fit(a, b, share, may_truncate=cond is not None)
    if np.ndim(b) == 2:
        return x, sums, int(rank), s
    # SciPy gives a number or an empty array, by the rank, which is not known when compiling.
    is_empty = len(sums) == 0
    if is_constant(is_empty) and is_empty:
        return x, sums, int(rank), s
    # A use of None is refused when it happens.
    return x, None if is_empty else sums[0], int(rank), s


@implements(scipy.linalg.pinv)
def pinv(
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    check_unstacked(a)
    validate(check_finite, a)
    if np.ndim(a) != 2:
        raise ValueError("pinv takes a matrix")
    share = max(np.shape(a)) * np.finfo(precision(a)).eps if rtol is None else rtol
    floor, is_given = 0.0 if atol is None else atol, atol is not None or rtol is not None
    if share < 0 or floor < 0:
        raise ValueError("`atol` and `rtol` must not be negative")
    inverse, rank = least_squares.pseudo_inverse(doubles(a), share, floor, may_truncate=is_given)
    return (rounded(inverse, a), rank) if constant(return_rank) else rounded(inverse, a)


@implements(scipy.linalg.norm)
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    validate(check_finite, a)
    a, is_euclidean = np.asarray(a), is_constant(ord) and ord in (None, 2)
    is_whole_vector = a.ndim == 1 and axis is None and not constant(keepdims)
    if not (is_euclidean and is_whole_vector and a.dtype.kind in "fc"):
        return np.linalg.norm(a, ord, axis, keepdims)
    # Here SciPy calls BLAS, which averts overflow. The unit cancels, so it needs no derivative.
    largest = stop_gradient(np.max(np.abs(a), initial=0))
    unit = np.where((largest > 0) & np.isfinite(largest), largest, 1)
    return float(unit * np.linalg.norm(a / unit))
