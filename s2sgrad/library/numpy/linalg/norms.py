"""Norms and condition numbers. Every norm has slope 0 at 0."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from s2sgrad.library.intrinsics import constant
from s2sgrad.library.numpy.dimensions import axes_of, key_with, other_axes
from s2sgrad.library.numpy.linalg.operations import determinants, solves
from s2sgrad.library.numpy.linalg.spectra import largest, svdvals
from s2sgrad.library.numpy.linalg.stacks import (
    check_square,
    each_matrix,
    identity_like,
    real_doubles,
    rounded,
)
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements
from s2sgrad.primitives.rules import is_moving


def _squared(x: Any) -> Any:
    return np.square(x.real) + np.square(x.imag) if np.iscomplexobj(x) else np.square(x)


def _euclidean(x: Any, axes: Any, keepdims: bool) -> Any:
    squares = np.sum(_squared(x), axes, keepdims=keepdims)
    return np.where(squares == 0, 0, np.sqrt(squares))


def _of_vectors(x: Any, order: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    if isinstance(order, str):
        raise ValueError(f"{order!r} is not an order of a norm of vectors")
    # Only the general formula has a derivative in the order.
    is_fixed = order is None or not is_moving(float(order))
    if order is None or (order == 2 and is_fixed):
        return _euclidean(x, axes, keepdims)
    magnitudes = np.abs(x)
    if (order == 1 and is_fixed) or (order == np.inf and x.size == 0):
        return np.sum(magnitudes, axes, keepdims=keepdims)
    if order == np.inf:
        return np.max(magnitudes, axes, keepdims=keepdims)
    if order == -np.inf:
        return np.min(magnitudes, axes, keepdims=keepdims)
    if order == 0:
        return np.sum(magnitudes != 0, axes, magnitudes.dtype, keepdims=keepdims)
    each = magnitudes ** float(order)
    if order == 2:
        # `abs` would lose the curvature at 0.
        each = np.where(magnitudes == 0, _squared(x), each)
    powers = np.sum(each, axes, keepdims=keepdims)
    return np.where((powers == 0) & (order > 0), 0, powers ** (1 / float(order)))


def _of_matrices(x: Any, order: Any) -> Any:
    """The norm over the last two axes."""
    if order is None or order in ("fro", "f"):
        return _euclidean(x, (-2, -1), keepdims=False)
    if order == "nuc":
        total = np.sum(svdvals(x), axis=-1)
        return np.where(total == 0, 0, total)
    if order in (2, -2):
        lengths = svdvals(x)
    elif order in (1, -1, np.inf, -np.inf):
        lengths = np.sum(np.abs(x), axis=-2 if abs(order) == 1 else -1)
    else:
        raise ValueError("this is not an order of a norm of matrices")
    extreme = largest(lengths)[..., 0] if order > 0 else np.min(lengths, axis=-1)
    return np.where(extreme == 0, 0, extreme)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = floating(x)
    axes = axes_of(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return _of_vectors(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("a norm is over one axis or two")
    norms = _of_matrices(np.transpose(x, (*other_axes(axes, x.ndim), *axes)), constant(ord))
    return np.asarray(norms)[key_with(None, axes, x.ndim)] if keepdims else norms


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    return _of_vectors(floating(x), ord, axes_of(axis, np.ndim(x)), keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


def _inverse_or_nan(a: Any) -> Any:
    inverse = solves.solve(identity_like(a), a, transposed=False, guarded=False)
    return np.where(determinants.is_singular(a), np.nan, inverse)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    x = np.asarray(x)
    if x.ndim > 1 and min(x.shape[-2:]) == 0:
        raise LinAlgError("an empty matrix has no condition number")
    if constant(p) in (None, 2, -2):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        check_square(x)
        inverse = each_matrix(_inverse_or_nan, x.shape[-2:], real_doubles(x))
        ratio = rounded(matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p), x)
    return np.where(np.isnan(ratio) & np.all(x == x, axis=(-2, -1)), np.inf, ratio)
