"""Translates reads of `array[key]` and assignments to it."""

from typing import Any

import numpy as np

from s2sgrad.frontend.arrays import zero_dimensional
from s2sgrad.frontend.arrays.fancy_indexing import check_mask, is_fancy, split
from s2sgrad.frontend.arrays.mixed import check_index
from s2sgrad.frontend.arrays.operands import broadcast_into, integer, operand
from s2sgrad.frontend.arrays.positions import position, span
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import as_number, class_of, describe, number_type
from s2sgrad.frontend.values.symbolic import Array, viewed
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.nodes import BOOL, Value
from s2sgrad.primitives.gathering import index_shape
from s2sgrad.primitives.indexing import Selector, Span
from s2sgrad.primitives.layout import transpose
from s2sgrad.primitives.logic import select


def is_copied_by(cx: Context, container: Any, key: Any) -> bool:
    return class_of(container) is np.ndarray and any(map(is_fancy, _keys(cx, key)))


def read_array(cx: Context, array: Array, key: Any) -> Any:
    if is_copied_by(cx, array, key):
        subscript = split(cx, _keys(cx, key), array.rank)
        part = subarray(cx, array, subscript.basic)
        pick = subscript.pick(cx, cx.state.shape(part))
        return cx.wrap(transpose(cx.read(part, pick), order=subscript.order(pick, part.rank)))
    part = subarray(cx, array, key)
    if part.rank:
        return part
    if not any(each is Ellipsis for each in _keys(cx, key)):
        return cx.wrap(cx.read(part))
    return zero_dimensional.view(cx, cx.read(part), part)


def read_number(cx: Context, scalar: Any, key: Any) -> Any:
    """Indexes a NumPy scalar, which behaves as an array without axes."""
    keys = _keys(cx, key)
    if not keys:
        return cx.wrap(operand(cx, scalar))
    if all(each is Ellipsis for each in keys):
        return cx.call(np.asarray, scalar)
    for k, each in enumerate(keys):
        if each is None or (number_type(each) or [None])[0] == BOOL:
            keys[k] = slice(None) if each is None else [each]
            return read_array(cx, zero_dimensional.as_vector(cx, scalar), tuple(keys))
    cx.fail(IndexError, f"{describe(scalar)} is not subscriptable")


def write_array(cx: Context, array: Array, key: Any, obj: Any) -> None:
    if is_copied_by(cx, array, key):
        write_picked(cx, array, key, obj)
    else:
        assign_array(cx, subarray(cx, array, key), obj)


def assign_array(cx: Context, array: Array, obj: Any) -> None:
    """`array[...] = obj`"""
    value = operand(cx, obj, array.dtype)
    if value.rank and not array.rank:
        cx.fail(ValueError, "setting an array element with a sequence")
    cx.write(array, broadcast_into(cx, value, cx.state.shape(array)))


def write_picked(cx: Context, array: Array, key: Any, obj: Any, adds: bool = False) -> None:
    """`array[key] = obj`, or `np.add.at(array, key, obj)`."""
    subscript = split(cx, _keys(cx, key), array.rank)
    part, value = subarray(cx, array, subscript.basic), operand(cx, obj, array.dtype)
    shape, masks = cx.state.shape(part), list(subscript.indices.values())
    if [(each.dtype, each.rank) for each in masks] == [(BOOL, part.rank)] and not (
        value.rank or adds
    ):
        check_mask(cx, masks[0], shape)
        cx.write(part, select(masks[0], value, cx.read(part)))
        return
    pick = subscript.pick(cx, shape, adds)
    order = subscript.order(pick, part.rank)
    sizes = [*index_shape(pick.indices), *(n for k, n in enumerate(shape) if k not in pick.axes)]
    value = broadcast_into(cx, value, [sizes[axis] for axis in order])
    if value.rank:
        value = transpose(value, order=tuple(map(order.index, range(len(order)))))
    cx.write(part, value, pick)


def _keys(cx: Context, key: Any) -> list[Any]:
    return [as_number(cx.definite(each)) for each in (key if isinstance(key, tuple) else [key])]


def subarray(cx: Context, array: Array, key: Any) -> Array:
    keys = _keys(cx, key)
    used = sum(each is not None and each is not Ellipsis for each in keys)
    if used > array.rank:
        cx.fail(IndexError, f"too many indices: the array has {array.rank} axes, and got {used}")
    gaps = [k for k, each in enumerate(keys) if each is Ellipsis] or [len(keys)]
    if gaps[1:]:
        cx.fail(IndexError, "an index can only have a single ellipsis ('...')")
    keys[gaps[0] : gaps[0] + 1] = [slice(None)] * (array.rank - used)
    real = [each for each in keys if each is not None]
    shape = cx.state.shape(array)
    picks = [_selector(cx, each, size) for each, size in zip(real, shape, strict=True)]
    for axis, pick in zip(array.view.axes, picks, strict=True):
        if axis is None and isinstance(pick, Span):
            problem = "a slice that leaves nothing of an axis made by None is not supported"
            cx.require_supported(pick.length > 0, problem, "Slice first, then add the axis.")
    view = array.view.narrowed(picks)
    remaining = iter(view.axes)
    axes = [
        None if each is None else next(remaining)
        for each in keys
        if each is None or isinstance(each, slice)
    ]
    return viewed(array.cell, View(view.selectors, tuple(axes)))


def _selector(cx: Context, key: Any, size: Value) -> Selector:
    if isinstance(key, slice):
        return span(cx, key, size)
    check_index(cx, key)
    return position(cx, integer(cx, key, "an index", IndexError), size)
