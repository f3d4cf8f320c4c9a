"""What host code needs of a GPU, and the choice between a real one and the emulator."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from s2sgrad.backends.cuda_support.language import Kernel


class Libraries(NamedTuple):
    """CuPy's likenesses of NumPy, `scipy.linalg` and `scipy.fft`."""

    numpy: Any
    linalg: Any
    fft: Any
    # Inside it, a factorisation that fails raises `LinAlgError`.
    raising: Callable[[], AbstractContextManager[Any]]


class Device(Protocol):
    """All work goes to one stream, in order. The host sees only the views and sizes of arrays."""

    def selected(self, number: int | None) -> AbstractContextManager[Any]:
        """Inside it, work goes to that GPU. None: to the current one."""

    def memory(self) -> int:
        """In bytes."""

    def empty(self, shape: Any, dtype: Any) -> Any: ...

    def zeros(self, shape: Any, dtype: Any) -> Any: ...

    def upload(self, array: Any) -> Any: ...

    def download(self, array: Any) -> Any:
        """It waits for the device."""

    def wait(self) -> None: ...

    def adopt(self, foreign: Any) -> Any:
        """The same memory as an array of another library, once that has finished with it."""

    def launch(
        self, kernel: Kernel, blocks: int, size: int, arguments: Sequence[Any], *, cache: bool
    ) -> None: ...

    def gemm(self, result: Any, left: Any, right: Any, adds: bool) -> None:
        """None of them is empty."""

    def call(self, routine: Callable[..., Any], *arguments: Any) -> Any:
        """`routine(libraries, *arguments)`, whose result is made contiguous."""


def current_device() -> Device:
    if os.environ.get("S2SGRAD_CUDA_EMULATE", "0") not in ("", "0"):
        from s2sgrad.backends.cuda import emulator

        return emulator.EMULATOR
    from s2sgrad.backends.cuda import gpu

    return gpu.real_device()
