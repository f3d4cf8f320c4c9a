"""Intrinsics for the current CUDA thread, and for whether Python would have an array on a GPU."""

from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import DeviceArray
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import leaves, map_leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.values.symbolic import Array, Cell, Conflict
from s2sgrad.library import intrinsics

intrinsic(intrinsics.unusable)(lambda cx, description, remedy: Conflict(description, remedy=remedy))


@intrinsic(intrinsics.as_thread)
def as_thread(cx: Context, thread: Any, kernel: Any, arguments: Any) -> Any:
    if cx.gpu.thread is not None:
        raise UnsupportedError(
            "a launch inside a kernel is not supported", "Call it as a device function."
        )
    cx.gpu.thread = thread
    try:
        return cx.call(kernel, *arguments)
    finally:
        cx.gpu.thread = None


@intrinsic(intrinsics.this_thread)
def this_thread(cx: Context) -> Any:
    if cx.gpu.thread is None:
        raise UnsupportedError(
            "only a thread of a kernel has a place in a grid, and this code was not launched",
            "Differentiate a function that launches it: kernel[blocks, threads](...).",
        )
    return cx.gpu.thread


@intrinsic(intrinsics.placed)
def placed(cx: Context, obj: Any, on_device: bool) -> Any:
    cx.gpu.on_device |= {each.cell.owner: on_device for each in _arrays(obj)}
    return obj


@intrinsic(intrinsics.is_on_device)
def is_on_device(cx: Context, obj: Any) -> bool | None:
    if not (arrays := _arrays(obj)):
        return None if _may_compute_on_device(cx) else False
    cell = arrays[0].cell.owner
    if (side := _known_side(cx, cell)) is not None:
        return side
    is_in_doubt = _may_compute_on_device(cx) or any(
        cx.gpu.on_device.get(each) for each in cx.state.overlapping(cell)
    )
    return None if is_in_doubt else False


@intrinsic(intrinsics.moved)
def moved(cx: Context, obj: Any, to_device: bool) -> Any:
    side = is_on_device(cx, obj)

    def copied(part: Any) -> Any:
        if not isinstance(part, Array):
            return part
        copy = cx.call(np.copy, part)
        if side is None:
            cx.state.add_copy(copy, part)
        return copy

    return obj if side is to_device else placed(cx, map_leaves(copied, obj), to_device)


def _arrays(obj: Any) -> list[Array]:
    return [each for each in leaves(obj) if isinstance(each, Array)]


def _known_side(cx: Context, cell: Cell) -> bool | None:
    fetch = cx.inputs.array_getters().get(cell)
    if fetch is None:
        return cx.gpu.on_device.get(cell)
    if cx.settings.frozen_for:
        return False
    side = isinstance(fetch(cx.settings.call), DeviceArray)
    # The fast path passes no call, and tests the class of each array itself.
    cx.captures.guards[fetch, DeviceArray] = (
        (lambda call: side if call is None else isinstance(fetch(call), DeviceArray)),
        side,
    )
    return side


def _may_compute_on_device(cx: Context) -> bool:
    """Whether a computed array may be on a GPU. Numba's own device arrays have no arithmetic."""
    return cx.gpu.uses_cupy or any(_known_side(cx, each) for each in cx.inputs.cells.values())
