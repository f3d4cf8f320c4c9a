"""Where the windows of a convolution or a pooling lie, for any number of spatial axes."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.numpy.dimensions import strides_of
from s2sgrad.nn.checks import Check, PerAxis

Sizes = tuple[int, ...]


class Windows:
    """Space is padded and made one flat axis. Window `p` then covers `corners[p] + offsets`."""

    def __init__(
        self,
        check: Check,
        space: Sizes,
        size: Sizes,
        strides: PerAxis,
        padding: str,
        dilations: PerAxis = 1,
    ) -> None:
        check.that(padding in ("valid", "same"), f"padding={padding!r} is not 'valid' or 'same'")
        strides = check.settings("strides", strides, len(space))
        dilations = check.settings("dilations", dilations, len(space))
        self.space, self.is_padded = space, padding == "same"
        self.counts: Sizes = ()
        self.pads: tuple[tuple[int, int], ...] = ()
        for length, taps, stride, dilation in zip(space, size, strides, dilations, strict=True):
            check.that(length > 0 and taps > 0, "a spatial axis is empty")
            extent = (taps - 1) * dilation + 1
            if self.is_padded:
                # TensorFlow's rule: an odd amount leaves the extra place at the end.
                count = (length - 1) // stride + 1
                extra = max((count - 1) * stride + extent - length, 0)
            else:
                check.that(extent <= length, "with padding='valid', no whole window fits")
                count, extra = (length - extent) // stride + 1, 0
            self.counts = (*self.counts, count)
            self.pads = (*self.pads, (extra // 2, extra - extra // 2))
        self.padded = padded_sizes(space, self.pads)
        self.places = math.prod(self.padded)
        self.corners = _lattice(self.counts, strides, self.padded)
        self.offsets = _lattice(size, dilations, self.padded)

    def flattened(self, x: Any) -> Any:
        """From `(batch, *space, channels)` to `(batch, places, channels)`."""
        return flat(with_zeros(x, self.pads) if self.is_padded else x)

    def gathered(self, x: Any) -> Any:
        """From `(batch, places, channels)` to `(batch, windows, taps, channels)`."""
        return x[:, self.corners[:, None] + self.offsets]

    def cropped(self, x: Any) -> Any:
        """The transpose of `flattened`."""
        x = unflat(x, self.padded)
        return x[interior(self.space, self.pads)] if self.is_padded else x


def _lattice(counts: Sizes, steps: Sizes, space: Sizes) -> Any:
    """The places of a regular grid, in row-major order."""
    numbers = np.arange(math.prod(counts))
    places: Any = 0
    for count, run, step, stride in zip(
        counts, strides_of(counts), steps, strides_of(space), strict=True
    ):
        places = places + numbers // run % count * (step * stride)
    return places


def flat(x: Any) -> Any:
    return x.reshape(len(x), math.prod(x.shape[1:-1]), x.shape[-1])


def unflat(x: Any, space: Sizes) -> Any:
    return x.reshape(len(x), *space, x.shape[-1])


def padded_sizes(space: Sizes, pads: Any) -> Sizes:
    return tuple(before + size + after for size, (before, after) in zip(space, pads, strict=True))


def interior(space: Sizes, pads: Any) -> tuple[slice, ...]:
    """The key of what lies inside the padding of the axes that follow the batch's."""
    spans = (slice(before, before + size) for size, (before, _) in zip(space, pads, strict=True))
    return slice(None), *spans


def with_zeros(x: Any, pads: Any) -> Any:
    space, rest = x.shape[1 : 1 + len(pads)], x.shape[1 + len(pads) :]
    padded = np.zeros((len(x), *padded_sizes(space, pads), *rest), x.dtype)
    padded[interior(space, pads)] = x
    return padded
