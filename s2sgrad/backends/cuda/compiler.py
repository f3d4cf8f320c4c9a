"""From a kernel's Python to a cubin, by numba-cuda-mlir. It never asks for a GPU."""

import base64
import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from types import SimpleNamespace
from typing import Any

from s2sgrad.backends.cuda_support.language import DeviceFunction, Kernel
from s2sgrad.core import disk
from s2sgrad.core.errors import InternalError

_TOOLS = ("numba-cuda-mlir", "nvidia-nvvm", "nvidia-nvjitlink")
_lock = threading.RLock()


def cubin_for(kernel: Kernel, architecture: str, *, cache: bool) -> tuple[bytes, str]:
    """With the name of its entry. Kernels that differ only in their names share one."""
    code = kernel.function.__code__
    key = disk.digest(
        code.co_code, code.co_consts, code.co_names, kernel.types, architecture, _versions()
    )
    entry = disk.read(key) if cache else None
    if entry is None:
        made = compiled(kernel, architecture).metadata
        entry = [base64.b64encode(made["cubin"]).decode(), made["func_name"]]
        if cache:
            disk.write(key, entry)
    return base64.b64decode(entry[0]), entry[1]


@functools.cache
def _versions() -> list[str]:
    def of(package: str) -> str:
        try:
            return version(package)
        except PackageNotFoundError:
            return ""

    return list(map(of, _TOOLS))


def compiled(kernel: Kernel, architecture: str) -> Any:
    from numba_cuda_mlir import compiler, cuda, types

    def type_of(name: str) -> Any:
        element = getattr(types, name.rstrip("*"))
        return types.CPointer(element) if name.endswith("*") else element

    with _lock, without_a_driver(architecture):
        function = kernel.bound(_meaning, functools.partial(_jitted, architecture))
        # The entry's name has to be ASCII.
        function.__name__ = function.__qualname__ = "s2sgrad_kernel"
        signature = types.void(*map(type_of, kernel.types))
        try:
            return compiler.compile_result(cuda.jit(function, chip=architecture), signature)
        except Exception as error:
            raise InternalError(
                f"s2sgrad emitted a kernel, {kernel.name}, that does not compile. This is a bug in "
                "s2sgrad, not in your function."
            ) from error


@contextmanager
def without_a_driver(architecture: str) -> Iterator[None]:
    """The compiler would open a context of its own, only to learn what it has been told."""
    from numba_cuda_mlir.numba_cuda.cudadrv import devices

    capability = divmod(int(architecture.removeprefix("sm_")), 10)
    context = SimpleNamespace(device=SimpleNamespace(compute_capability=capability))
    original, devices.get_context = devices.get_context, lambda *_, **__: context
    try:
        yield
    finally:
        devices.get_context = original


@functools.cache
def _jitted(architecture: str, function: DeviceFunction) -> Any:
    from numba_cuda_mlir import cuda

    bound = function.bound(_meaning, functools.partial(_jitted, architecture))
    return cuda.jit(bound, device=True, chip=architecture)


def _meaning(name: str) -> Any:
    modules = {"cuda": "numba_cuda_mlir.cuda", "libdevice": "numba_cuda_mlir.cuda.libdevice"}
    if name in modules:
        return import_module(modules[name])
    return getattr(import_module("numba_cuda_mlir.types"), name)
