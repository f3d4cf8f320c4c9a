"""New arrays whose elements are repeated, shifted, padded, inserted or left out."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import add_at, count_to, refuse, stretched
from s2sgrad.library.numpy.dimensions import (
    along,
    array_and_axis,
    as_tuple,
    axes_of,
    with_rank,
    with_sizes,
)
from s2sgrad.library.numpy.positions import as_integers
from s2sgrad.library.registry import implements


def _repeated(a: Any, axis: int, count: int, *, as_a_whole: bool) -> Any:
    """Repeat the whole axis `count` times, or else each of its elements."""
    size = a.shape[axis]
    sizes = (count, size) if as_a_whole else (size, count)
    widened = np.expand_dims(a, axis if as_a_whole else axis + 1)
    copies = stretched(widened, with_sizes(a.shape, axis, *sizes))
    return copies.reshape(with_sizes(a.shape, axis, size * count)).copy()


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:  # noqa: N803
    counts = as_tuple(reps)
    tiled = np.array(A, ndmin=len(counts))
    for axis, count in enumerate(counts, tiled.ndim - len(counts)):
        tiled = _repeated(tiled, axis, count, as_a_whole=True)
    return tiled


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a, axis = array_and_axis(a, axis)
    if np.ndim(repeats) == 0:
        return _repeated(a, axis, int(repeats), as_a_whole=False)
    counts = np.broadcast_to(as_integers(repeats), a.shape[axis])
    if np.any(counts < 0):
        raise ValueError("a count of repeats must not be negative")
    # The source of an element is the number of runs that end at or before it.
    endings = np.zeros(np.sum(counts) + 1, int)
    add_at(endings, np.cumsum(counts), 1)
    return a[along(axis, np.cumsum(endings[:-1]))]


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    elements, blank = np.ravel(a), np.zeros(new_shape, np.asarray(a).dtype)
    if len(elements) == 0:
        return blank
    return np.array(elements[count_to(blank.size) % len(elements)].reshape(blank.shape))


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(np.ravel(a), shift, 0).reshape(np.shape(a)).copy()
    rolled = np.array(a)
    shifts, axes = as_tuple(shift), axes_of(axis, rolled.ndim, True)
    if len(shifts) == 1 or len(axes) == 1:
        shifts, axes = shifts * len(axes), axes * len(shifts)
    for each, distance in zip(axes, shifts, strict=True):
        size = rolled.shape[each]
        wrapped = int(distance) % max(size, 1)
        source, rolled = rolled, np.empty(rolled.shape, rolled.dtype)
        rolled[along(each, slice(wrapped))] = source[along(each, slice(size - wrapped, None))]
        rolled[along(each, slice(wrapped, None))] = source[along(each, slice(size - wrapped))]
    return rolled


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    array = np.asarray(array)
    if constant_values is not None and mode != "constant":
        raise ValueError("only the mode 'constant' takes constant_values")
    shape: tuple[int, ...] = ()
    interior: tuple[slice, ...] = ()
    for axis, size in enumerate(array.shape):
        before, after = _widths(pad_width, axis, array.ndim)
        shape, interior = (*shape, before + size + after), (*interior, slice(before, before + size))
    padded: Any = np.empty(shape, array.dtype)
    padded[interior] = array
    for axis, size in enumerate(array.shape):
        # The corners go with the later axis.
        slabs = np.moveaxis(padded[(..., *interior[axis + 1 :])], axis, 0)
        before, after = _widths(pad_width, axis, array.ndim)
        if mode == "constant":
            values = 0 if constant_values is None else constant_values
            slabs[:before], slabs[before + size :] = _pair(values, axis, array.ndim)
        elif size and mode == "edge":
            slabs[:before], slabs[before + size :] = slabs[before], slabs[before + size - 1]
        elif size:
            slabs[:before] = slabs[before + _folded(count_to(before) - before, size, mode)]
            slabs[before + size :] = slabs[before + _folded(count_to(after) + size, size, mode)]
        elif before or after:
            raise ValueError("an empty axis can only be padded with a constant")
    return padded


def _pair(pairs: Any, axis: int, rank: int) -> tuple[Any, Any]:
    """Row `axis` of `pairs`, broadcast to one row of two for each axis."""
    np.broadcast_to(pairs, (rank, 2))
    if np.ndim(pairs) == 2:
        pairs = pairs[axis if len(pairs) > 1 else 0]
    return (pairs[0], pairs[-1]) if np.ndim(pairs) else (pairs, pairs)


def _widths(pad_width: Any, axis: int, rank: int) -> tuple[int, int]:
    if isinstance(pad_width, dict):
        pad_width = pad_width.get(axis, pad_width.get(axis - rank, 0))
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError("pad_width must be made of integers")
    before, after = _pair(pad_width, axis, rank)
    if before < 0 or after < 0:
        raise ValueError("pad_width must not be negative")
    return int(before), int(after)


def _folded(positions: Any, size: int, mode: Any) -> Any:
    """The positions inside an axis that those outside it copy."""
    if mode == "wrap":
        return positions % size
    if mode == "reflect":
        period = max(2 * size - 2, 1)
        return np.minimum(positions % period, -positions % period)
    if mode != "symmetric":
        remedy = "Use constant, edge, reflect, symmetric or wrap, and then fill the borders."
        refuse("this mode of np.pad is not supported", remedy)
    return np.minimum(positions % (2 * size), (-1 - positions) % (2 * size))


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    arr, axis = array_and_axis(np.array(arr), axis)
    size = arr.shape[axis]
    kind = None if isinstance(obj, slice) else np.asarray(obj).dtype.kind
    if kind == "b" and np.shape(obj) != (size,):
        raise ValueError("a mask must be a vector as long as the axis")
    if kind is None or np.ndim(obj):
        stays = np.ones(size, bool)
        stays[obj if isinstance(obj, slice) else np.asarray(obj)] = False
        return arr[along(axis, stays)]
    if kind == "f":
        raise IndexError("an index must be an integer")
    if not -size <= obj < size:
        raise IndexError(f"index {obj} is out of bounds for an axis of size {size}")
    at = obj + size if obj < 0 else obj
    rest = np.empty(with_sizes(arr.shape, axis, size - 1), arr.dtype)
    rest[along(axis, slice(at))] = arr[along(axis, slice(at))]
    rest[along(axis, slice(at, None))] = arr[along(axis, slice(at + 1, None))]
    return rest


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr, axis = array_and_axis(np.array(arr), axis)
    size = arr.shape[axis]
    values = with_rank(np.array(values, arr.dtype), arr.ndim)
    places = count_to(size)[obj] if isinstance(obj, slice) else np.asarray(obj)
    if places.ndim > 1:
        raise ValueError("the places to insert at must be a number or a vector")
    if places.dtype == bool:
        places = np.flatnonzero(places)
    if np.any((places < -size) | (places > size)):
        raise IndexError(f"an index is out of bounds for an axis of size {size}")
    if places.ndim == 0:
        return _inserted_at(arr, obj, np.moveaxis(values, 0, axis), axis)
    if len(places) == 1:
        return _inserted_at(arr, places[0], values, axis)
    places = np.where(places < 0, places + size, places).astype(int)
    # Each place moves up by the number of insertions before it.
    places[np.argsort(places, kind="stable")] += count_to(len(places))
    is_old = np.ones(size + len(places), bool)
    is_old[places] = False
    longer = np.empty(with_sizes(arr.shape, axis, len(is_old)), arr.dtype)
    longer[along(axis, places)], longer[along(axis, is_old)] = values, arr
    return longer


def _inserted_at(arr: Any, place: int, values: Any, axis: int) -> Any:
    block = stretched(values, with_sizes(arr.shape, axis, values.shape[axis]))
    head, tail = np.split(arr, [place], axis)
    return np.concatenate((head, block, tail), axis)
