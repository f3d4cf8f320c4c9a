"""Matrices with a pattern."""

from typing import Any

import numpy as np
import scipy.linalg

from s2sgrad.library.intrinsics import count_to
from s2sgrad.library.numpy.dimensions import with_rank
from s2sgrad.library.registry import implements
from s2sgrad.library.scipy.linalg.checks import check_unstacked


@implements(scipy.linalg.block_diag)
def block_diag(*arrs: Any) -> Any:
    if not arrs:
        return np.zeros((1, 0))
    rows, columns, dtype = 0, 0, np.asarray(arrs[0]).dtype
    for each in arrs:
        check_unstacked(each)
        block = with_rank(each, 2)
        rows, columns = rows + block.shape[0], columns + block.shape[1]
        dtype = np.result_type(dtype, block.dtype)
    whole, row, column = np.zeros((rows, columns), dtype), 0, 0
    for each in arrs:
        block = with_rank(each, 2)
        whole[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return whole


def _as_vector(c: Any) -> Any:
    check_unstacked(c, rank=1)
    return np.ravel(c)


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Any:
    column = _as_vector(c)
    row = column.conj() if r is None else _as_vector(r)
    depths = count_to(len(column))[:, None] - count_to(len(row))
    return np.where(depths >= 0, column[np.maximum(depths, 0)], row[np.maximum(-depths, 0)])


@implements(scipy.linalg.circulant)
def circulant(c: Any) -> Any:
    column = _as_vector(c)
    return column[count_to(len(column))[:, None] - count_to(len(column))]


@implements(scipy.linalg.hankel)
def hankel(c: Any, r: Any = None) -> Any:
    column = _as_vector(c)
    row = np.zeros_like(column) if r is None else _as_vector(r)
    last = len(column) - 1
    sums = count_to(len(column))[:, None] + count_to(len(row))
    return np.where(sums <= last, column[np.minimum(sums, last)], row[np.maximum(sums - last, 0)])
