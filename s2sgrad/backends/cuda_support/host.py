"""What host code calls: memory, launches, and the scalars and failures that kernels leave."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from s2sgrad.backends import routines
from s2sgrad.backends.cuda.devices import Device, current_device
from s2sgrad.backends.cuda_support.language import LARGEST_BLOCK, Kernel
from s2sgrad.lower.device.launches import MOST_PARTIALS

__all__ = ["allocate", "call_python", "cells", "host", "launch", "multiply_matrices", "read"]

MOST_BLOCKS = 2**16
# Of threads that have scratch: enough to fill any GPU, unless they would need this many elements.
MOST_HUNGRY_THREADS, MOST_SCRATCH_ELEMENTS = 2**18, 2**27

# An exception, its message, and the dtypes of its details.
Failures = Sequence[tuple[type[Exception], str, str]]


class _Run:
    """One attempt at a call. Its words are the status, the details of a failure, and the cells."""

    def __init__(self, device: Device, failures: Failures, cells: int, cache: bool) -> None:
        self.device, self.failures, self.cache = device, failures, cache
        self.first_cell = 1 + max((len(each[2].split()) for each in failures), default=0)
        self.words = device.zeros(self.first_cell + cells, np.int64)
        self.seen: Any = None  # The words, unless the device has been given work since.
        self.scratch: dict[str, Any] = {}
        self.hungry: dict[str, Kernel] = {}

    def wait(self) -> Any:
        """Until the device is done. Raises what a kernel has reported."""
        if self.seen is None:
            self.seen = self.device.download(self.words)
        if self.seen[0]:
            kind, message, dtypes = self.failures[self.seen[0] - 1]
            pairs = zip(self.seen[1:, None], dtypes.split(), strict=False)
            raise kind(message, *(word.view(dtype)[0] for word, dtype in pairs))
        return self.seen[self.first_cell :]

    def scratch_for(self, kernel: Kernel, elements: int) -> Iterator[Any]:
        self.hungry[kernel.name] = kernel
        for position, dtype in enumerate(kernel.scratch):
            key = f"{dtype} {kernel.scratch[:position].count(dtype)}"
            if key not in self.scratch or len(self.scratch[key]) < elements:
                self.scratch[key] = self.device.empty(elements, dtype)
            yield self.scratch[key]

    def has_made_room(self, error: Exception) -> bool:
        found = re.match(r"ScratchTooSmallError: (\w+)", str(error.args[0]) if error.args else "")
        if found is None or found[1] not in self.hungry:
            return False
        kernel = self.hungry[found[1]]
        kernel.room = max(2 * int(error.args[1]), 4 * kernel.room)
        return True


_run: ContextVar[_Run] = ContextVar("run")


def wait() -> None:
    _run.get().wait()


def in_libraries(routine: Callable[..., Any], *arguments: Any) -> Any:
    run = _run.get()
    result, run.seen = run.device.call(routine, *arguments), None
    return result


def host(failures: Failures, cells: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The function takes and gives arrays on the current device. It returns once that is done."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        def attempt(run: _Run, arguments: tuple[Any, ...]) -> Any:
            token = _run.set(run)
            try:
                return function(*arguments)
            finally:
                _run.reset(token)
                # A failure on the device came first, and may have caused one on the host.
                run.wait()

        @functools.wraps(function)
        def call(*arguments: Any, cache: bool = True) -> Any:
            rewind = routines.rewinder()
            while True:
                run = _Run(current_device(), failures, cells, cache)
                try:
                    return attempt(run, arguments)
                except RuntimeError as error:
                    if not run.has_made_room(error):
                        raise
                rewind()

        return call

    return decorate


def allocate(shape: Any, dtype: Any) -> Any:
    return _run.get().device.empty(shape, dtype)


def cells(dtype: Any) -> Any:
    run = _run.get()
    return run.words[run.first_cell :].view(dtype)


def read(cells: Any, position: int) -> Any:
    return _run.get().wait().view(cells.dtype)[position]


def launch(kernel: Kernel, count: int, *arguments: Any) -> int:
    """On threads for `count` items, or on fewer that each take several. Gives the blocks."""
    if count <= 0:
        return 0
    run, count, room = _run.get(), int(count), kernel.room
    if kernel.scratch:
        count = max(min(count, MOST_HUNGRY_THREADS, MOST_SCRATCH_ELEMENTS // room), 1)
    size = min(1 << (count - 1).bit_length(), LARGEST_BLOCK)
    blocks = min(-(-count // size), MOST_PARTIALS if kernel.has_totals else MOST_BLOCKS)
    if kernel.scratch:
        arguments = (*arguments, *run.scratch_for(kernel, blocks * size * room), room)
    run.seen = None
    run.device.launch(kernel, blocks, size, (run.words, *arguments), cache=run.cache)
    return blocks


def multiply_matrices(result: Any, left: Any, right: Any, adds: bool) -> None:
    if result.size and left.size:
        run = _run.get()
        run.seen = None
        run.device.gemm(result, left, right, adds)
    elif result.size and not adds:
        in_libraries(lambda libraries, array: array.fill(0), result)


def call_python(routine: int, label: str, blank: Any, arguments: tuple[Any, ...]) -> Any:
    run = _run.get()
    run.wait()
    given = tuple(run.device.download(x) if np.ndim(x) else x for x in arguments)
    answer = routines.answer(routine, blank, given)
    return run.device.upload(answer) if np.ndim(answer) else answer
