"""Operations that change the spatial sizes, and have no parameters."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from s2sgrad.core.roles import SETTING
from s2sgrad.library.numpy.dimensions import along
from s2sgrad.nn.checks import Check, PerAxis, as_floats
from s2sgrad.nn.windows import interior, padded_sizes, with_zeros


def zero_pad(x: Any, padding: Any) -> Any:
    """`padding` is an integer, or `(before, after)` for each spatial axis."""
    return _zero_pad("zero_pad", x, padding)


def upsample(x: Any, size: PerAxis) -> Any:
    """Repeats each element `size` times along each spatial axis."""
    return _upsample("upsample", x, size)


@dataclass(eq=False)
class ZeroPadding:
    padding: Any = field(metadata=SETTING)

    def __call__(self, x: Any) -> Any:
        return _zero_pad("ZeroPadding", x, self.padding)


@dataclass(eq=False)
class UpSampling:
    size: PerAxis = field(metadata=SETTING)

    def __call__(self, x: Any) -> Any:
        return _upsample("UpSampling", x, self.size)


def _zero_pad(name: str, x: Any, padding: Any) -> Any:
    x = np.asarray(x)
    check = Check(name, x)
    return with_zeros(x, check.pairs("padding", padding, check.spatial_rank()))


def _upsample(name: str, x: Any, size: PerAxis) -> Any:
    x = np.asarray(x)
    check = Check(name, x)
    for axis, times in enumerate(check.settings("size", size, check.spatial_rank()), 1):
        x = x[along(axis, np.arange(x.shape[axis] * times) // times)]
    return x


def resize_bilinear(x: Any, size: PerAxis, align_corners: bool = False) -> Any:
    """Linear interpolation along each spatial axis, with no antialiasing.

    The outer edges of the two grids meet; with `align_corners`, their outermost centres do.
    """
    (x,) = as_floats(x)
    check = Check("resize_bilinear", x)
    for axis, new in enumerate(check.per_axis("size", size, check.spatial_rank()), 1):
        old = x.shape[axis]
        check.that(old > 0, "a spatial axis is empty")
        if align_corners:
            places = np.arange(new) * (old - 1) / max(new - 1, 1)
        else:
            places = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        below = places.astype(np.int64)
        share = (places - below).astype(x.dtype).reshape(new, *(1,) * (x.ndim - axis - 1))
        low, high = x[along(axis, below)], x[along(axis, np.ceil(places).astype(np.int64))]
        x = low + share * (high - low)
    return x


def space_to_batch(x: Any, block_shape: PerAxis, paddings: Any) -> Any:
    """Pads with zeros, and makes a batch of its own from each position within a block."""
    x = np.asarray(x)
    check, block = _blocks("space_to_batch", x, block_shape)
    rank, pads = len(block), check.pairs("paddings", paddings, len(block))
    space, rest = padded_sizes(x.shape[1 : 1 + rank], pads), x.shape[1 + rank :]
    for size, each in zip(space, block, strict=True):
        check.that(size % each == 0, f"the block does not divide the padded sizes {space}")
    counts = tuple(size // each for size, each in zip(space, block, strict=True))
    split = with_zeros(x, pads).reshape(len(x), *_interleaved(counts, block), *rest)
    moved = np.moveaxis(split, _even_axes(rank), tuple(range(rank)))
    return moved.reshape(math.prod(block) * len(x), *counts, *rest)


def batch_to_space(x: Any, block_shape: PerAxis, crops: Any) -> Any:
    """The inverse of `space_to_batch`."""
    x = np.asarray(x)
    check, block = _blocks("batch_to_space", x, block_shape)
    rank, cuts = len(block), check.pairs("crops", crops, len(block))
    check.that(len(x) % math.prod(block) == 0, "the batch is no multiple of the block's size")
    batch, counts, rest = len(x) // math.prod(block), x.shape[1 : 1 + rank], x.shape[1 + rank :]
    space = tuple(count * each for count, each in zip(counts, block, strict=True))
    kept = tuple(size - before - after for size, (before, after) in zip(space, cuts, strict=True))
    check.that(min(kept) >= 0, f"crops={crops} is more than the sizes {space}")
    split = x.reshape(*block, batch, *counts, *rest)
    moved = np.moveaxis(split, tuple(range(rank)), _even_axes(rank))
    return moved.reshape(batch, *space, *rest)[interior(kept, cuts)].copy()


def _blocks(name: str, x: Any, block_shape: PerAxis) -> tuple[Check, tuple[int, ...]]:
    check = Check(name, x, "the block", block_shape)
    rank = len(block_shape) if np.ndim(block_shape) else check.spatial_rank()
    check.that(0 < rank < x.ndim, "the input needs a batch axis, and one for each of the block's")
    return check, check.settings("block_shape", block_shape, rank)


def _interleaved(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for pair in zip(first, second, strict=True) for size in pair)


def _even_axes(count: int) -> tuple[int, ...]:
    """Where the axes within a block lie, in `(batch, count, block, count, block, ...)`."""
    return tuple(range(2, 2 * count + 1, 2))
