"""Axis numbers, and the keys and shapes that are made from them."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from s2sgrad.library.intrinsics import run_when_compiling


@run_when_compiling
def axis_of(axis: Any, rank: int) -> int:
    return normalize_axis_index(axis, rank)


@run_when_compiling
def axes_of(axes: Any, rank: int, repeats: bool = False) -> tuple[int, ...]:
    """One axis or several, counted from the front. None stands for all."""
    if axes is None:
        return tuple(range(rank))
    return normalize_axis_tuple(axes, rank, allow_duplicate=repeats)


@run_when_compiling
def other_axes(axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if axis not in axes)


@run_when_compiling
def key_with(chosen: Any, axes: tuple[int, ...], rank: int) -> tuple[Any, ...]:
    """A key with `chosen` at each of `axes`, which leaves the other axes whole."""
    return tuple(chosen if axis in axes else slice(None) for axis in range(rank))


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """An index that applies `key` to one axis. `axis` must not be negative."""
    return (*(slice(None),) * axis, key)


def with_sizes(shape: tuple[int, ...], axis: int, *sizes: int) -> tuple[int, ...]:
    """`shape`, with `sizes` in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def picked(items: tuple[int, ...], places: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(items[place] for place in places)


def as_tuple(one_or_several: Any) -> tuple[Any, ...]:
    is_several = isinstance(one_or_several, (tuple, list)) or np.ndim(one_or_several) > 0
    return tuple(one_or_several) if is_several else (one_or_several,)


def with_rank(a: Any, rank: int) -> Any:
    """A view of `a` with axes added in front, if it has fewer than `rank`."""
    return np.array(a, copy=None, ndmin=rank)


def array_and_axis(a: Any, axis: int | None) -> tuple[Any, int]:
    """`a` and the axis counted from the front. If `axis` is None, `a` is flattened."""
    a = np.ravel(a) if axis is None else with_rank(a, 1)
    return a, axis_of(0 if axis is None else axis, a.ndim)


def strides_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The row-major strides, counted in elements."""
    strides: tuple[int, ...] = ()
    stride = 1
    for size in shape[::-1]:
        strides, stride = (stride, *strides), stride * size
    return strides


@run_when_compiling
def order_letter(order: Any, default: str, allowed: str = "CFAK") -> str:
    """NumPy takes a memory order in either case, or None."""
    letter: str = default if order is None else order.upper()
    if letter not in tuple(allowed):
        raise ValueError(f"the order must be one of {', '.join(allowed)}, not {order!r}")
    return letter
