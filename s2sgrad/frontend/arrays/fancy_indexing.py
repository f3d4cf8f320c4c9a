"""Translates advanced indexing: subscripts with arrays, lists or masks in them."""

from dataclasses import dataclass
from typing import Any

from s2sgrad.frontend.arrays.operands import broadcast_together, is_array_like, operand
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import number_type
from s2sgrad.frontend.values.picks import Pick
from s2sgrad.ir.nodes import BOOL, INT, Value, known
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import element_count
from s2sgrad.primitives.gathering import index_shape, leading_axes, nonzero
from s2sgrad.primitives.indexing import unraveled
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.logic import equal, select
from s2sgrad.primitives.reductions import total


def is_fancy(key: Any) -> bool:
    kind = number_type(key)
    return is_array_like(key) or (kind is not None and kind[0] == BOOL)


@dataclass
class Subscript:
    """A subscript in two steps: `basic` gives a view, and `indices` then apply to its axes."""

    basic: tuple[Any, ...]
    indices: dict[int, Value]  # By their first axis, since a mask may span several.
    is_adjacent: bool

    def pick(self, cx: Context, shape: list[Value], adds: bool = False) -> Pick:
        found: dict[int, Value] = {}
        for first, index in self.indices.items():
            if index.dtype == BOOL:
                check_mask(cx, index, shape[first:])
                found |= enumerate(unraveled(set_positions(index), index.shape), first)
            else:
                found[first] = _wrapped(cx, index, shape[first])
        indices = broadcast_together(cx, list(found.values()), IndexError)
        return Pick(tuple(found), tuple(indices), adds)

    def order(self, pick: Pick, rank: int) -> tuple[int, ...]:
        """For each axis of NumPy's result, the axis of the pick's part. `rank` is the view's."""
        picked = len(index_shape(pick.indices))
        lead = leading_axes(pick.axes) if self.is_adjacent and pick.axes else 0
        others = range(picked, picked + rank - len(pick.axes))
        return (*others[:lead], *range(picked), *others[lead:])


def split(cx: Context, keys: list[Any], rank: int) -> Subscript:
    values = {k: _index(cx, key) for k, key in enumerate(keys) if is_fancy(key) or number_type(key)}
    widths = [
        values[k].rank
        if k in values and values[k].dtype == BOOL
        else int(key is not None and key is not ...)
        for k, key in enumerate(keys)
    ]
    basic: list[Any] = []
    indices, axis = {}, 0
    for k, key in enumerate(keys):
        if k in values:
            indices[axis] = values[k] if widths[k] else operand(cx, [key])
        basic += [key] if k not in values else [slice(None)] * widths[k] or [None]
        axis += rank - sum(widths) if key is ... else max(widths[k], 1)
    return Subscript(tuple(basic), indices, not values or max(values) - min(values) < len(values))


def _index(cx: Context, key: Any) -> Value:
    value = operand(cx, key)
    is_empty = value.rank and known(element_count(value)) == 0
    if value.is_float and not is_empty:
        cx.fail(IndexError, "arrays used as indices must be of integer (or boolean) type")
    return value if value.dtype == BOOL else convert(value, dtype=INT)


def check_mask(cx: Context, mask: Value, shape: list[Value]) -> None:
    message = "a boolean index of size {} does not match an axis of size {}"
    for own, size in zip(mask.shape, shape, strict=False):
        cx.require(equal(own, size), IndexError, message, own, size)


def set_positions(mask: Value) -> Value:
    """`np.flatnonzero(mask)`"""
    count = total(convert(mask, dtype=INT)).called("count")
    return nonzero(reshape(mask, element_count(mask)), count)


def _wrapped(cx: Context, index: Value, size: Value) -> Value:
    if cx.settings.options.boundscheck:
        outside = convert((index < -size) | (index >= size), dtype=INT)
        message = "an index is out of bounds for an axis of size {}"
        cx.require(equal(total(outside), 0), IndexError, message, size)
    return select(index < 0, index + size, index)
