"""What a thread of a `@cuda.jit` kernel can ask for."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.library.intrinsics import constant, this_thread, unusable
from s2sgrad.library.registry import CUDA, cuda


class Register(NamedTuple):
    """`threadIdx` and its like. `read` takes a thread's position, blocks and threads on an axis."""

    read: Any

    def along(self, axis: int) -> Any:
        thread = this_thread()
        return self.read(thread.position[axis], thread.blocks[axis], thread.threads[axis])

    @property
    def x(self) -> Any:
        return self.along(0)

    @property
    def y(self) -> Any:
        return self.along(1)

    @property
    def z(self) -> Any:
        return self.along(2)


CUDA["cuda.threadIdx"] = Register(lambda position, blocks, threads: position % threads)
CUDA["cuda.blockIdx"] = Register(lambda position, blocks, threads: position // threads)
CUDA["cuda.blockDim"] = Register(lambda position, blocks, threads: threads)
CUDA["cuda.gridDim"] = Register(lambda position, blocks, threads: blocks)
CUDA["cuda.warpsize"] = 32
CUDA["cuda.cbrt"] = math.cbrt


def _leading(axes: Any, ndim: int) -> Any:
    ndim = constant(ndim)
    if ndim not in (1, 2, 3):
        raise ValueError("a grid has one, two or three axes")
    return axes[0] if ndim == 1 else axes[:ndim]


@cuda("cuda.grid")
def grid(ndim: int) -> Any:
    return _leading(this_thread().position, ndim)


@cuda("cuda.gridsize")
def gridsize(ndim: int) -> Any:
    thread = this_thread()
    return _leading(tuple(map(operator.mul, thread.blocks, thread.threads)), ndim)


@cuda("cuda.fma")
def fma(a: Any, b: Any, c: Any) -> Any:
    return a * b + c


@cuda("cuda.selp")
def selp(predicate: Any, a: Any, b: Any) -> Any:
    return a if predicate else b


@cuda("cuda.local.array")
def local_array(shape: Any, dtype: Any, alignment: Any = None) -> Any:
    return np.empty(shape, dtype)


@cuda("cuda.const.array_like")
def constant_array(ary: Any) -> Any:
    return ary


def _atomic(combine: Any) -> Any:
    def update(ary: Any, idx: Any, val: Any) -> Any:
        if (len(idx) if isinstance(idx, tuple) else 1) != ary.ndim:
            raise TypeError("an atomic operation takes one index for each axis of its array")
        ary[idx] = combine(ary[idx], ary.dtype.type(val))
        return unusable(
            "the old value of an atomic operation, which depends on the order of the threads",
            "Leave it unused. To hand out places in an array, use np.cumsum before the launch.",
        )

    return update


CUDA["cuda.atomic.add"] = _atomic(operator.add)
CUDA["cuda.atomic.sub"] = _atomic(operator.sub)
CUDA["cuda.atomic.max"] = _atomic(max)
CUDA["cuda.atomic.min"] = _atomic(min)
