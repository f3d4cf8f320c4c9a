"""The methods, properties and operators of a sparse matrix.

An operator that gives `NotImplemented` is left to SciPy, which then runs it at entry.
"""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from s2sgrad.core.records import Sparse
from s2sgrad.library.complex.arithmetic import bilinear
from s2sgrad.library.intrinsics import add_at, refuse, run_when_compiling
from s2sgrad.library.numpy.sorting import search_sorted
from s2sgrad.library.registry import extends, implements
from s2sgrad.primitives.sparse import product

# These methods change nothing, so SciPy may run them on a copy of the matrix.
_PURE_METHODS = """asformat count_nonzero getcol getnnz getrow max maximum mean min minimum multiply
nonzero power reshape sorted_indices sum tobsr tocoo todense todia todok tolil trace"""


@implements(sparse.issparse)
def issparse(x: Any) -> bool:
    return isinstance(x, (sparse.spmatrix, sparse.sparray))


@run_when_compiling
def _other_format(kind: type, format: str) -> tuple[type, str]:
    other = "csc" if format == "csr" else "csr"
    suffix = "array" if issubclass(kind, sparse.sparray) else "matrix"
    return getattr(sparse, f"{other}_{suffix}"), other


@run_when_compiling
def _pure_method(kind: type, name: str) -> Any:
    member = getattr(kind, name)
    return member if name in _PURE_METHODS.split() else None


def _is_scalar(x: Any) -> bool:
    return not issparse(x) and np.ndim(x) == 0


def _with_data(a: Any, data: Any) -> Sparse:
    return Sparse(a.kind, a.format, a.shape, data, a.indices.copy(), a.indptr.copy())


def places(a: Any) -> tuple[Any, Any]:
    """The row and the column of each stored element."""
    major = np.repeat(np.arange(len(a.indptr) - 1), a.indptr[1:] - a.indptr[:-1])
    minor = a.indices[: a.nnz]
    return (major, minor) if a.format == "csr" else (minor, major)


def compressed(kind: type, format: str, shape: Any, data: Any, rows: Any, columns: Any) -> Sparse:
    """A matrix from coordinates, with its indices sorted and its duplicates summed."""
    major, minor = (rows, columns) if format == "csr" else (columns, rows)
    count, width = shape if format == "csr" else shape[::-1]
    keys = major.astype(np.int64) * width + minor
    order = np.argsort(keys, kind="stable")
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[order[1:]] != keys[order[:-1]]
    firsts = order[is_first]
    totals = np.zeros(len(firsts), data.dtype)
    add_at(totals, np.cumsum(is_first) - 1, data[order])
    indptr = search_sorted(major[firsts], np.arange(count + 1))
    return Sparse(kind, format, shape, totals, minor[firsts], indptr)


def _product(a: Any, x: Any) -> Any:
    if x.ndim > 2:
        refuse("a sparse matrix multiplies only vectors and matrices", "Reshape the array.")
    if x.ndim == 0 or len(x) != a.shape[1]:
        raise ValueError("matmul: the shapes are not aligned")
    dtype = np.result_type(a.data.real, x.real)
    if dtype.kind == "b":
        refuse("a sparse product of booleans is not supported", "Convert one operand to float.")

    def times(data: Any, part: Any) -> Any:
        data, part = np.asarray(data, dtype), np.asarray(part, dtype)
        return product(data, part, a.indices, a.indptr, a.shape[0], transposed=a.format == "csc")

    return bilinear(times, a.data, x)


@extends(Sparse)
class Members:
    ndim = 2

    def __getattr__(self, name: str) -> Any:
        if _pure_method(self.kind, name) is None:
            refuse(
                f"`{name}` of a sparse matrix is not supported",
                "Use it outside the function, and pass the result in.",
            )
        return functools.partial(_pure_method(self.kind, name), self)

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    @property
    def nnz(self) -> int:
        return int(self.indptr[-1])

    size = nnz

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        if axes is not None and tuple(axes) != (1, 0):
            raise ValueError("the axes of a sparse matrix can only be swapped")
        kind, format = _other_format(self.kind, self.format)
        flipped: Any = Sparse(kind, format, self.shape[::-1], self.data, self.indices, self.indptr)
        return flipped.copy() if copy else flipped

    T = property(transpose)

    def copy(self) -> Sparse:
        return _with_data(self, self.data.copy())

    def conjugate(self) -> Sparse:
        return _with_data(self, np.conjugate(self.data))

    conj = conjugate

    def astype(self, dtype: Any) -> Any:
        if np.dtype(dtype) == self.dtype:
            return self.copy()
        data = self.data[: self.nnz].astype(dtype)
        return compressed(self.kind, self.format, self.shape, data, *places(self))

    def _in_format(self, format: str, copy: bool) -> Any:
        if format == self.format:
            return self.copy() if copy else self
        major, minor = places(self) if format == "csr" else places(self)[::-1]
        order = np.argsort(major, kind="stable")
        indptr = search_sorted(major[order], np.arange(self.shape[format == "csc"] + 1))
        kind, _ = _other_format(self.kind, self.format)
        pattern = [each.astype(self.indptr.dtype) for each in (minor[order], indptr)]
        return Sparse(kind, format, self.shape, self.data[order], *pattern)

    def tocsr(self, copy: bool = False) -> Any:
        return self._in_format("csr", copy)

    def tocsc(self, copy: bool = False) -> Any:
        return self._in_format("csc", copy)

    def toarray(self) -> Any:
        if self.format == "csc":
            return self.T.toarray().T
        dense = np.zeros(self.shape, self.dtype)
        add_at(dense, places(self), self.data[: self.nnz])
        return dense

    def diagonal(self, k: int = 0) -> Any:
        (rows, columns), (height, width) = places(self), self.shape
        diagonal = np.zeros(max(min(height + min(k, 0), width - max(k, 0)), 0), self.dtype)
        kept = np.flatnonzero(columns - rows == k)
        add_at(diagonal, np.minimum(rows, columns)[kept], self.data[kept])
        return diagonal

    def dot(self, other: Any) -> Any:
        return self * other if np.isscalar(other) else self @ other

    def __matmul__(self, other: Any) -> Any:
        return NotImplemented if issparse(other) else _product(self, np.asarray(other))

    def __rmatmul__(self, other: Any) -> Any:
        return NotImplemented if issparse(other) else _product(self.T, np.asarray(other).T).T

    def __mul__(self, other: Any) -> Any:
        if _is_scalar(other):
            return _with_data(self, self.data * other)
        return self.__matmul__(other) if isinstance(self, sparse.spmatrix) else NotImplemented

    def __rmul__(self, other: Any) -> Any:
        if _is_scalar(other):
            return self * other
        return self.__rmatmul__(other) if isinstance(self, sparse.spmatrix) else NotImplemented

    def __truediv__(self, other: Any) -> Any:
        if not _is_scalar(other):
            return NotImplemented
        return _with_data(
            self, self.data.astype(np.result_type(self.dtype, np.float64)) * (1 / other)
        )

    def __neg__(self) -> Sparse:
        return _with_data(self, -self.data)

    def __imul__(self, other: Any) -> Any:
        if not _is_scalar(other):
            return NotImplemented
        np.multiply(self.data, other, out=self.data)
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1.0 / other) if _is_scalar(other) else NotImplemented
