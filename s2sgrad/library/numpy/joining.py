"""Joining several arrays into one.

The parts may be a tuple, an array, or a list whose length is known only at run time.
"""

from typing import Any

import numpy as np

from s2sgrad.library.numpy.conversions import check_cast
from s2sgrad.library.numpy.dimensions import along, axis_of, with_rank, with_sizes
from s2sgrad.library.promotion import common_dtype
from s2sgrad.library.registry import implements


def _joined(parts: Any, shaped: Any, axis: int, dtype: Any, casting: Any, *how: Any) -> Any:
    """The arrays `shaped(part, *how)` end to end. `shaped` keeps the elements in their order."""
    if len(parts) == 0:
        raise ValueError("there must be at least one array to join")
    first = shaped(parts[0], *how)
    axis = axis_of(axis, first.ndim)
    if isinstance(parts, np.ndarray):
        blocks = np.moveaxis(parts.reshape(len(parts), *first.shape), 0, axis)
        shape = with_sizes(first.shape, axis, len(parts) * first.shape[axis])
        return blocks.reshape(shape).astype(parts.dtype if dtype is None else dtype, "K", casting)
    length, common = 0, first.dtype
    for part in parts:
        block = shaped(part, *how)
        if with_sizes(block.shape, axis, 0) != with_sizes(first.shape, axis, 0):
            raise ValueError("arrays can only be joined if their other axes match exactly")
        length, common = length + block.shape[axis], np.result_type(common, block)
    joined = np.empty(with_sizes(first.shape, axis, length), common if dtype is None else dtype)
    start = 0
    for part in parts:
        block = shaped(part, *how)
        check_cast(block.dtype, joined.dtype, casting)
        joined[along(axis, slice(start, start + block.shape[axis]))] = block
        start += block.shape[axis]
    return joined


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: int | None = 0, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    if axis is not None:
        return _joined(arrays, np.asarray, axis, dtype, casting)
    if dtype is None and len(arrays):
        return _joined(arrays, np.ravel, 0, common_dtype(arrays), "unsafe")
    return _joined(arrays, np.ravel, 0, dtype, casting)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    return _joined(arrays, np.expand_dims, axis, dtype, casting, axis)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    return _joined(tup, np.atleast_2d, 0, dtype, casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    if len(tup) == 0:
        raise ValueError("there must be at least one array to join")
    return _joined(tup, np.atleast_1d, 1 if np.ndim(tup[0]) > 1 else 0, dtype, casting)


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return _joined(tup, np.atleast_3d, 2, None, "same_kind")


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return _joined(tup, _as_columns, 1, None, "same_kind")


def _as_columns(a: Any) -> Any:
    return with_rank(a, 2).T if np.ndim(a) < 2 else np.asarray(a)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate((np.asarray(arr), np.asarray(values)), axis)


@implements(np.block)
def block(arrays: Any) -> Any:
    depth, rank = _depth_and_rank(arrays)
    return np.array(_assembled(arrays, depth, max(depth, rank)))


def _depth_and_rank(arrays: Any) -> tuple[int, int]:
    """How deep the lists nest, and the largest rank in them."""
    if isinstance(arrays, tuple):
        raise TypeError("only lists can arrange blocks")
    if not isinstance(arrays, list):
        return 0, np.ndim(arrays)
    if len(arrays) == 0:
        raise ValueError("a list of blocks must not be empty")
    depth, rank = _depth_and_rank(arrays[0])
    for each in arrays:
        own_depth, own_rank = _depth_and_rank(each)
        if own_depth != depth:
            raise ValueError("the lists of blocks must all nest equally deep")
        rank = max(rank, own_rank)
    return depth + 1, rank


def _assembled(arrays: Any, depth: int, rank: int) -> Any:
    if depth == 0:
        return with_rank(arrays, rank)
    return _joined(arrays, _assembled, -depth, None, "safe", depth - 1, rank)
