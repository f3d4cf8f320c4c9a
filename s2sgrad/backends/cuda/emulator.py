"""A strict stand-in for a GPU. It refuses what hardware would get wrong, and counts work."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy

from s2sgrad.backends.cuda.devices import Libraries
from s2sgrad.backends.cuda.emulated_memory import EmulationError
from s2sgrad.backends.cuda.emulated_threads import run_grid
from s2sgrad.backends.cuda.spelling import pointee
from s2sgrad.backends.cuda_support.language import Kernel
from s2sgrad.core.device_arrays import CUDA
from s2sgrad.core.machine import available_memory

MOST_THREADS, MOST_PARAMETER_BYTES = 1024, 32764


class Buffer:
    """An array on the emulated device. The host can take views of it, but not elements."""

    def __init__(self, contents: Any, number: int = 0) -> None:
        if not isinstance(contents, np.ndarray):
            raise EmulationError("the host reads an element of device memory")
        self.contents, self.number = contents, number
        self.shape, self.dtype = contents.shape, contents.dtype
        self.size, self.ndim = contents.size, contents.ndim

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise EmulationError("the host reads device memory")

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, self.number

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self.contents.__array_interface__

    def __len__(self) -> int:
        return len(self.contents)

    def __getitem__(self, key: Any) -> "Buffer":
        return self._view(self.contents[key])

    def __getattr__(self, name: str) -> Any:
        if name in ("T", "real", "imag"):
            return self._view(getattr(self.contents, name))
        if name in ("reshape", "transpose", "view"):
            return lambda *arguments: self._view(getattr(self.contents, name)(*arguments))
        raise AttributeError(name)

    def _view(self, contents: Any) -> "Buffer":
        view = Buffer(contents, self.number)
        if view.size and not np.may_share_memory(contents, self.contents):
            raise EmulationError("the host copies device memory where it means to take a view")
        return view

    def get(self) -> Any:
        return EMULATOR.download(self)


def _solve_triangular(a: Any, b: Any, trans: int, lower: bool, unit: bool, **_: Any) -> Any:
    """CuPy's, unlike SciPy's, does not look for a zero on the diagonal."""
    return scipy.linalg.blas.dtrsm(1.0, a, b, lower=lower, trans_a=trans, diag=unit)


class Emulator:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._lock = threading.RLock()

    def selected(self, number: int | None) -> AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def memory(self) -> int:
        return available_memory()

    def empty(self, shape: Any, dtype: Any) -> Buffer:
        """It is filled with what spoils a result, or an index, if it is used."""
        kind = np.dtype(dtype).kind
        junk = np.nan if kind == "f" else True if kind == "b" else np.iinfo(dtype).max // 3
        return self._new(np.full(shape, junk, dtype))

    def zeros(self, shape: Any, dtype: Any) -> Buffer:
        return self._new(np.zeros(shape, dtype))

    def _new(self, contents: Any) -> Buffer:
        self.counts["allocations"] += 1
        return Buffer(contents)

    def upload(self, array: Any) -> Buffer:
        self.counts["uploads"] += 1
        return self._new(np.array(array))

    def download(self, array: Buffer) -> Any:
        self.wait()
        return array.contents.copy()

    def wait(self) -> None:
        self.counts["synchronisations"] += 1

    def adopt(self, foreign: Any) -> Buffer:
        if not isinstance(foreign, Buffer):
            raise EmulationError("S2SGRAD_CUDA_EMULATE is set, but an array is on a real GPU")
        return foreign

    def launch(
        self, kernel: Kernel, blocks: int, size: int, arguments: Sequence[Any], *, cache: bool
    ) -> None:
        if not (0 < blocks < 2**31 and 0 < size <= MOST_THREADS):
            raise EmulationError(f"{kernel.name} is launched on {blocks} blocks of {size} threads")
        if len(arguments) != len(kernel.types) or 8 * len(arguments) > MOST_PARAMETER_BYTES:
            raise EmulationError(f"{kernel.name} cannot take {len(arguments)} arguments")
        self.counts["launches"] += 1
        checked = [_checked(kernel, *pair) for pair in zip(kernel.types, arguments, strict=True)]
        with self._lock:
            self.run(kernel, blocks, size, checked)

    def run(self, kernel: Kernel, blocks: int, size: int, arguments: list[Any]) -> None:
        run_grid(kernel, blocks, size, arguments)

    def gemm(self, result: Buffer, left: Buffer, right: Buffer, adds: bool) -> None:
        out, *factors = arrays = [each.contents for each in (result, left, right)]
        if any(each.dtype != out.dtype or np.shares_memory(each, out) for each in factors):
            raise EmulationError("a matrix product has mixed dtypes, or overwrites a factor")
        self.counts["products"] += 1
        # CuPy packs a matrix that has gaps.
        self.counts["allocations"] += sum(not each.flags.forc for each in arrays)
        out[...] = out + np.matmul(*factors) if adds else np.matmul(*factors)

    def call(self, routine: Callable[..., Any], *arguments: Any) -> Buffer | None:
        linalg = SimpleNamespace(**vars(scipy.linalg) | {"solve_triangular": _solve_triangular})
        libraries = Libraries(np, linalg, scipy.fft, contextlib.nullcontext)
        result = routine(
            libraries, *(x.contents if isinstance(x, Buffer) else x for x in arguments)
        )
        if result is None:
            return None
        if any(isinstance(x, Buffer) and result is x.contents for x in arguments):
            return Buffer(np.ascontiguousarray(result))
        self.counts["library calls"] += 1
        return self._new(np.ascontiguousarray(result))


def _checked(kernel: Kernel, kind: str, argument: Any) -> Any:
    """Flat memory, or a scalar of exactly that type."""
    name = kind.rstrip("*")
    if kind == name:
        is_exact = getattr(argument, "dtype", np.dtype(type(argument))) == name
        if isinstance(argument, Buffer) or not (is_exact or isinstance(argument, float)):
            raise EmulationError(f"{kernel.name} takes {kind}, not {argument!r}")
        return int(argument) if name == "int64" else np.dtype(name).type(argument)
    if not isinstance(argument, Buffer) or not argument.contents.flags.c_contiguous:
        raise EmulationError(f"{kernel.name} takes contiguous device memory, not {argument!r}")
    if pointee(argument.dtype) != name:
        raise EmulationError(f"{kernel.name} takes {kind}, not memory of {argument.dtype}")
    return argument.contents.reshape(-1).view(name)


EMULATOR = Emulator()
