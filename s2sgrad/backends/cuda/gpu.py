"""A real GPU. CuPy owns memory, streams, libraries and launches. Only this touches the driver."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np

from s2sgrad.backends.cuda.compiler import ENTRY, capability_of
from s2sgrad.backends.cuda.cubins import cubin_for
from s2sgrad.backends.cuda.cublas import Cublas
from s2sgrad.backends.cuda.devices import Libraries
from s2sgrad.backends.support.cuda.language import Kernel
from s2sgrad.core.device_arrays import untracked
from s2sgrad.core.errors import DeviceError

_UNCHANGED = nullcontext()
_SCALARS = {"float32": np.float32, "float64": float, "int64": int}


@functools.cache
def real_device() -> "Gpu":
    if not find_spec("cupy"):
        raise DeviceError("the cuda target needs CuPy: pip install 's2sgrad[cuda]'")
    cupy = import_module("cupy")
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(f"the cuda target found no usable GPU ({error})") from None
    return Gpu(cupy)


class Gpu:
    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.empty, self.number = cupy.ndarray, cupy.cuda.runtime.getDevice
        self.handles: dict[int, Cublas] = {}

    def selected(self, number: int | None) -> AbstractContextManager[Any]:
        return _UNCHANGED if number in (None, self.number()) else self.cupy.cuda.Device(number)

    def on_stream(self, address: int) -> AbstractContextManager[Any]:
        """A context in which work goes to that stream of another library."""
        foreign = SimpleNamespace(__cuda_stream__=lambda: (0, address))
        stream: AbstractContextManager[Any] = self.cupy.cuda.Stream.from_external(foreign)
        return stream

    def memory(self) -> int:
        unused = self.cupy.get_default_memory_pool().free_bytes()
        return int(self.cupy.cuda.runtime.memGetInfo()[0] + unused)

    def upload(self, array: Any) -> Any:
        target = self.empty(array.shape, array.dtype)
        target.set(array)
        return target

    def download(self, array: Any) -> Any:
        return array.get()

    def write(self, words: Any, contents: Any) -> None:
        words.data.copy_from_host_async(contents.ctypes.data, contents.nbytes)

    def wait(self) -> None:
        self.cupy.cuda.get_current_stream().synchronize()

    def adopt(self, foreign: Any) -> Any:
        if isinstance(foreign, self.cupy.ndarray):
            return foreign
        if not hasattr(foreign, "__dlpack__"):
            return self.cupy.asarray(foreign)
        return self.cupy.from_dlpack(untracked(foreign))

    def packed(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype, order="C", copy=False)

    def load(self, kernel: Kernel, *, cache: bool) -> Callable[[int, int, Sequence[Any]], None]:
        architecture = f"sm_{self.cupy.cuda.Device().compute_capability}"
        capability_of(architecture)
        module = self.cupy.cuda.Module()
        module.load(cubin_for(kernel, architecture, cache=cache))
        function = module.get_function(ENTRY)
        # CuPy checks no signature: an array goes as its address, and a scalar by its type.
        scalars = [(k, _SCALARS[x]) for k, x in enumerate(kernel.types) if x in _SCALARS]

        def launch(blocks: int, size: int, arguments: Sequence[Any]) -> None:
            exact = list(arguments)
            for position, kind in scalars:
                exact[position] = kind(exact[position])
            function((blocks,), (size,), tuple(exact))

        return launch

    def multiplier(self) -> Callable[[Any, Any, Any, bool], None]:
        if (number := self.number()) not in self.handles:
            self.handles[number] = Cublas(self.cupy)
        cublas = self.handles[number]
        return functools.partial(cublas.gemm, workspace=cublas.new_workspace())

    def copy(self, target: Any, source: Any) -> None:
        self.cupy.copyto(target, source)

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        # The default stream cannot be captured.
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                work()
            finally:
                graph = stream.end_capture()
        launch: Callable[[], None] = graph.launch
        return launch

    @functools.cached_property
    def libraries(self) -> Libraries:
        linalg, fft = (import_module(f"cupyx.scipy.{name}") for name in ("linalg", "fft"))
        raising = functools.partial(import_module("cupyx").errstate, linalg="raise")
        return Libraries(self.cupy, linalg, fft, raising)

    def call(self, routine: Callable[..., Any], *arguments: Any) -> Any:
        result = routine(self.libraries, *arguments)
        return None if result is None else self.cupy.ascontiguousarray(result)
