"""What threads do together. The only barriers are here."""

from typing import Any

from s2sgrad.backends.cuda_support.language import cuda, device_function, int64

__all__ = [
    "MAXIMA",
    "MINIMA",
    "SUMS",
    "atomic_add",
    "report_failure",
    "store_block_total",
    "thread_count",
    "thread_index",
]

SUMS, MAXIMA, MINIMA = range(3)


@device_function
def thread_index() -> Any:
    return int64(cuda.blockIdx.x) * int64(cuda.blockDim.x) + int64(cuda.threadIdx.x)


@device_function
def thread_count() -> Any:
    return int64(cuda.gridDim.x) * int64(cuda.blockDim.x)


@device_function
def atomic_add(memory: Any, position: int, term: Any) -> None:
    """Numba's own takes no pointer."""
    cuda.atomic.add(cuda.carray(memory, (position + 1,)), position, term)


@device_function
def report_failure(status: Any, code: int) -> Any:
    """True for the first thread that does, which then writes the details."""
    return cuda.atomic.cas(cuda.carray(status, (1,)), 0, 0, code) == 0


@device_function
def store_block_total(partials: Any, total: Any, kind: int, shared: Any) -> None:
    """A tree over a block whose size is a power of two. NaN wins a comparison.

    A barrier does not wait for a thread that has returned, after a failed check.
    """
    lane, half = int64(cuda.threadIdx.x), int64(cuda.blockDim.x) >> 1
    shared[lane] = total
    cuda.syncthreads()
    while half > 0:
        if lane < half:
            own, other = shared[lane], shared[lane + half]
            if kind == SUMS:
                shared[lane] = own + other
            elif other != other or (other > own if kind == MAXIMA else other < own):
                shared[lane] = other
        cuda.syncthreads()
        half >>= 1
    if lane == 0:
        partials[cuda.blockIdx.x] = shared[0]
