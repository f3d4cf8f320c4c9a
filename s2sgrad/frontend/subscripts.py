"""`a[...]`, to read and to assign."""

import operator
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.branches import branch
from s2sgrad.frontend.context import Context, StartOver
from s2sgrad.frontend.fancy_indexing import check_mask, is_fancy, split
from s2sgrad.frontend.operands import broadcast_into, integer, operand, type_of
from s2sgrad.frontend.values import Array, Maybe, Number, describe, is_static, number_type, promoted
from s2sgrad.frontend.views import View
from s2sgrad.ir.dataflow import closure
from s2sgrad.ir.nodes import BOOL, ONE, ZERO, Value, const, known
from s2sgrad.library.registry import SUBSCRIPTS
from s2sgrad.primitives.checks import in_bounds, wrap
from s2sgrad.primitives.gathering import index_shape
from s2sgrad.primitives.indexing import Selector, Span, load
from s2sgrad.primitives.layout import transpose
from s2sgrad.primitives.logic import equal, maximum, minimum, not_equal, select

MOST_UNROLLED = 256


def is_copied_by(cx: Context, container: Any, key: Any) -> bool:
    return isinstance(container, Array) and any(map(is_fancy, _keys(cx, key)))


def get_item(cx: Context, container: Any, key: Any) -> Any:
    if id(container) in SUBSCRIPTS:
        return cx.call(SUBSCRIPTS[id(container)], key)
    if is_copied_by(cx, container, key):
        subscript = split(cx, _keys(cx, key), container.rank)
        part = subarray(cx, container, subscript.basic)
        pick = subscript.pick(cx, cx.state.shape(part))
        return cx.wrap(transpose(cx.read(part, pick), order=subscript.order(pick, part.rank)))
    if isinstance(container, Array):
        part = subarray(cx, container, key)
        if part.rank:
            return part
        if not any(each is Ellipsis for each in _keys(cx, key)):
            return cx.wrap(cx.read(part))
        view = Number(cx.read(part), weak=False)
        view.is_array, view.viewed = True, (part.cell, cx.state.root(part.cell))
        return view
    if isinstance(container, tuple | list) and isinstance(key, Number):
        return _pick(cx, container, key)
    if not is_static(key) and isinstance(container, tuple | list | dict):
        parts = [key.start, key.stop, key.step] if isinstance(key, slice) else [key]
        needs_constant(cx, parts, f"this key to {describe(container)}")
    if isinstance(container, tuple | list | dict | str | range) or container is np.s_:
        return cx.on_constants(operator.getitem, container, key)
    if container is None or number_type(container):
        is_numpy = container is not None and not type_of(cx, container)[1]
        if is_numpy and any(each is None for each in _keys(cx, key)):
            keys = _keys(cx, key)
            keys.remove(None)
            return get_item(cx, cx.wrap(operand(cx, [container])), tuple(keys))
        if is_numpy and (key == () or key is Ellipsis):
            return cx.wrap(operand(cx, container)) if key == () else container
        cx.fail(
            IndexError if is_numpy else TypeError, f"{describe(container)} is not subscriptable"
        )
    raise UnsupportedError(
        f"indexing {describe(container)} is not supported", "Pass its data as a NumPy array."
    )


def set_item(cx: Context, container: Any, key: Any, thing: Any) -> None:
    if is_copied_by(cx, container, key):
        write_picked(cx, container, key, thing)
    elif isinstance(container, Array):
        assign_array(cx, subarray(cx, container, key), thing)
    elif isinstance(container, tuple | str | None) or (
        number_type(container) and not getattr(container, "is_array", False)
    ):
        cx.fail(TypeError, f"{describe(container)} does not support item assignment")
    else:
        raise UnsupportedError(
            f"assigning to an item of {describe(container)} is not supported",
            "Keep the values in a NumPy array.",
        )


def assign_array(cx: Context, array: Array, thing: Any) -> None:
    """`array[...] = thing`"""
    value = operand(cx, thing, array.dtype)
    if value.rank and not array.rank:
        cx.fail(ValueError, "setting an array element with a sequence")
    cx.write(array, broadcast_into(cx, value, cx.state.shape(array)))


