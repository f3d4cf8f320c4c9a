"""Products of several matrices."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from s2sgrad.library.intrinsics import constant
from s2sgrad.library.numpy.linalg.stacks import check_square, identity_like
from s2sgrad.library.registry import implements


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    a = np.asarray(a)
    check_square(a)
    if not isinstance(n, (int, np.integer)):
        raise TypeError("the exponent must be an integer")
    if n == 1:
        return a
    # The sign decides the dtype where the elements are integers.
    inverts = n < 0 if a.dtype.kind in "fc" else constant(n) < 0
    square = np.linalg.inv(a) if inverts else a.copy()
    power, bits = identity_like(square) if n == 0 else square.copy(), abs(n) - 1
    while bits > 0:
        if bits % 2:
            power = power @ square
        bits //= 2
        if bits:
            square = square @ square
    return power


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    if len(arrays) < 2:
        raise ValueError("multi_dot takes at least two arrays")
    if len(arrays) == 2:
        return np.dot(arrays[0], arrays[1])
    first, last = np.asarray(arrays[0]), np.asarray(arrays[-1])
    if first.ndim not in (1, 2) or last.ndim not in (1, 2):
        raise LinAlgError("the first and the last array must be vectors or matrices")
    for each in arrays[1:-1]:
        if np.ndim(each) != 2:
            raise LinAlgError("the inner arrays must be matrices")
    # Each partial product is as wide as the end that it started from.
    if last.ndim == 1 or (first.ndim == 2 and last.shape[1] < first.shape[0]):
        for each in reversed(arrays[1:-1]):
            last = each @ last
    else:
        for each in arrays[1:-1]:
            first = first @ each
    return first @ last
