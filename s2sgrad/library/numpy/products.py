"""Products of arrays."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse, run_when_compiling
from s2sgrad.library.numpy.contraction import Labels, contracted
from s2sgrad.library.numpy.dimensions import axes_of, picked, with_rank
from s2sgrad.library.registry import implements
from s2sgrad.primitives.proofs import is_certain


def stacked_product(a: Any, b: Any) -> Any:
    """`a @ b` where either has more than two axes: the leading ones broadcast."""
    row, inner, column = 0, 1, 2
    rows, columns = (row,) if a.ndim > 1 else (), (column,) if b.ndim > 1 else ()
    of_a, of_b = (*range(2 - a.ndim, 0), *rows, inner), (*range(2 - b.ndim, 0), inner, *columns)
    return contracted(a, of_a, b, of_b, (*range(2 - max(a.ndim, b.ndim), 0), *rows, *columns))


@implements(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    return np.matmul(x1, x2)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    dtype = np.result_type(np.asarray(a), np.asarray(b))
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    first, second, of_b, wanted = _paired(axes, a.ndim, b.ndim)
    if picked(a.shape, first) != picked(b.shape, second):
        raise ValueError("the axes to sum over do not match in size")
    return contracted(a, tuple(range(a.ndim)), b, of_b, wanted)


@run_when_compiling
def _paired(axes: Any, rank_a: int, rank_b: int) -> tuple[Labels, ...]:
    """The summed axes of each operand, and the labels of the second and of the result."""
    first, second = (range(-axes, 0), range(axes)) if np.isscalar(axes) else axes  # type: ignore
    first, second = axes_of(first, rank_a), axes_of(second, rank_b)
    partners = dict(zip(second, first, strict=True))
    of_b = tuple(partners.get(axis, rank_a + axis) for axis in range(rank_b))
    return first, second, of_b, tuple(x for x in (*range(rank_a), *of_b) if x not in first)


@implements(np.linalg.tensordot)
def tensordot_by_keyword(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return tensordot(x1, x2, axes)


@implements(np.dot, order="operands")
def dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return a @ b if a.ndim == 1 or b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    return dot(a, np.swapaxes(b, -1, -2) if np.ndim(b) > 1 and np.ndim(a) else b)


def conjugated(a: Any) -> Any:
    return np.conjugate(a) if np.iscomplexobj(a) else a


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return conjugated(np.ravel(a)) @ np.ravel(b)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1, keepdims: bool = False) -> Any:
    rows, columns = np.moveaxis(conjugated(x1), axis, -1), np.moveaxis(x2, axis, -1)
    products = (rows[..., None, :] @ columns[..., None])[..., 0, 0][()]
    return np.expand_dims(products, axis) if keepdims else products


if hasattr(np, "matvec"):  # From NumPy 2.2.

    @implements(np.matvec)
    def matvec(x1: Any, x2: Any, /) -> Any:
        if np.ndim(x1) < 2:
            raise ValueError("np.matvec takes a matrix, or a stack of them")
        return (np.asarray(x1) @ np.expand_dims(x2, -1))[..., 0]

    @implements(np.vecmat)
    def vecmat(x1: Any, x2: Any, /) -> Any:
        return matvec(np.matrix_transpose(x2), conjugated(x1))


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@implements(np.linalg.outer)
def outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("np.linalg.outer takes two vectors")
    return outer(x1, x2)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    rank = max(np.ndim(a), np.ndim(b))
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.asarray(a) * np.asarray(b)
    a, b = with_rank(a, rank), with_rank(b, rank)
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return blocks.reshape([p * q for p, q in zip(a.shape, b.shape, strict=True)]).copy()


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = _components(a, axisa), _components(b, axisb)
    if len(u) == len(v) == 2:
        return _minor(u, v, 0, 1)
    return np.stack((_minor(u, v, 1, 2), _minor(u, v, 2, 0), _minor(u, v, 0, 1)), axisc)


def _minor(u: Any, v: Any, i: int, j: int) -> Any:
    """A vector in the plane has no third component, rather than a zero to multiply by."""
    forward = u[i] * v[j] if i < len(u) and j < len(v) else 0
    return forward - (u[j] * v[i] if j < len(u) and i < len(v) else 0)


def _components(vectors: Any, axis: int) -> tuple[Any, ...]:
    parts = np.moveaxis(vectors, axis, 0)
    if is_certain(len(parts) == 2):
        return parts[0], parts[1]
    if len(parts) == 2:
        refuse("the rank of this cross product depends on a computed size", "Use 3 components.")
    if len(parts) != 3:
        raise ValueError("a cross product needs vectors of 2 or 3 components")
    return parts[0], parts[1], parts[2]


@implements(np.linalg.cross)
def cross_in_space(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("np.linalg.cross needs vectors of 3 components")
    return cross(x1, x2, axis=axis)
