"""What host code needs of a GPU, and the choice between a real one and the emulator."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from s2sgrad.backends.support.cuda.language import Kernel


class Libraries(NamedTuple):
    """CuPy's counterparts of NumPy, `scipy.linalg` and `scipy.fft`."""

    numpy: Any
    linalg: Any
    fft: Any
    # Gives a context in which a factorisation that fails raises `LinAlgError`.
    raising: Callable[[], AbstractContextManager[Any]]


class Device(Protocol):
    """All work goes to one stream, in order. The host sees only the views and sizes of arrays."""

    def selected(self, number: int | None) -> AbstractContextManager[Any]:
        """A context in which work goes to that GPU, or for None to the current one."""

    def number(self) -> int:
        """The index of the current GPU."""

    def memory(self) -> int:
        """The bytes that are free."""

    def empty(self, shape: Any, dtype: Any) -> Any: ...

    def upload(self, array: Any) -> Any: ...

    def write(self, words: Any, contents: Any) -> None:
        """Uploads into contiguous memory that is already allocated."""

    def download(self, array: Any) -> Any:
        """Waits for the device, and copies the array to the host."""

    def wait(self) -> None: ...

    def adopt(self, foreign: Any) -> Any:
        """Wraps another library's array without a copy, after that library's work on it."""

    def packed(self, array: Any, dtype: Any) -> Any:
        """The array in row-major order and of that dtype. It is copied only if need be."""

    def copy(self, target: Any, source: Any) -> None:
        """Copies between device arrays of any layouts."""

    def load(self, kernel: Kernel, *, cache: bool) -> Callable[[int, int, Sequence[Any]], None]:
        """Gives `launch(blocks, threads_per_block, arguments)` for the kernel."""

    def multiplier(self) -> Callable[[Any, Any, Any, bool], None]:
        """Gives `gemm(result, left, right, adds)`, for one stream. No matrix may be empty."""

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Gives a function that runs `work` as a graph. It may only launch, multiply and copy."""

    def call(self, routine: Callable[..., Any], *arguments: Any) -> Any:
        """`routine(libraries, *arguments)`, whose result is made contiguous."""


# The module of a device is imported when it is first needed.
_module = functools.cache(import_module)


def current_device() -> Device:
    if os.environ.get("S2SGRAD_CUDA_EMULATE", "0") not in ("", "0"):
        device: Device = _module("s2sgrad.backends.cuda.emulator.device").EMULATOR
    else:
        device = _module("s2sgrad.backends.cuda.gpu").real_device()
    return device
