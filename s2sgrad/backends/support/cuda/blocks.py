"""Thread indices, atomics and reductions. The only shuffles and shared memory are here."""

from typing import Any

from s2sgrad.backends.support.cuda.language import (
    WARP,
    carray,
    cuda,
    device_function,
    int32,
    int64,
    uint32,
)

__all__ = [
    "MAXIMA",
    "MINIMA",
    "SUMS",
    "atomic_add",
    "block_count",
    "block_index",
    "block_total",
    "lane_count",
    "lane_index",
    "lanes_gone",
    "lanes_where",
    "report_failure",
    "thread_count",
    "thread_index",
    "warp_add",
]

SUMS, MAXIMA, MINIMA = range(3)
WHOLE_WARP = 2**WARP - 1


@device_function
def block_index() -> Any:
    return int64(cuda.blockIdx.x)


@device_function
def block_count() -> Any:
    return int64(cuda.gridDim.x)


@device_function
def lane_index() -> Any:
    """A thread's index in its whole block, not only in its warp."""
    return int64(cuda.threadIdx.x)


@device_function
def lane_count() -> Any:
    return int64(cuda.blockDim.x)


@device_function
def thread_index() -> Any:
    return block_index() * lane_count() + lane_index()


@device_function
def thread_count() -> Any:
    return block_count() * lane_count()


@device_function
def atomic_add(memory: Any, position: int, term: Any) -> None:
    """Numba's `atomic.add` takes no pointer, so the memory is wrapped as an array."""
    cuda.atomic.add(carray(memory, (position + 1,)), position, term)


@device_function
def report_failure(status: Any, code: int) -> Any:
    """Sets the status. Only the first thread to report gets True, and then writes the details."""
    return cuda.atomic.cas(carray(status, (1,)), 0, 0, code) == 0


@device_function
def lanes_where(condition: Any) -> Any:
    """A barrier that counts the threads whose condition holds. It ignores those that returned."""
    return int64(cuda.syncthreads_count(int32(1 if condition else 0)))


@device_function
def lanes_gone() -> Any:
    return lane_count() - lanes_where(True)


@device_function
def _combined(own: Any, other: Any, kind: int) -> Any:
    """NaN wins a comparison."""
    if kind == SUMS:
        return own + other
    return other if other != other or (other > own if kind == MAXIMA else other < own) else own


@device_function
def _warp_total(term: Any, kind: int) -> Any:
    """Reduces the terms of a warp. Only its first lane gets the total."""
    total = term
    for level in range(5):
        total = _combined(total, cuda.shfl_down_sync(WHOLE_WARP, total, 16 >> level), kind)
    return total


@device_function
def block_total(term: Any, kind: int, shared: Any) -> Any:
    """Every thread of a block of whole warps gives a term, and gets the same total."""
    total = _warp_total(term, kind)
    if lane_index() & (WARP - 1) == 0:
        shared[lane_index() >> 5] = total
    cuda.syncthreads()
    total, warp = shared[0], 1
    while warp * WARP < lane_count():
        total = _combined(total, shared[warp], kind)
        warp += 1
    cuda.syncthreads()
    return total


@device_function
def warp_add(memory: Any, position: int, term: Any) -> None:
    """As `atomic_add`. A whole warp that is here for one position makes a single addition."""
    is_whole = uint32(cuda.activemask()) == uint32(WHOLE_WARP)
    if is_whole and cuda.match_all_sync(WHOLE_WARP, position)[1]:
        total = _warp_total(term, SUMS)
        if lane_index() & (WARP - 1) == 0:
            atomic_add(memory, position, total)
    else:
        atomic_add(memory, position, term)
