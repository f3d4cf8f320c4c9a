"""Products with a matrix that is compressed by rows."""

from typing import Any

import numpy as np

from s2sgrad.backends.support.numpy.basics import Array, scale

__all__ = ["sampled_product", "sparse_product"]


def _places(indices: Array, indptr: Array) -> tuple[Array, Array]:
    """The row and the column of each stored element."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)), indices[: indptr[-1]]


def sparse_product(
    data: Array,
    x: Array,
    indices: Array,
    indptr: Array,
    length: int,
    transposed: bool,
    guarded: bool,
) -> Any:
    if not guarded:
        # Most programs need no sparse matrix, and the import is slow.
        from scipy.sparse import csc_array, csr_array

        kind = csc_array if transposed else csr_array
        return kind((data, indices, indptr), shape=(length, len(x))) @ x
    targets, sources = _places(indices, indptr)[:: -1 if transposed else 1]
    result = np.zeros((length, *x.shape[1:]), x.dtype)
    np.add.at(result, targets, scale(data[: len(sources)], x[sources].T).T)
    return result


def sampled_product(
    u: Array, v: Array, indices: Array, indptr: Array, length: int, guarded: bool
) -> Array:
    rows, columns = _places(indices, indptr)
    terms = (scale if guarded else np.multiply)(u[rows], v[columns])
    result = np.zeros(length, u.dtype)
    result[: len(rows)] = terms.sum(axis=tuple(range(1, u.ndim)))
    return result
