"""What host code calls: memory, launches, and the scalars and failures that kernels leave."""

from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.backends import routines
from s2sgrad.backends.cuda.calls import Cell, HostFunction, current_run
from s2sgrad.backends.cuda.runs import Failures
from s2sgrad.backends.support.cuda.language import Kernel

__all__ = [
    "allocate",
    "call_python",
    "cells",
    "copy_on_device",
    "host",
    "in_cell",
    "launch",
    "multiply_matrices",
    "read",
]


def host(
    failures: Failures, cells: int, numbers: dict[int, str] | None = None
) -> Callable[[Callable[..., Any]], HostFunction]:
    return lambda function: HostFunction(function, failures, cells, numbers or {})


def wait() -> Any:
    """Waits, and gives the cells. The host may act on them, so the call cannot be replayed."""
    run = current_run.get()
    run.is_repeatable = False
    return run.finish()[run.layout.first_cell :]


def in_libraries(routine: Callable[..., Any], *arguments: Any) -> Any:
    """A library may wait, or use memory of its own, so a graph cannot hold its calls."""
    run = current_run.get()
    run.is_repeatable = False
    result, run.seen = run.device.call(routine, *arguments), None
    return result


def allocate(shape: Any, dtype: Any) -> Any:
    return current_run.get().allocate(shape, dtype)


def copy_on_device(array: Any) -> Any:
    return current_run.get().copy_of(array)


def cells(dtype: Any) -> Any:
    run = current_run.get()
    return run.words[run.layout.first_cell :].view(dtype)


def read(cells: Any, position: int) -> Any:
    return wait().view(cells.dtype)[position]


def in_cell(cells: Any, position: int) -> Cell:
    """An output that is read once the call is over."""
    return Cell(position, cells.dtype)


def launch(kernel: Kernel, count: int, *arguments: Any, team: int = 0, room: int = 0) -> int:
    """Launches a kernel on `count` items, and gives the number of blocks.

    With a `team`, each item has a block of up to so many threads. `room` is an item's scratch.
    """
    if count <= 0:
        return 0
    return current_run.get().launch(kernel, int(count), int(team), int(room), arguments)


def multiply_matrices(result: Any, left: Any, right: Any, adds: bool) -> None:
    if result.size and left.size:
        current_run.get().multiply(result, left, right, adds)
    elif result.size and not adds:
        in_libraries(lambda libraries, array: array.fill(0), result)


def call_python(routine: int, label: str, blank: Any, arguments: tuple[Any, ...]) -> Any:
    """A print waits, in case a kernel has failed. A draw is made while the device works."""
    run = current_run.get()
    device, run.is_repeatable = run.device, False
    if not routines.is_draw(routine) or any(map(np.ndim, arguments)):
        wait()
    given = tuple(device.download(x) if np.ndim(x) else x for x in arguments)
    answer = routines.answer(routine, blank, given)
    return device.upload(answer) if np.ndim(answer) else answer
