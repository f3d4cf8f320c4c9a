"""Reading and writing the elements that indices or a mask choose."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.functions import check_first_result
from s2sgrad.library.intrinsics import count_to
from s2sgrad.library.numpy.dimensions import along, array_and_axis, axis_of, with_sizes
from s2sgrad.library.numpy.grids import open_grid
from s2sgrad.library.numpy.positions import (
    as_integers,
    check_positions,
    confined,
    coordinates,
    from_the_front,
)
from s2sgrad.library.numpy.strided import flat_view
from s2sgrad.library.promotion import common_dtype
from s2sgrad.library.registry import implements, method


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    a, axis = array_and_axis(a, axis)
    return a[along(axis, confined(as_integers(indices)[()], a.shape[axis], mode))].copy()


def _key_along(arr: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    if indices.dtype.kind not in "iu":
        raise IndexError("the indices must be integers")
    if indices.ndim != arr.ndim:
        raise ValueError("the indices must have as many axes as the array")
    return with_sizes(open_grid([count_to(size) for size in arr.shape]), axis, indices)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    arr, axis = array_and_axis(arr, axis)
    return arr[_key_along(arr, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    arr, axis = (flat_view(arr), 0) if axis is None else (arr, axis_of(axis, arr.ndim))
    arr[_key_along(arr, indices, axis)] = values


def _write_in_turn(a: Any, positions: Any, values: Any) -> None:
    """Write at row-major positions that are in bounds. The values repeat as needed."""
    if np.ndim(values) == 0:
        a[coordinates(positions, a.shape)] = values
    elif np.size(values):
        a[coordinates(positions, a.shape)] = np.resize(values, np.shape(positions))


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    _write_in_turn(a, from_the_front(confined(as_integers(ind)[()], a.size, mode), a.size), v)


@method("put")
def put_method(a: Any, indices: Any, values: Any, mode: str = "raise") -> None:
    put(a, indices, values, mode)


def _mask_for(a: Any, mask: Any, values: Any) -> Any:
    """`mask` in the shape of `a`. It raises unless `values` can be cast safely to `a`."""
    if isinstance(values, np.ndarray):
        values.astype(a.dtype, casting="safe")
    return np.reshape(np.asarray(mask, bool), a.shape)


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    mask = _mask_for(a, mask, values)
    if np.ndim(values) == 0:
        a[mask] = values
    elif np.size(values):
        a[...] = np.where(mask, np.resize(np.asarray(values, a.dtype), a.shape), a)


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    positions = np.flatnonzero(_mask_for(arr, mask, vals))
    if len(positions) and not np.size(vals):
        raise ValueError("there are no values to place")
    _write_in_turn(arr, positions, vals)


@implements(np.choose)
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    which = confined(as_integers(np.asarray(a)), len(choices), mode)
    check_positions(which, len(choices))
    if isinstance(choices, np.ndarray):
        return choices[(which, *open_grid([count_to(size) for size in choices.shape[1:]]))]
    chosen = np.where(which == 0, np.asarray(choices[0], common_dtype(choices)), False)
    for k, choice in enumerate(choices):
        chosen = np.where(which == k, choice, chosen)
    return chosen[()]


@method("choose")
def choose_method(a: Any, *choices: Any, mode: str = "raise") -> Any:
    return choose(a, choices[0] if len(choices) == 1 else choices, mode=mode)


@implements(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("the condition must be a vector")
    return take(a, np.flatnonzero(condition), axis)


@method("compress")
def compress_method(a: Any, condition: Any, axis: int | None = None) -> Any:
    return compress(condition, a, axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return compress(np.ravel(condition), arr)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis = axis_of(axis, np.ndim(arr))
    lines = np.moveaxis(arr, axis, -1)
    stack = lines.shape[:-1]
    if math.prod(stack) == 0:
        raise ValueError("there is no line to apply the function to")
    given = func1d(lines[coordinates(0, stack)], *args, **kwargs)
    first = np.asarray(given)
    if not stack:
        return first.copy()
    results = np.empty(stack + first.shape, first.dtype)
    results[coordinates(0, stack)] = first
    for k in range(1, math.prod(stack)):
        results[coordinates(k, stack)] = func1d(lines[coordinates(k, stack)], *args, **kwargs)
    check_first_result(given, results)
    return np.moveaxis(results, (*range(-first.ndim, 0),), (*range(axis, axis + first.ndim),))
