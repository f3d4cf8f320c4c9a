"""New arrays."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.markers import count_to
from s2sgrad.library.registry import implements, method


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
def copy(a: Any, order: Any = "K") -> Any:
    return np.array(a, order=order)


@method("copy")
def copy_method(a: Any, order: Any = "C") -> Any:
    return np.array(a, order=order) if isinstance(a, np.ndarray) else a
