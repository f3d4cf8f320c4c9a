"""Transfers, allocation and streams, and the few functions that only CuPy has.

Compiled code has one kind of array, and runs in program order. What is left of a transfer is
whether it makes a copy.
"""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import is_on_device, moved, placed
from s2sgrad.library.registry import CUDA, DEVICE_METHODS, cuda


@cuda("cupy.asarray", "cupy.asanyarray")
def asarray(a: Any, dtype: Any = None, order: Any = None, *, blocking: bool = False) -> Any:
    return np.asarray(moved(np.asarray(a, dtype), to_device=True), order=order)


@cuda("cupy.asnumpy")
def asnumpy(a: Any, stream: Any = None, order: Any = "C", *, blocking: bool = True) -> Any:
    return np.asarray(moved(np.asarray(a), to_device=False), order=order)


def get_array_module(cupy: Any, /, *args: Any) -> Any:
    """NumPy if every argument is known to be on the host, and otherwise CuPy."""
    return np if all(is_on_device(each) is False for each in args) else cupy


@cuda("cuda.to_device")
def to_device(obj: Any, stream: Any = 0) -> Any:
    return moved(np.asarray(obj), to_device=True)


@cuda("cuda.as_cuda_array")
def as_cuda_array(obj: Any, sync: bool = True) -> Any:
    return obj


@cuda("cuda.device_array")
def device_array(shape: Any, dtype: Any = float, *, order: Any = "C", stream: Any = 0) -> Any:
    return placed(np.empty(shape, dtype, order), on_device=True)


@cuda("cuda.device_array_like")
def device_array_like(ary: Any, stream: Any = 0) -> Any:
    return placed(np.empty_like(ary), on_device=True)


def _copy_into(target: Any, source: Any) -> Any:
    if target.dtype != source.dtype:
        raise TypeError("a copy to or from the device needs arrays of one dtype")
    if target.shape != source.shape:
        raise ValueError("a copy to or from the device needs arrays of one shape")
    target[...] = source
    return target


def copy_to_host(a: Any, ary: Any = None, stream: Any = 0) -> Any:
    return placed(np.array(a), on_device=False) if ary is None else _copy_into(ary, a)


def copy_to_device(a: Any, ary: Any, stream: Any = 0) -> None:
    _copy_into(a, ary)


def get(
    a: Any, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True
) -> Any:
    return placed(np.array(a, order=order), on_device=False) if out is None else _copy_into(out, a)


DEVICE_METHODS["numba.cuda"] = DEVICE_METHODS["numba_cuda_mlir"] = {
    "copy_to_host": copy_to_host,
    "copy_to_device": copy_to_device,
}
DEVICE_METHODS["cupy"] = {"get": get, "set": copy_to_device}


def synchronize() -> None:
    pass


@cuda("cuda.stream", "cuda.default_stream", "cupy.cuda.get_current_stream")
@cuda("cupy.cuda.Stream", "cupy.cuda.Device")
class Queue:
    """A stream, or a device."""

    null: "Queue"

    def __init__(self, *options: Any, **named: Any) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def __enter__(self) -> "Queue":
        return self

    def __exit__(self, *error: Any) -> None:
        pass


Queue.null = Queue()

CUDA["cuda.pinned_array"] = np.empty
CUDA["cuda.pinned_array_like"] = np.empty_like
CUDA["cupyx.scatter_add"] = np.add.at
CUDA["cupyx.scatter_max"] = np.maximum.at
CUDA["cupyx.scatter_min"] = np.minimum.at
