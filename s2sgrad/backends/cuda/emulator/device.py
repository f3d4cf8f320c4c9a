"""A strict stand-in for a GPU. It refuses what hardware would get wrong, and counts work."""

import contextlib
import functools
import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import scipy

from s2sgrad.backends.cuda.cublas import blas_layout
from s2sgrad.backends.cuda.devices import Libraries
from s2sgrad.backends.cuda.emulator.memory import EmulationError
from s2sgrad.backends.cuda.emulator.threads import run_grid
from s2sgrad.backends.cuda.recording import copy_arrays
from s2sgrad.backends.cuda.spelling import pointee
from s2sgrad.backends.support.cuda.language import Kernel
from s2sgrad.core.device_arrays import CUDA
from s2sgrad.core.machine import available_memory

MOST_THREADS, MOST_PARAMETER_BYTES = 1024, 32764
# Emulated threads find their places in globals.
_threads = threading.Lock()


class Buffer:
    """An array on the emulated device. The host can take views of it, but not elements."""

    def __init__(self, contents: Any, number: int = 0) -> None:
        if not isinstance(contents, np.ndarray):
            raise EmulationError("the host reads an element of device memory")
        self.contents, self.number = contents, number
        self.shape, self.dtype = contents.shape, contents.dtype
        self.size, self.ndim, self.strides = contents.size, contents.ndim, contents.strides
        self.itemsize, self.nbytes = contents.itemsize, contents.nbytes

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


class Launch(NamedTuple):
    kernel: str
    threads: int
    atomics: int  # The most atomic additions to any one address.


class Emulator:
    """`counts["calls"]` counts the requests from Python, and so omits those inside a graph."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.launches: deque[Launch] = deque(maxlen=2**16)
        self._lock = threading.RLock()
        self._is_in_graph = False

    def count(self, what: str, *, suits_graphs: bool = False) -> None:
        with self._lock:
            if self._is_in_graph and not suits_graphs:
                raise EmulationError(f"a graph cannot hold {what}")
            self.counts[what] += 1
            self.counts["calls"] += 0 if self._is_in_graph else 1

    def selected(self, number: int | None) -> AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def number(self) -> int:
        return 0

    def memory(self) -> int:
        return available_memory()

    def empty(self, shape: Any, dtype: Any) -> Buffer:
        """New memory holds NaN or huge integers, so that a read before any write shows."""
        kind = np.dtype(dtype).kind
        junk = np.nan if kind == "f" else True if kind == "b" else np.iinfo(dtype).max // 3
        return self._new(np.full(shape, junk, dtype))

    def _new(self, contents: Any) -> Buffer:
        self.count("allocations")
        return Buffer(contents)

    def upload(self, array: Any) -> Buffer:
        self.count("uploads")
        return self._new(np.array(array))

    def write(self, target: Buffer, array: Any) -> None:
        self.count("writes")
        target.contents[...] = array

    def download(self, array: Buffer) -> Any:
        self.wait()
        return array.contents.copy()

    def wait(self) -> None:
        self.count("waits")

    def adopt(self, foreign: Any) -> Buffer:
        if not isinstance(foreign, Buffer):
            raise EmulationError("S2SGRAD_CUDA_EMULATE is set, but an array is on a real GPU")
        return foreign

    def packed(self, array: Buffer, dtype: Any) -> Buffer:
        contents = array.contents.astype(dtype, order="C", copy=False)
        return array if contents is array.contents else self._new(contents)

    def copy(self, target: Buffer, source: Buffer) -> None:
        self.count("copies", suits_graphs=True)
        np.copyto(target.contents, source.contents)

    def load(self, kernel: Kernel, *, cache: bool) -> Callable[[int, int, Sequence[Any]], None]:
        return functools.partial(self.launch, kernel)

    def launch(self, kernel: Kernel, blocks: int, size: int, arguments: Sequence[Any]) -> None:
        if not (0 < blocks < 2**31 and 0 < size <= MOST_THREADS):
            raise EmulationError(f"{kernel.name} is launched on {blocks} blocks of {size} threads")
        if len(arguments) != len(kernel.types) or 8 * len(arguments) > MOST_PARAMETER_BYTES:
            raise EmulationError(f"{kernel.name} cannot take {len(arguments)} arguments")
        self.count("launches", suits_graphs=True)
        checked = [_checked(kernel, *pair) for pair in zip(kernel.types, arguments, strict=True)]
        with _threads:
            atomics = self.run(kernel, blocks, size, checked)
        self.launches.append(Launch(kernel.name, blocks * size, max(atomics.values(), default=0)))

    def run(self, kernel: Kernel, blocks: int, size: int, arguments: list[Any]) -> Counter[int]:
        return run_grid(kernel, blocks, size, arguments)

    def multiplier(self) -> Callable[[Any, Any, Any, bool], None]:
        return self.gemm

    def gemm(self, result: Buffer, left: Buffer, right: Buffer, adds: bool) -> None:
        out, *factors = (each.contents for each in (result, left, right))
        if any(each.dtype != out.dtype or np.shares_memory(each, out) for each in factors):
            raise EmulationError("a matrix product has mixed dtypes, or overwrites a factor")
        if not all(blas_layout(each)[1] for each in (result, left, right)):
            raise EmulationError("a matrix lies neither by rows nor by columns")
        self.count("products", suits_graphs=True)
        out[...] = out + np.matmul(*factors) if adds else np.matmul(*factors)

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        def launch() -> None:
            with self._lock:
                self.count("graphs")
                self._is_in_graph = True
                try:
                    work()
                finally:
                    self._is_in_graph = False

        return launch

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
        self.count("library calls")
        return self._new(np.ascontiguousarray(result))


def _checked(kernel: Kernel, kind: str, argument: Any) -> Any:
    """The argument as flat memory or as a scalar. It must have exactly the type `kind`."""
    name = kind.rstrip("*")
    if kind == name:
        is_exact = getattr(argument, "dtype", np.dtype(type(argument))) == name
        if isinstance(argument, Buffer) or not (is_exact or isinstance(argument, float)):
            raise EmulationError(f"{kernel.name} takes {kind}, not {argument!r}")
        return int(argument) if name == "int64" else np.dtype(name).type(argument)
    if not isinstance(argument, Buffer) or not argument.contents.flags.c_contiguous:
        raise EmulationError(f"{kernel.name} takes contiguous device memory, not {argument!r}")
    # An exported module has its own copy of this kernel, which takes any array as 4-byte words.
    is_words = kernel.types == copy_arrays.types and argument.itemsize >= 4
    if pointee(argument.dtype) != name and not is_words:
        raise EmulationError(f"{kernel.name} takes {kind}, not memory of {argument.dtype}")
    return argument.contents.reshape(-1).view(name)


EMULATOR = Emulator()