def write_picked(cx: Context, array: Array, key: Any, thing: Any, adds: bool = False) -> None:
    """`array[key] = thing`, or `np.add.at(array, key, thing)`."""
    subscript = split(cx, _keys(cx, key), array.rank)
    part, value = subarray(cx, array, subscript.basic), operand(cx, thing, array.dtype)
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
    return [cx.definite(each) for each in (key if isinstance(key, tuple) else [key])]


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
    return Array(array.cell, View(view.selectors, tuple(axes)))


def _selector(cx: Context, key: Any, size: Value) -> Selector:
    key = cx.definite(key)
    if isinstance(key, slice):
        return _span(cx, key, size)
    return position(cx, integer(cx, key, "an index", IndexError), size)


def position(cx: Context, index: Value, size: Value) -> Value:
    if cx.boundscheck or known(in_bounds(index, size)) is False:
        message = "index {} is out of bounds for an axis of size {}"
        cx.require(in_bounds(index, size), IndexError, message, index, size)
    return wrap(index, size)


def _span(cx: Context, key: slice, size: Value) -> Span | None:
    if key.start is None and key.stop is None and key.step is None:
        return None
    step = ONE if key.step is None else integer(cx, key.step, "a slice step")
    cx.require(not_equal(step, 0), ValueError, "slice step cannot be zero")
    ascends = step > 0
    low, high = select(ascends, 0, const(-1)), select(ascends, size, size - 1)

    def clipped(bound: Any, default: Value) -> Value:
        if bound is None:
            return default
        if isinstance(bound, Maybe):
            return select(bound.present, clipped(bound.value, default), default)
        value = integer(cx, bound, "a slice bound")
        return select(value < 0, maximum(value + size, low), minimum(value, high))

    start = clipped(key.start, select(ascends, low, high))
    stop = clipped(key.stop, select(ascends, high, low))
    return Span(start, range_length(start, stop, step), step)


def range_length(start: Value, stop: Value, step: Value) -> Value:
    ascends = step > 0
    distance, stride = select(ascends, stop - start, start - stop), select(ascends, step, -step)
    return maximum((distance - 1) // stride + 1, ZERO)


def _pick(cx: Context, items: tuple[Any, ...] | list[Any], key: Number) -> Any:
    kinds = [number_type(each) for each in items]
    are_alike = len({(x.dtype, x.rank) if isinstance(x, Array) else id(x) for x in items}) == 1
    if None in kinds or len(set(kinds)) > 1:
        _unroll_for(cx, [key], most=len(items) if are_alike else MOST_UNROLLED)
    if None in kinds and not are_alike:
        needs_constant(cx, [key], f"an index into {describe(items)} of mixed kinds")
    at = position(cx, integer(cx, key, "an index"), const(len(items)))

    def choose(k: int) -> Any:
        if k + 1 == len(items):
            return items[k]
        return branch(cx, equal(at, k), lambda: items[k], lambda: choose(k + 1))

    if None in kinds:
        return choose(0)
    dtype, weak = promoted([kind for kind in kinds if kind])
    return cx.wrap(load(operand(cx, items, dtype), [at]), weak)


def _unroll_for(cx: Context, things: list[Any], most: int = MOST_UNROLLED) -> None:
    """Start over with a loop unrolled, if its counter keeps `things` from being constant."""
    values = [each.value for each in things if isinstance(each, Number)]
    sources = closure(values, lambda value: value.op.operands if value.op else [])
    for loop, counter, count in cx.countable_loops:
        if counter in sources and count <= most:
            cx.findings.unrolled.add(loop)
            raise StartOver


def needs_constant(cx: Context, things: list[Any], what: str) -> None:
    if not is_static(things):
        _unroll_for(cx, things)
        raise UnsupportedError(
            f"{what} has to be known when compiling",
            "Write it as a constant in the function, or keep the data in a NumPy array.",
        )
