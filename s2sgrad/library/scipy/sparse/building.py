"""Sparse matrices from arrays that may carry derivatives. SciPy makes other forms, at entry."""

from typing import Any

import numpy as np
from scipy import sparse

from s2sgrad.core.records import Sparse
from s2sgrad.library.intrinsics import refuse
from s2sgrad.library.registry import implements
from s2sgrad.library.scipy.sparse.members import compressed


def _positions(indices: Any) -> Any:
    indices = np.asarray(indices)
    if indices.ndim != 1:
        raise ValueError("indices must have one axis")
    return indices if indices.dtype.kind == "i" else indices.astype(np.int64)


def _are_below(indices: Any, size: int) -> Any:
    return np.all((indices >= 0) & (indices < size))


def _from_coordinates(kind: type, format: str, shape: Any, data: Any, places: Any) -> Sparse:
    rows, columns = _positions(places[0]), _positions(places[1])
    if data.shape != rows.shape or data.shape != columns.shape:
        raise ValueError("the data and the indices must have one length")
    height, width = (int(rows.max()) + 1, int(columns.max()) + 1) if shape is None else shape
    if not (_are_below(rows, height) and _are_below(columns, width)):
        raise ValueError("an index lies outside the matrix")
    return compressed(kind, format, (int(height), int(width)), data, rows, columns)


def _from_parts(
    kind: type, format: str, shape: Any, data: Any, indices: Any, indptr: Any
) -> Sparse:
    step = 1 if format == "csr" else -1
    count, width = (len(indptr) - 1, indices.max() + 1) if shape is None else tuple(shape)[::step]
    if data.shape != indices.shape or len(indptr) != count + 1:
        raise ValueError("the data, the indices and the shape do not match")
    if indptr[0] != 0 or indptr[-1] > len(data):
        raise ValueError("`indptr` must start at 0 and end within the data")
    data, indices = data[: indptr[-1]], indices[: indptr[-1]]
    if np.any(indptr[1:] < indptr[:-1]) or not _are_below(indices, width):
        refuse("this sparse matrix is malformed", "Keep `indptr` in order and `indices` in range.")
    shape = (int(count), int(width))[::step]
    return Sparse(kind, format, shape, data, indices, indptr)


def _define(kind: type) -> None:
    format = kind.__name__[:3]

    @implements(kind)
    def construct(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Any:
        if not isinstance(arg1, tuple) or np.ndim(arg1[0]) != 1:
            return NotImplemented
        data = np.array(arg1[0], dtype, copy=copy or None)
        if len(arg1) == 2:
            return _from_coordinates(kind, format, shape, data, arg1[1])
        _, indices, indptr = arg1
        pattern = _positions(indices).copy(), _positions(indptr).copy()
        return _from_parts(kind, format, shape, data, *pattern)


for _kind in sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array, sparse.csc_array:
    _define(_kind)
