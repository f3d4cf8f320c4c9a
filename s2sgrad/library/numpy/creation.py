"""New arrays."""

import itertools
import math
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import count_to
from s2sgrad.library.numpy.dimensions import order_letter
from s2sgrad.library.registry import implements, method


@implements(np.zeros, order="inherited")
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.full(shape, 0, float if dtype is None else dtype, order)


@implements(np.ones, order="inherited")
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.full(shape, 1, float if dtype is None else dtype, order)


@implements(np.empty_like, order="operands")
def empty_like(
    prototype: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Any:
    dtype = np.asarray(prototype).dtype if dtype is None else dtype
    return _laid_out(np.empty(np.shape(prototype) if shape is None else shape, dtype), order)


@implements(np.full_like, order="operands")
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
) -> Any:
    dtype = np.asarray(a).dtype if dtype is None else dtype
    return _laid_out(np.full(np.shape(a) if shape is None else shape, fill_value, dtype), order)


def _laid_out(a: Any, order: Any) -> Any:
    """For order "F", a transposed view of a copy, which the frontend never takes for row-major."""
    return a.T.copy().T if order_letter(order, "K") == "F" else a


@implements(np.zeros_like, order="operands")
def zeros_like(
    a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Any:
    return full_like(a, 0, dtype, order, subok, shape)


@implements(np.ones_like, order="operands")
def ones_like(
    a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Any:
    return full_like(a, 1, dtype, order, subok, shape)


@implements(np.eye, order="inherited")
def eye(N: int, M: Any = None, k: int = 0, dtype: Any = float, order: Any = "C") -> Any:  # noqa: N803
    columns = N if M is None else M
    matrix = zeros((N, columns), dtype, order)
    for row in range(max(0, -k), min(N, columns - k)):
        matrix[row, row + k] = 1
    return matrix


@implements(np.identity, order="inherited")
def identity(n: int, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements(np.copy, order="inherited")
def copy(a: Any, order: Any = "K", subok: bool = False) -> Any:
    return np.array(a, order=order)


@method("copy")
def copy_method(a: Any, order: Any = "C") -> Any:
    return np.array(a, order=order) if isinstance(a, np.ndarray) else a


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*np.indices(shape, dtype), **kwargs)


@implements(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    values = np.array(list(iter if count < 0 else itertools.islice(iter, count)), dtype)
    if values.ndim != 1 or len(values) < count:
        raise ValueError("the iterator has to give enough numbers")
    return values


@implements(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:  # noqa: N803
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("np.vander takes a vector")
    matrix = ones((len(x), len(x) if N is None else N), np.result_type(x, int))
    powers = matrix[:, :: 1 if increasing else -1]
    for k in range(1, matrix.shape[1]):
        powers[:, k] = powers[:, k - 1] * x
    return matrix


def _across_window(length: Any) -> Any:
    """A window's points from -1 to 1, or only 0 for one point. `length` need not be whole."""
    count = math.ceil(length - 0.5) if length >= 1 else 0
    return (2.0 * count_to(count) - (length - 1)) / (length - 1 if length > 1 else 1)


@implements(np.hanning)
def hanning(M: int) -> Any:  # noqa: N803
    return 0.5 + 0.5 * np.cos(np.pi * _across_window(M))


@implements(np.hamming)
def hamming(M: int) -> Any:  # noqa: N803
    return 0.54 + 0.46 * np.cos(np.pi * _across_window(M))


@implements(np.blackman)
def blackman(M: int) -> Any:  # noqa: N803
    angles = np.pi * _across_window(M)
    return 0.42 + 0.5 * np.cos(angles) + 0.08 * np.cos(2 * angles)


@implements(np.bartlett)
def bartlett(M: int) -> Any:  # noqa: N803
    return 1 - np.abs(_across_window(M))
