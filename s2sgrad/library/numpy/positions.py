"""Arrays of indices."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import count_to
from s2sgrad.library.numpy.dimensions import as_tuple, order_letter, strides_of
from s2sgrad.library.numpy.grids import open_grid
from s2sgrad.library.registry import implements


def as_integers(indices: Any) -> Any:
    """NumPy truncates floats in a list, but does not accept an array of them."""
    if isinstance(indices, np.ndarray):
        return indices.astype(int, casting="same_kind")
    return np.array(indices, int)


def confined(indices: Any, size: int, mode: str) -> Any:
    """The indices wrapped or clipped. With the mode "raise", the caller has to check them."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("mode must be 'raise', 'wrap' or 'clip'")
    if mode == "clip":
        return np.minimum(np.maximum(indices, 0), size - 1)
    return indices % size if mode == "wrap" else indices


def check_positions(indices: Any, size: int) -> None:
    if np.any((indices < 0) | (indices >= size)):
        raise ValueError(f"an index is negative, or not below {size}")


def coordinates(positions: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The index along each axis, for row-major positions that are in bounds."""
    found: tuple[Any, ...] = ()
    for size in shape[:0:-1]:
        positions, rest = divmod(positions, max(size, 1))
        found = (rest, *found)
    return (positions, *found) if shape else ()


def _is_reversed(order: str) -> bool:
    return order_letter(order, "C", "CF") == "F"


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    positions, sizes = as_integers(np.asarray(indices))[()], as_tuple(shape)
    check_positions(positions, math.prod(sizes))
    if _is_reversed(order):
        return coordinates(positions, sizes[::-1])[::-1]
    return coordinates(positions, sizes)


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    sizes = as_tuple(dims)
    strides = strides_of(sizes[::-1])[::-1] if _is_reversed(order) else strides_of(sizes)
    modes = (mode,) * len(sizes) if isinstance(mode, str) else mode
    positions = 0
    for indices, size, stride, each in zip(multi_index, sizes, strides, modes, strict=True):
        along_axis = confined(as_integers(np.asarray(indices)), size, each)
        check_positions(along_axis, size)
        positions = positions + along_axis * stride
    return positions


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Any, ...]:
    if np.ndim(a) == 0:
        raise ValueError("np.nonzero needs an array with at least one axis")
    return coordinates(np.flatnonzero(a), np.shape(a))


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    return np.stack(nonzero(a), 1) if np.ndim(a) else np.empty((int(bool(a)), 0), int)


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    return open_grid([_index_vector(each) for each in args])


def _index_vector(sequence: Any) -> Any:
    is_empty_list = isinstance(sequence, (list, tuple)) and len(sequence) == 0
    vector = np.empty(0, int) if is_empty_list else np.asarray(sequence)
    if vector.ndim != 1:
        raise ValueError("np.ix_ takes vectors")
    return np.flatnonzero(vector) if vector.dtype == bool else vector


@implements(np.diag_indices)
def diag_indices(n: int, ndim: int = 2) -> tuple[Any, ...]:
    return (count_to(n),) * ndim


@implements(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Any, ...]:
    if arr.ndim < 2 or min(arr.shape) != max(arr.shape):
        raise ValueError("the array must have two or more axes, all of one size")
    return diag_indices(len(arr), arr.ndim)


@implements(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Any, ...]:
    return nonzero(np.tri(n, m, k, bool))


@implements(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Any, ...]:
    return nonzero(~np.tri(n, m, k - 1, bool))


@implements(np.tril_indices_from)
def tril_indices_from(arr: Any, k: int = 0) -> tuple[Any, ...]:
    rows, columns = arr.shape
    return tril_indices(rows, k, columns)


@implements(np.triu_indices_from)
def triu_indices_from(arr: Any, k: int = 0) -> tuple[Any, ...]:
    rows, columns = arr.shape
    return triu_indices(rows, k, columns)


def from_the_front(positions: Any, size: int) -> Any:
    if np.any((positions < -size) | (positions >= size)):
        raise IndexError(f"an index is out of bounds for size {size}")
    return positions + size * (positions < 0)
