"""A launch of a `@cuda.jit` kernel, as one loop over each axis of its grid.

CUDA promises no order among threads that meet at no barrier, so one after another is a valid one.
The loops count global indices, and so are as plainly independent as the kernel's own indexing.
"""

import math
import operator
from typing import Any, NamedTuple

from s2sgrad.library.intrinsics import as_thread

MOST_THREADS = 1024
_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_LARGEST_BLOCK = (1024, 1024, 64)


class Thread(NamedTuple):
    """Each field has three axes. `position` counts threads across the whole grid."""

    position: Any
    blocks: Any
    threads: Any


def configured(kernel: Any, configuration: Any) -> Any:
    """`kernel[configuration]`. Work runs in program order, whatever its stream."""
    if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
        raise ValueError(
            "a launch is kernel[blocks, threads], then maybe a stream and shared bytes"
        )
    blocks, threads = _axes(configuration[0]), _axes(configuration[1])
    return lambda *arguments: _launch(kernel, blocks, threads, arguments)


def forall(kernel: Any, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Any:
    """`kernel.forall`. Without `tpb`, blocks have one thread, so exactly `ntasks` threads run."""
    if ntasks < 0:
        raise ValueError("forall cannot take a negative number of tasks")
    threads = operator.index(tpb or 1)
    blocks = (operator.index(ntasks) + threads - 1) // threads
    return lambda *arguments: _launch(kernel, (blocks,), (threads,), arguments) if ntasks else None


def _axes(sizes: Any) -> tuple[int, ...]:
    sizes = tuple(sizes) if isinstance(sizes, (tuple, list)) else (sizes,)
    if not 1 <= len(sizes) <= 3:
        raise ValueError("the blocks and the threads of a launch have one, two or three axes")
    return tuple([operator.index(each) for each in sizes])


def _padded(axes: Any, filler: int) -> Any:
    return (*axes, filler, filler)[:3]


def _launch(kernel: Any, blocks: Any, threads: Any, arguments: Any) -> None:
    rank = max(len(blocks), len(threads))
    blocks, threads = _padded(blocks, 1), _padded(threads, 1)
    for axis in (0, 1, 2):
        if blocks[axis] < 1 or threads[axis] < 1:
            raise ValueError("a launch needs at least one block and one thread along each axis")
        if blocks[axis] > _LARGEST_GRID[axis]:
            raise ValueError("a grid has at most 2**31 - 1 blocks along x, and 65535 along y and z")
        if threads[axis] > _LARGEST_BLOCK[axis]:
            raise ValueError("a block has at most 1024 threads, and 64 along z")
    if math.prod(threads) > MOST_THREADS:
        raise ValueError("a block has at most 1024 threads in all")

    def run(*position: int) -> None:
        if len(position) < rank:
            for thread in range(blocks[len(position)] * threads[len(position)]):
                run(*position, thread)
        elif (
            as_thread(Thread(_padded(position, 0), blocks, threads), kernel, arguments) is not None
        ):
            raise TypeError("a kernel cannot return a value")

    run()
