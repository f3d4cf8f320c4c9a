"""Triangular factorisations, and solving with their results."""

from typing import Any

import numpy as np
import scipy.linalg

from s2sgrad.library.intrinsics import constant, count_to, refuse
from s2sgrad.library.numpy.dimensions import with_rank
from s2sgrad.library.numpy.linalg.operations import factors, routines, solves
from s2sgrad.library.numpy.linalg.solving import solve_each
from s2sgrad.library.numpy.linalg.stacks import (
    check_matrices,
    check_square,
    real_doubles,
    rounded,
)
from s2sgrad.library.registry import implements
from s2sgrad.library.scipy.linalg.checks import check_unstacked, validate
from s2sgrad.library.scipy.linalg.solving import is_transposed, substitute


@implements(scipy.linalg.cholesky)
def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    a = with_rank(a, 2)
    validate(check_finite, a)
    check_square(a, ValueError)
    return np.linalg.cholesky(a, upper=not lower)


@implements(scipy.linalg.cho_factor)
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    check_unstacked(a)
    factor = cholesky(a, lower, check_finite=check_finite)
    whole = real_doubles(np.reshape(a, factor.shape))
    return rounded(
        solves.overlay(real_doubles(factor), whole, lower=bool(constant(lower))), a
    ), lower


@implements(scipy.linalg.cho_solve)
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    def solver(factor: Any, x: Any) -> Any:
        factor = factor if lower else factor.T
        for transposed in (False, True):
            x = substitute(factor, x, lower=True, unit=False, transposed=transposed)
        return x

    c, lower = c_and_lower
    validate(check_finite, c, b)
    check_square(c, ValueError)
    return solve_each(solver, c, b)


def _row_order(pivots: Any) -> Any:
    order = count_to(len(pivots))
    for k in range(len(pivots)):
        order[k], order[pivots[k]] = order[pivots[k]], order[k]
    return order


@implements(scipy.linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    check_unstacked(a)
    validate(check_finite, a)
    check_matrices(a, ValueError)
    matrix = real_doubles(a)
    if matrix.shape[0] != matrix.shape[1]:
        refuse("lu_factor is supported only for square matrices", "Use qr or lstsq.")
    packed = routines.lu_factor(matrix)
    pivots = packed[-1].astype(np.int32)
    return rounded(factors.triangles(packed[:-1].T, matrix[_row_order(pivots)]), a), pivots


@implements(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    def solver(lu: Any, right: Any) -> Any:
        order, transposed = _row_order(pivots), is_transposed(trans)
        x = right if transposed else right[order]
        for lower in (not transposed, transposed):
            x = substitute(lu, x, lower, unit=lower, transposed=transposed)
        if transposed:
            x[order] = x.copy()
        return x

    packed, pivots = lu_and_piv
    check_unstacked(packed)
    validate(check_finite, b)
    check_square(packed, ValueError)
    if len(pivots) != len(packed):
        raise ValueError("there must be a pivot for each row")
    return solve_each(solver, packed, b)


@implements(scipy.linalg.qr)
def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> Any:
    if pivoting or constant(mode) == "raw":
        refuse('qr is not supported with pivoting or mode="raw"', "Leave that option out.")
    if mode not in ("full", "qr", "r", "economic"):
        raise ValueError(f"unrecognized mode {mode!r}")
    validate(check_finite, a)
    check_matrices(a, ValueError)
    q, r = np.linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)
