"""Views that no subscript gives: broadcasts, diagonals and sliding windows."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as numpy_sliding_window_view

from s2sgrad.library.intrinsics import as_view, count_to, stretched
from s2sgrad.library.numpy.dimensions import along, as_tuple, axes_of, strides_of, with_rank
from s2sgrad.library.registry import implements


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> Any:
    # Only the shape of `union` is used, so the array is never formed.
    union: Any = False
    for shape in args:
        union = union | np.empty(shape, bool)
    return np.shape(union)


def _broadcast_view(a: Any, shape: tuple[int, ...], writeable: bool) -> Any:
    if a.ndim > len(shape):
        raise ValueError("cannot broadcast an array to fewer axes than it has")
    a = with_rank(a, len(shape))
    strides = [step * (size != 1) for size, step in zip(a.shape, strides_of(a.shape), strict=True)]
    return as_view(stretched(a, shape), a, 0, strides, writeable)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    return _broadcast_view(np.asarray(array), as_tuple(shape), False)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    shape = broadcast_shapes(*[np.shape(each) for each in args])
    return tuple(_broadcast_view(np.asarray(each), shape, True) for each in args)


def diagonal_view(a: Any, offset: int, axis1: int, axis2: int, writeable: bool) -> Any:
    matrices = np.moveaxis(a, (axis1, axis2), (-2, -1))
    row, column = max(-offset, 0), max(offset, 0)
    rows, columns = matrices.shape[-2:]
    steps = count_to(min(rows - row, columns - column))
    strides = (*strides_of(matrices.shape)[:-2], columns + 1)
    elements = matrices[..., steps + row, steps + column]
    return as_view(elements, matrices, row * columns + column, strides, writeable)


@implements(np.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return diagonal_view(a, offset, axis1, axis2, False)


@implements(np.linalg.diagonal)
def diagonal_of_matrices(x: Any, /, *, offset: int = 0) -> Any:
    return diagonal(x, offset, -2, -1)


@implements(numpy_sliding_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    windows = x = np.asarray(x)
    strides = strides_of(x.shape)
    for each, width in zip(axes_of(axis, x.ndim, True), as_tuple(window_shape), strict=True):
        if not 0 <= width <= windows.shape[each]:
            raise ValueError("a window must fit into the array")
        positions = count_to(windows.shape[each] - width + 1)[:, None] + count_to(width)
        windows = np.moveaxis(windows[along(each, positions)], each + 1, -1)
        strides = (*strides, strides[each])
    return as_view(windows, x, 0, strides, writeable)


def flat_view(a: Any) -> Any:
    """The elements in row-major order, as a view whatever the layout."""
    return as_view(a.flatten(), a, 0, (1,))
