"""Products with a matrix that is compressed by rows."""

from typing import Any

import numpy as np

from s2sgrad.backends.support.cpu.basics import kernel, scale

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
        start, stop = indptr[i], indptr[i + 1]
        if x.ndim == 2:
            for p in range(start, stop):
                j = np.int64(indices[p])
                target, source = j if transposed else i, i if transposed else j
                for k in range(x.shape[1]):
                    result[target, k] += _times(data[p], x[source, k], guarded)
        elif transposed:
            factor = x[i]
            for p in range(start, stop):
                result[indices[p]] += _times(data[p], factor, guarded)
        else:
            total = result[i]
            for p in range(start, stop):
                total += _times(data[p], x[indices[p]], guarded)
            result[i] = total
    return result


@kernel()
def sampled_product(u: Any, v: Any, indices: Any, indptr: Any, length: int, guarded: bool) -> Any:
    result = np.zeros(length, u.dtype)
    for i in range(len(indptr) - 1):
        for p in range(indptr[i], indptr[i + 1]):
            j = indices[p]
            if u.ndim == 2:
                for k in range(u.shape[1]):
                    result[p] += _times(u[i, k], v[j, k], guarded)
            else:
                result[p] = _times(u[i], v[j], guarded)
    return result
