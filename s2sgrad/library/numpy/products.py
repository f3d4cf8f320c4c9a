"""Products of arrays."""

from typing import Any

import numpy as np

from s2sgrad.library.registry import implements


def stacked_product(a: Any, b: Any) -> Any:
    """`a @ b` where either has more than two axes: the leading ones broadcast."""
    if a.ndim == 1:
        return (a[None] @ b)[..., 0, :]
    if b.ndim == 1:
        return (a @ b[:, None])[..., 0]
    if a.ndim != b.ndim:
        return a[None] @ b if a.ndim < b.ndim else a @ b[None]
    leading = (np.empty(a.shape[:-2]) + np.empty(b.shape[:-2])).shape
    product = np.empty((*leading, a.shape[-2], b.shape[-1]), a.dtype)
    for k in range(len(product)):
        product[k] = a[min(k, len(a) - 1)] @ b[min(k, len(b) - 1)]
    return product


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    if np.ndim(a) == 1 or np.ndim(b) <= 2:
        return np.matmul(a, b)
    # Unlike `matmul`, it pairs every row of `a` with every matrix of `b`.
    return np.matmul(np.asarray(a)[(..., *(None,) * (np.ndim(b) - 1), slice(None))], b)[..., 0, :]


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)
