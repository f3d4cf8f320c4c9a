"""Products with a matrix that is compressed by rows. Unsigned indices need no wraparound test."""

from typing import Any

import numpy as np

from s2sgrad.backends.cpu_support.basics import kernel, scale

__all__ = ["sampled_product", "sparse_product"]


@kernel()
def _times(x: Any, y: Any, guarded: bool) -> Any:
    return scale(x, y) if guarded else x * y


@kernel()
def sparse_product(
    data: Any, x: Any, indices: Any, indptr: Any, length: int, transposed: bool, guarded: bool
) -> Any:
    result = np.zeros((length, *x.shape[1:]), x.dtype)
    for i in range(len(indptr) - 1):
        stored = range(np.uint64(indptr[i]), np.uint64(indptr[i + 1]))
        if x.ndim == 2:
            for p in stored:
                j = np.int64(indices[p])
                target, source = (j, i) if transposed else (i, j)
                for k in range(x.shape[1]):
                    result[target, k] += _times(data[p], x[source, k], guarded)
        elif transposed:
            factor = x[i]
            for p in stored:
                result[np.uint64(indices[p])] += _times(data[p], factor, guarded)
        else:
            total = result[i]
            for p in stored:
                total += _times(data[p], x[np.uint64(indices[p])], guarded)
            result[i] = total
    return result


@kernel()
def sampled_product(u: Any, v: Any, indices: Any, indptr: Any, length: int, guarded: bool) -> Any:
    result = np.zeros(length, u.dtype)
    for i in range(len(indptr) - 1):
        for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j = np.uint64(indices[p])
            if u.ndim == 2:
                for k in range(u.shape[1]):
                    result[p] += _times(u[i, k], v[j, k], guarded)
            else:
                result[p] = _times(u[i], v[j], guarded)
    return result
