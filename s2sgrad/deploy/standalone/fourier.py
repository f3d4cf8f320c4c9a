"""Fourier transforms, by a call back to Python through a C function."""

import ctypes
import math
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types

from s2sgrad.backends.support.numpy.fourier import fill_with_fourier
from s2sgrad.deploy.standalone.compiling import IDENTITY, kernel

_LONGEST_KIND = 16


def _array_at(address: int, shape: list[int], itemsize: int) -> Any:
    memory = (ctypes.c_char * (math.prod(shape) * itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), f"f{itemsize}").reshape(shape)


@ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64)
def _transform(words: Any, count: int) -> int:
    """Runs the transform that `fourier` has described in words. Returns whether it succeeded."""
    kind = bytes(words[:_LONGEST_KIND]).decode().rstrip("\0")
    axis, itemsize, source, target, rank, *sizes = words[_LONGEST_KIND:count]
    try:
        x = _array_at(source, sizes[:rank], itemsize)
        blank = _array_at(target, sizes[rank:], itemsize)
        fill_with_fourier(kind, x, blank, axis)
    except BaseException:
        return False
    return True


binding.add_symbol(f"fourier_{IDENTITY}", ctypes.cast(_transform, ctypes.c_void_p).value)
_call_back = types.ExternalFunction(f"fourier_{IDENTITY}", types.int64(types.intp, types.intp))


@kernel()
def fourier(kind: str, x: Any, blank: Any, axis: int) -> Any:
    x = np.ascontiguousarray(x)
    places = np.int64(x.ctypes.data), np.int64(blank.ctypes.data)
    numbers = (axis, x.itemsize, *places, x.ndim, *x.shape, *blank.shape)
    words = np.zeros(_LONGEST_KIND + len(numbers), np.int64)
    for k in range(len(kind)):
        words[k] = ord(kind[k])
    for k in range(len(numbers)):
        words[_LONGEST_KIND + k] = numbers[k]
    # Using the arrays afterwards keeps them alive until then.
    if not _call_back(words.ctypes.data, len(words)):
        raise RuntimeError("a Fourier transform failed", x.size, words[0])
    return blank
