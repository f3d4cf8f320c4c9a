"""Views that move, add, remove, reverse or divide axes."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import constant, refuse, run_when_compiling
from s2sgrad.library.numpy.dimensions import along, as_tuple, axes_of, axis_of, key_with, with_rank
from s2sgrad.library.registry import attribute, implements
from s2sgrad.primitives.proofs import is_certain

_MOST_WRITTEN_OUT = 16


@run_when_compiling
def _order_after(rearrange: str, rank: int, *arguments: Any) -> tuple[int, ...]:
    """The permutation that one of NumPy's functions makes, read off an array with no elements."""
    shape: tuple[int, ...] = getattr(np, rearrange)(np.empty(range(rank)), *arguments).shape
    return shape


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    return np.transpose(a, _order_after("swapaxes", np.ndim(a), axis1, axis2))


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    return np.transpose(a, _order_after("moveaxis", np.ndim(a), source, destination))


@implements(np.rollaxis)
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    return np.transpose(a, _order_after("rollaxis", np.ndim(a), axis, start))


@attribute("mT")
@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    return swapaxes(x, -1, -2)


def unit_axes(a: Any) -> tuple[int, ...]:
    """The axes that are known to have size 1."""
    return tuple(axis for axis, size in enumerate(a.shape) if is_certain(size == 1))


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    axes = unit_axes(a) if axis is None else axes_of(axis, a.ndim)
    for each, size in enumerate(a.shape):
        if each in axes and size != 1:
            raise ValueError("only an axis of size 1 can be squeezed out")
        if axis is None and each not in axes and size == 1:
            refuse("the rank of this squeeze depends on a computed size", "Give `axis`.")
    return a[(*key_with(0, axes, a.ndim), ...)] if axes else a


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    rank = np.ndim(a) + len(as_tuple(axis))
    return with_rank(a, rank).transpose(_order_with_new(axes_of(axis, rank), rank))


@run_when_compiling
def _order_with_new(places: tuple[int, ...], rank: int) -> tuple[int, ...]:
    return _order_after("moveaxis", rank, range(len(places)), places)


def _each(change: Any, arrays: tuple[Any, ...]) -> Any:
    changed = tuple(change(each) for each in arrays)
    return changed[0] if len(changed) == 1 else changed


@implements(np.atleast_1d)
def atleast_1d(*arys: Any) -> Any:
    return _each(lambda a: with_rank(a, 1), arys)


@implements(np.atleast_2d)
def atleast_2d(*arys: Any) -> Any:
    return _each(lambda a: with_rank(a, 2), arys)


@implements(np.atleast_3d)
def atleast_3d(*arys: Any) -> Any:
    return _each(lambda a: with_rank(a, 2)[..., None] if np.ndim(a) < 3 else np.asarray(a), arys)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = np.asarray(m)
    return m[key_with(slice(None, None, -1), axes_of(axis, m.ndim), m.ndim)]


@implements(np.flipud)
def flipud(m: Any) -> Any:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Any) -> Any:
    return flip(m, 1)


@implements(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = axes_of(axes, np.ndim(m))
    turns = constant(k % 4)
    flipped = flip(m, ((), second, (first, second), first)[turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def _divided(ary: Any, indices_or_sections: Any, axis: int, is_even: bool) -> list[Any]:
    ary, axis = np.asarray(ary), axis_of(axis, np.ndim(ary))
    size = ary.shape[axis]
    if np.ndim(indices_or_sections):
        cuts = [0, *indices_or_sections, size]
        return [ary[along(axis, slice(cuts[k], cuts[k + 1]))] for k in _parts(len(cuts) - 1)]
    sections = int(indices_or_sections)
    if is_even and size % sections:
        raise ValueError("the array does not split into equal sections")
    if sections <= 0:
        raise ValueError("the number of sections must be positive")
    each, longer = size // sections, 0 if is_even else size % sections
    return [
        ary[along(axis, slice(k * each + min(k, longer), (k + 1) * each + min(k + 1, longer)))]
        for k in _parts(sections)
    ]


def _parts(count: int) -> Any:
    """`range(count)`, unrolled if short: only a list of known length holds views, not copies."""
    return tuple(range(count)) if is_certain(count <= _MOST_WRITTEN_OUT) else range(count)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    return _divided(ary, indices_or_sections, axis, is_even=False)


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    return _divided(ary, indices_or_sections, axis, is_even=True)


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit needs two or more axes")
    return split(ary, indices_or_sections)


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return split(ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(moveaxis(x, axis, 0))
