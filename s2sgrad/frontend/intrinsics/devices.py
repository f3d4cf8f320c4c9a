"""Which thread of a kernel is running, and on which side of the bus an array would be."""

from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import DeviceArray
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves, map_leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.things.values import Array, Cell, Conflict
from s2sgrad.library import markers

intrinsic(markers.unusable)(lambda cx, description, remedy: Conflict(description, remedy=remedy))


@intrinsic(markers.as_thread)
def as_thread(cx: Context, thread: Any, kernel: Any, arguments: Any) -> Any:
    if cx.thread is not None:
        raise UnsupportedError(
            "a launch inside a kernel is not supported", "Call it as a device function."
        )
    cx.thread = thread
    try:
        return cx.call(kernel, *arguments)
    finally:
        cx.thread = None


@intrinsic(markers.this_thread)
def this_thread(cx: Context) -> Any:
    if cx.thread is None:
        raise UnsupportedError(
            "only a thread of a kernel has a place in a grid, and this code was not launched",
            "Differentiate a function that launches it: kernel[blocks, threads](...).",
        )
    return cx.thread


@intrinsic(markers.placed)
def placed(cx: Context, thing: Any, on_device: bool) -> Any:
    cx.on_device |= {each.cell.owner: on_device for each in _arrays(thing)}
    return thing


@intrinsic(markers.is_on_device)
def is_on_device(cx: Context, thing: Any) -> bool | None:
    if not (arrays := _arrays(thing)):
        return None if _may_compute_on_device(cx) else False
    cell = arrays[0].cell.owner
    if (side := _known_side(cx, cell)) is not None:
        return side
    is_in_doubt = _may_compute_on_device(cx) or any(
        cx.on_device.get(each) for each in cx.state.overlapping(cell)
    )
    return None if is_in_doubt else False


@intrinsic(markers.moved)
def moved(cx: Context, thing: Any, to_device: bool) -> Any:
    side = is_on_device(cx, thing)

    def copied(part: Any) -> Any:
        if not isinstance(part, Array):
            return part
        copy = cx.call(np.copy, part)
        if side is None:
            cx.state.tie(copy.cell, cx.state.overlapping(part.cell))
        return copy

    return thing if side is to_device else placed(cx, map_leaves(copied, thing), to_device)


def _arrays(thing: Any) -> list[Array]:
    return [each for each in leaves(thing) if isinstance(each, Array)]


def _known_side(cx: Context, cell: Cell) -> bool | None:
    fetch = cx.array_getters().get(cell)
    if fetch is None:
        return cx.on_device.get(cell)
    if cx.settings.frozen_for:
        return False
    side = isinstance(fetch(cx.settings.call), DeviceArray)
    # A shortcut passes no call, and tests the class of each array itself.
    cx.captures.guards[fetch, DeviceArray] = (
        (lambda call: side if call is None else isinstance(fetch(call), DeviceArray)),
        side,
    )
    return side


def _may_compute_on_device(cx: Context) -> bool:
    """Numba's arrays have no arithmetic, so only other libraries' give rise to more."""
    return cx.computes_on_device or any(_known_side(cx, each) for each in cx.cells.values())
