"""A real GPU. CuPy owns memory, streams, libraries and launches. Only this touches the driver."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from s2sgrad.backends.cuda.compiler import cubin_for
from s2sgrad.backends.cuda.devices import Libraries
from s2sgrad.backends.cuda_support.language import Kernel
from s2sgrad.core.errors import DeviceError

_SCALARS = {"float32": np.float32, "float64": np.float64, "int64": np.int64}


@functools.cache
def real_device() -> "Gpu":
    if not (find_spec("cupy") and find_spec("numba_cuda_mlir")):
        raise DeviceError(
            "the cuda target needs CuPy and numba-cuda-mlir: pip install 's2sgrad[cuda]'"
        )
    cupy = import_module("cupy")
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(f"the cuda target found no usable GPU ({error})") from None
    return Gpu(cupy)


class Gpu:
    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.empty, self.zeros = cupy.empty, cupy.zeros

    def selected(self, number: int | None) -> AbstractContextManager[Any]:
        device: AbstractContextManager[Any] = self.cupy.cuda.Device(number)
        return device

    def memory(self) -> int:
        return int(self.cupy.cuda.Device().mem_info[1])

    def upload(self, array: Any) -> Any:
        return self.cupy.asarray(array)

    def download(self, array: Any) -> Any:
        return array.get()

    def wait(self) -> None:
        self.cupy.cuda.get_current_stream().synchronize()

    def adopt(self, foreign: Any) -> Any:
        if isinstance(foreign, self.cupy.ndarray):
            return foreign
        # PyTorch exports no tensor that it is tracking.
        return self.cupy.from_dlpack(foreign.detach() if hasattr(foreign, "detach") else foreign)

    def launch(
        self, kernel: Kernel, blocks: int, size: int, arguments: Sequence[Any], *, cache: bool
    ) -> None:
        number = self.cupy.cuda.runtime.getDevice()
        if number not in kernel.loaded:
            capability = self.cupy.cuda.Device(number).compute_capability
            cubin, entry = cubin_for(kernel, f"sm_{capability}", cache=cache)
            module = self.cupy.cuda.Module()
            module.load(cubin)
            kernel.loaded[number] = module.get_function(entry)
        # CuPy checks no signature: an array goes as its address, and a scalar by its dtype.
        pairs = zip(kernel.types, arguments, strict=True)
        exact = tuple(x if kind[-1] == "*" else _SCALARS[kind](x) for kind, x in pairs)
        kernel.loaded[number]((blocks,), (size,), exact)

    def gemm(self, result: Any, left: Any, right: Any, adds: bool) -> None:
        import_module("cupy.cublas").gemm("N", "N", left, right, result, 1.0, float(adds))

    @functools.cached_property
    def libraries(self) -> Libraries:
        linalg, fft = (import_module(f"cupyx.scipy.{name}") for name in ("linalg", "fft"))
        raising = functools.partial(import_module("cupyx").errstate, linalg="raise")
        return Libraries(self.cupy, linalg, fft, raising)

    def call(self, routine: Callable[..., Any], *arguments: Any) -> Any:
        result = routine(self.libraries, *arguments)
        return None if result is None else self.cupy.ascontiguousarray(result)
