"""Compiles a kernel's Python to a cubin, with numba-cuda-mlir or numba-cuda. No GPU is needed."""

import functools
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.backends.support.cuda.language import DeviceFunction, Kernel
from s2sgrad.core.errors import DeviceError, InternalError

ENTRY = "s2sgrad_kernel"
# CUDA 13 compiles for nothing older.
OLDEST_ARCHITECTURE = 75
_lock = threading.RLock()


class Route(NamedTuple):
    """The modules in which a compiler keeps what we need."""

    cuda: str
    types: str
    carray: str
    asks_driver: str  # The function by which it finds its GPU.


# By package, the preferred one first.
ROUTES = {
    "numba-cuda-mlir": Route(
        "numba_cuda_mlir.cuda",
        "numba_cuda_mlir.types",
        "numba_cuda_mlir.cuda",
        "numba_cuda_mlir.numba_cuda.cudadrv.devices.get_context",
    ),
    "numba-cuda": Route(
        "numba.cuda",
        "numba.cuda.types",
        "numba.cuda.np.numpy_support",
        "numba.cuda.dispatcher.get_current_device",
    ),
}


@functools.cache
def installed_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return ""


def chosen_compiler() -> str:
    wish = os.environ.get("S2SGRAD_CUDA_COMPILER")
    if wish and wish not in ROUTES:
        raise ValueError(f"S2SGRAD_CUDA_COMPILER is {wish!r}; it may be {' or '.join(ROUTES)}")
    candidates = [wish] if wish else list(ROUTES)
    for package in filter(installed_version, candidates):
        return package
    raise DeviceError(
        f"compiling a CUDA kernel needs {' or '.join(candidates)}: pip install 's2sgrad[cuda]', "
        "or set S2SGRAD_CUBINS to a folder that build_cubins has filled for such a call"
    )


def capability_of(architecture: str) -> tuple[int, int]:
    if not re.fullmatch(r"sm_\d{2,3}", architecture):
        raise ValueError(f"an architecture is written like 'sm_90', not {architecture!r}")
    number = int(architecture.removeprefix("sm_"))
    if number < OLDEST_ARCHITECTURE:
        raise DeviceError(
            f"the cuda target needs compute capability {OLDEST_ARCHITECTURE / 10} or later, "
            f"not {number / 10}"
        )
    return divmod(number, 10)


def compile_cubin(kernel: Kernel, architecture: str) -> bytes:
    """The cubin's entry point is called `ENTRY`."""
    capability_of(architecture)
    chosen_compiler()
    try:
        return bytes(linker_for(compile_ptx(kernel, architecture), architecture).link("cubin").code)
    except Exception as error:
        if missing := _missing_library(error):
            raise DeviceError(
                f"a CUDA library is missing ({missing}): pip install 's2sgrad[cuda]'"
            ) from error
        raise InternalError(
            f"s2sgrad emitted a kernel, {kernel.name}, that does not compile. This is a bug in "
            "s2sgrad, not in your function."
        ) from error


def _missing_library(error: BaseException | None) -> str:
    """The compilers wrap what the loader raises in errors of their own."""
    while error is not None:
        if type(error).__name__ in ("DynamicLibNotFoundError", "NvvmSupportError"):
            return str(error).partition("\n")[0]
        error = error.__cause__ or error.__context__
    return ""


def linker_for(ptx: str, architecture: str, **options: Any) -> Any:
    core = import_module("cuda.core")
    settings = core.LinkerOptions(arch=architecture, **options)
    return core.Linker(core.ObjectCode.from_ptx(ptx.encode()), options=settings)


def compile_ptx(kernel: Kernel, architecture: str) -> str:
    with prepared(kernel, architecture) as (cuda, function, signature):
        ptx: str = cuda.compile_ptx(function, signature, cc=capability_of(architecture))[0]
    (mangled,) = re.findall(r"\.entry (\w+)", ptx)
    return ptx.replace(mangled, ENTRY)


@contextmanager
def prepared(kernel: Kernel, architecture: str) -> Iterator[tuple[Any, Any, Any]]:
    """The compiler's `cuda` module, and the kernel and its signature in that compiler's terms."""
    route = ROUTES[chosen_compiler()]
    # The compiler takes this object both for a GPU and for a context.
    device = SimpleNamespace(compute_capability=capability_of(architecture))
    device.device = device
    with _lock, ExitStack() as stack:
        # numba-cuda registers this function, which NumPy 2.5 no longer has.
        stack.enter_context(_replaced(np, "row_stack", getattr(np, "row_stack", np.vstack)))
        # Each compiler would open a context of its own, only to learn what it has been told.
        module, _, name = route.asks_driver.rpartition(".")
        stack.enter_context(_replaced(import_module(module), name, lambda *_, **__: device))
        cuda, types = import_module(route.cuda), import_module(route.types)

        def type_of(name: str) -> Any:
            element = getattr(types, name.rstrip("*"))
            return types.CPointer(element) if name.endswith("*") else element

        function = _bound(route, architecture, kernel)
        # The entry's name has to be ASCII.
        function.__name__ = function.__qualname__ = "kernel"
        yield cuda, function, types.void(*map(type_of, kernel.types))


@contextmanager
def _replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    original = vars(module).get(name)
    setattr(module, name, value)
    try:
        yield
    finally:
        delattr(module, name) if original is None else setattr(module, name, original)


def _bound(route: Route, architecture: str, function: DeviceFunction) -> Callable[..., Any]:
    def meaning(name: str) -> Any:
        modules = {"cuda": route.cuda, "libdevice": f"{route.cuda}.libdevice"}
        if name in modules:
            return import_module(modules[name])
        return getattr(import_module(route.carray if name == "carray" else route.types), name)

    return function.bound(meaning, functools.partial(_jitted, route, architecture))


@functools.cache
def _jitted(route: Route, architecture: str, function: DeviceFunction) -> Any:
    """Each architecture needs its own dispatcher, since a dispatcher keeps its first code."""
    return import_module(route.cuda).jit(_bound(route, architecture, function), device=True)
