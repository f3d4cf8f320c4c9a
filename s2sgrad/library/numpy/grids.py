"""Evenly spaced numbers, grids of coordinates, and the subscripts that build them."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import count_to, refuse, run_when_compiling, stretched
from s2sgrad.library.numpy.dimensions import with_rank
from s2sgrad.library.promotion import common_dtype
from s2sgrad.library.registry import implements, subscript


@implements(np.arange)
def arange(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    if step == 0:
        raise ZeroDivisionError("the step of arange is zero")
    if np.result_type(start, stop, step).kind == "c":
        refuse("np.arange of complex numbers is not supported", "Use np.linspace.")
    if np.result_type(start, stop, step).kind != "f":
        return np.asarray(start + count_to(len(range(start, stop, step))) * step, dtype)
    # The spacing is that of the first two values, once they have the dtype.
    dtype = float if dtype is None else dtype
    first, second = np.asarray(start, dtype), np.asarray(start + step, dtype)
    return first + count_to(math.ceil((stop - start) / step)).astype(dtype) * (second - first)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if num < 0:
        raise ValueError("the number of samples must not be negative")
    working = np.result_type(start, stop, 1.0)
    start, stop = np.asarray(start, working), np.asarray(stop, working)
    gaps = int(num - 1 if endpoint else num)
    step = (stop - start) / max(gaps, 1)
    counts = with_rank(count_to(num), step.ndim + 1).T.astype(working)
    points = counts * step + start
    if endpoint and num > 1:
        points[-1] = stop
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = np.floor(points)
    points = np.asarray(np.moveaxis(points, 0, axis), dtype)
    return (points, np.where(gaps > 0, step, np.nan)[()]) if retstep else points


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if np.ndim(base):
        start = with_rank(start, np.ndim(base))
    powers = np.power(base, linspace(start, stop, num, endpoint))
    return np.asarray(np.moveaxis(powers, 0, axis), dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    start, stop = np.asarray(start), np.asarray(stop)
    if np.any(start == 0) or np.any(stop == 0):
        raise ValueError("a geometric sequence cannot include zero")
    working = np.result_type(start, stop, 1.0, float if dtype is None else dtype)
    sign = np.sign(start.astype(working))
    start, stop = start / sign, stop / sign
    points = logspace(np.log10(start), np.log10(stop), num, endpoint)
    points[:1] = start
    if endpoint and num > 1:
        points[-1] = stop
    return np.asarray(np.moveaxis(points * sign, 0, axis), dtype)


def open_grid(vectors: Any) -> tuple[Any, ...]:
    """Views that lay each vector along an axis of its own."""
    rank = len(vectors)
    return tuple(np.swapaxes(with_rank(x, rank), axis, -1) for axis, x in enumerate(vectors))


def _filled(lines: Any) -> tuple[Any, ...]:
    shape = np.broadcast_shapes(*[each.shape for each in lines])
    return tuple(stretched(each, shape) for each in lines)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing must be 'xy' or 'ij'")
    lines = open_grid([np.reshape(x, np.size(x)) for x in xi])
    if indexing == "xy" and len(xi) > 1:
        lines = tuple(each.swapaxes(0, 1) for each in lines)
    if sparse:
        return tuple(each.copy() for each in lines) if copy else list(lines)
    return _filled(lines) if copy else np.broadcast_arrays(*lines)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    if any(size < 0 for size in dimensions):
        raise ValueError("negative dimensions are not allowed")
    lines = open_grid([count_to(size).astype(dtype) for size in tuple(dimensions)])
    return lines if sparse else np.array(_filled(lines), dtype)


def _points(span: slice) -> Any:
    """An imaginary step is a number of points, which then include the end."""
    start, step = 0 if span.start is None else span.start, 1 if span.step is None else span.step
    if isinstance(step, complex):
        return linspace(start, span.stop, int(abs(step)))
    return arange(start, span.stop, step)


@subscript(np.ogrid)
def ogrid(key: Any) -> Any:
    if isinstance(key, slice):
        return _points(key)
    vectors = [_points(span) for span in key]
    return open_grid([each.astype(common_dtype(vectors)) for each in vectors])


@subscript(np.mgrid)
def mgrid(key: Any) -> Any:
    return _points(key) if isinstance(key, slice) else np.array(_filled(ogrid(key)))


@subscript(np.r_)
def along_rows(key: Any) -> Any:
    return _concatenated(key, (0, 1, -1))


@subscript(np.c_)
def along_columns(key: Any) -> Any:
    return _concatenated(key, (-1, 2, 0))


def _concatenated(key: Any, defaults: tuple[int, ...]) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    if isinstance(items[0], str):
        if items[0] in ("r", "c"):
            refuse("np.matrix is not supported", "Leave the letter out, and add an axis.")
        defaults, items = _directed(items[0], defaults), items[1:]
    axis, rank, place = defaults
    parts = [_points(each) if isinstance(each, slice) else each for each in items]
    dtype = common_dtype(parts)
    return np.concatenate([_raised(np.asarray(x, dtype), rank, place) for x in parts], axis)


@run_when_compiling
def _directed(directive: str, defaults: tuple[int, ...]) -> tuple[int, ...]:
    given = tuple(map(int, directive.split(",")))
    return given + defaults[len(given) :]


def _raised(a: Any, rank: int, place: int) -> Any:
    """`a` with at least `rank` axes. Its own begin at `place`, or end there if that is negative."""
    added = max(rank - a.ndim, 0)
    before = place if place >= 0 else place + added + 1
    return np.expand_dims(a, (*range(before), *range(before - added, 0))) if added else a
