"""NumPy functions and array methods that are compositions of the core."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.registry import implements, method


def count_to(count: int) -> Any:
    """The integers from 0 below `count`. The frontend has this as a primitive."""
    return np.arange(count)


# Creation


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 0, float if dtype is None else dtype)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 1, float if dtype is None else dtype)


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    dtype = np.asarray(a).dtype if dtype is None else dtype
    return np.full(np.shape(a) if shape is None else shape, fill_value, dtype)


@implements(np.zeros_like)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, shape=shape)


@implements(np.empty_like)
def empty_like(prototype: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    dtype = np.asarray(prototype).dtype if dtype is None else dtype
    return np.empty(np.shape(prototype) if shape is None else shape, dtype)


@implements(np.eye)
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Any:  # noqa: N803
    columns = N if M is None else M
    matrix = np.zeros((N, columns), dtype)
    for row in range(max(0, -k), min(N, columns - k)):
        matrix[row, row + k] = 1
    return matrix


@implements(np.identity)
def identity(n: int, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    if step == 0:
        raise ZeroDivisionError("the step of arange is zero")
    if np.result_type(start, stop, step).kind == "f":
        values = start + count_to(math.ceil((stop - start) / step)) * ((start + step) - start)
    else:
        values = start + count_to(len(range(start, stop, step))) * step
    return np.asarray(values, dtype)


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None
) -> Any:
    if num < 0:
        raise ValueError("the number of samples must not be negative")
    step = (float(stop) - float(start)) / max(num - 1 if endpoint else num, 1)
    points = count_to(num) * step + start
    if endpoint and num > 1:
        points[-1] = stop
    return np.asarray(points, np.result_type(start, stop, 1.0) if dtype is None else dtype)


@implements(np.copy)
def copy(a: Any) -> Any:
    return np.array(a)


# Shape


@implements(np.ndim)
def ndim(a: Any) -> int:
    return len(np.shape(a))


@implements(np.size)
def size(a: Any, axis: Any = None) -> int:
    return math.prod(np.shape(a)) if axis is None else int(np.shape(a)[axis])


@implements(np.ravel)
def ravel(a: Any) -> Any:
    return np.reshape(a, np.size(a))


@method
def flatten(a: Any) -> Any:
    return ravel(a.copy())


@method
def reshape(a: Any, *shape: Any) -> Any:
    return np.reshape(a, shape[0] if len(shape) == 1 else shape)


@method
def transpose(a: Any, *axes: Any) -> Any:
    return np.transpose(a, axes[0] if len(axes) == 1 else axes or None)


@method
def astype(a: Any, dtype: Any) -> Any:
    return np.array(a, dtype)


@method
def fill(a: Any, value: Any) -> None:
    a[...] = value


# Elementwise


@implements(np.square)
def square(x: Any, /) -> Any:
    return np.multiply(x, x)


@implements(np.fabs)
def fabs(x: Any, /) -> Any:
    return np.absolute(np.multiply(x, 1.0))


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    raised = np.array(a) if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    if decimals >= 0:
        is_whole = np.asarray(a).dtype.kind != "f"
        rounded = a if is_whole else np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals
        return np.array(rounded)
    return np.array(np.rint(np.divide(a, 10.0**-decimals)) * 10.0**-decimals, np.asarray(a).dtype)


@implements(np.radians, np.deg2rad)
def radians(x: Any, /) -> Any:
    return np.multiply(x, math.pi / 180)


@implements(np.degrees, np.rad2deg)
def degrees(x: Any, /) -> Any:
    return np.multiply(x, 180 / math.pi)


# Reductions and products


@implements(np.mean)
def mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(np.multiply(a, 1.0), axis, keepdims=keepdims)
    return total / (np.size(a) / max(np.size(total), 1))


@implements(np.any)
def any_of(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.not_equal(a, 0), axis, keepdims=keepdims) > 0


@implements(np.all)
def all_of(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.equal(a, 0), axis, keepdims=keepdims) == 0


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


@implements(np.linalg.norm)
def norm(x: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
    squares = np.sum(np.square(np.multiply(x, 1.0)), axis, keepdims=keepdims)
    return np.where(squares == 0, 0, np.sqrt(squares))
