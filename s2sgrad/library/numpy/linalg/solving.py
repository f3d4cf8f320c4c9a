"""Square systems, inverses and determinants."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from s2sgrad.library.intrinsics import complex_from, refuse, run_when_compiling
from s2sgrad.library.numpy.linalg.embedding import embedded, joined_rows, split_rows
from s2sgrad.library.numpy.linalg.operations import determinants, solves
from s2sgrad.library.numpy.linalg.stacks import (
    check_square,
    doubles,
    each_matrix,
    each_matrix_to_several,
    identity_like,
    rounded,
    stacked_alike,
)
from s2sgrad.library.registry import implements

SlogdetResult: Any = type(np.linalg.slogdet(np.eye(1)))


def solve_general(a: Any, b: Any) -> Any:
    if np.iscomplexobj(a):
        return joined_rows(solve_general(embedded(a), split_rows(b)))
    if determinants.is_singular(a):
        raise LinAlgError("Singular matrix")
    return solves.solve(b, a, transposed=False, guarded=False)


def solve_each(solver: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """`solver` takes two matrices. `b` is one vector, or broadcasts against `a` as matrices."""
    if np.ndim(b) == 0 or np.shape(b)[-min(np.ndim(b), 2)] != np.shape(a)[-1]:
        raise ValueError("the right side does not have a row for each of the matrix")
    if np.iscomplexobj(b) and not np.iscomplexobj(a):
        return complex_from(solve_each(solver, a, np.real(b)), solve_each(solver, a, np.imag(b)))
    right = doubles(b)
    systems, sides = stacked_alike(doubles(a), right[:, None] if right.ndim == 1 else right)
    x = each_matrix(solver, sides.shape[-2:], systems, sides)
    return rounded(x[..., 0] if right.ndim == 1 else x, a, b)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    check_square(a)
    return solve_each(solve_general, a, b)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    check_square(a)
    return solve_each(solve_general, a, identity_like(np.asarray(a)))


def _complex_pivots(a: Any) -> Any:
    """Numbers whose product is the determinant. The embedding would lose its phase."""
    a, pivots = a.copy(), np.empty(len(a), a.dtype)
    for k in range(len(a)):
        row = k + np.argmax(np.abs(a[k:, k]))
        pivots[k] = a[k, k] if row == k else -a[row, k]
        if pivots[k] == 0 and k < len(a) - 1:
            refuse("this complex matrix is singular", "Add a small multiple of the identity.")
        top = a[row].copy()
        a[row] = a[k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k] / top[k], top[k + 1 :])
    return pivots


def _determinant(a: Any) -> Any:
    if not np.iscomplexobj(a):
        return determinants.det(a)
    product = np.complex128(1)
    for pivot in _complex_pivots(a):
        product *= pivot
    return product


@implements(np.linalg.det)
def det(a: Any) -> Any:
    check_square(a)
    return rounded(each_matrix(_determinant, (), doubles(a)), a)


def _sign_and_logarithm(a: Any) -> tuple[Any, Any]:
    if not np.iscomplexobj(a):
        return determinants.det_sign(a), determinants.log_det(a)
    pivots = _complex_pivots(a)
    phase = np.where(np.all(pivots), np.exp(1j * np.sum(np.arctan2(pivots.imag, pivots.real))), 0)
    return phase, np.sum(np.log(np.abs(pivots)))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    check_square(a)
    sign, logarithm = each_matrix_to_several(_sign_and_logarithm, ((), ()), doubles(a))
    return SlogdetResult(rounded(sign, a), rounded(logarithm.real, a))


@run_when_compiling
def _with_last(axes: Any, rank: int) -> tuple[int, ...]:
    order = list(range(rank))
    for axis in axes:
        order.remove(axis)
        order.append(axis)
    return tuple(order)


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    a = np.transpose(a, _with_last(() if axes is None else axes, np.ndim(a)))
    shape = a.shape[np.ndim(b) :]
    order = math.prod(shape)
    if a.size != order * order:
        raise LinAlgError("the axes of `b` and the other axes of `a` must have as many elements")
    return solve(a.reshape(order, order), np.ravel(b)).reshape(shape)


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: int = 2) -> Any:
    if ind <= 0:
        raise ValueError("`ind` must be positive")
    inner, outer = np.shape(a)[:ind], np.shape(a)[ind:]
    return inv(np.reshape(a, (math.prod(outer), -1))).reshape((*outer, *inner))
