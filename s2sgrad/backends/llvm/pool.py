"""Keeps large blocks of memory for the next call, which would otherwise fault each page in again.

Free blocks lie in lists by size, four sizes to an octave. A block starts with a header, and then
holds Numba's reference to it, so that taking one allocates nothing.
"""

import os
import sys
from typing import Any

from s2sgrad.backends.llvm import symbols
from s2sgrad.backends.llvm.arrays import ALIGNMENT, ALLOCATOR
from s2sgrad.backends.llvm.machine_code import support_function
from s2sgrad.backends.llvm.pipeline import kernel
from s2sgrad.backends.llvm.system import (
    address_of,
    c_call,
    pause,
    replace,
    shared_words,
    swap,
    words_at,
)
from s2sgrad.core.machine import physical_memory

# The words of the pool. The heads of the lists follow, and then how many blocks each has lost.
LOCK, KEPT, IN_USE, PEAK, REGRETTED, MOST_KEPT, MOST_IN_USE, COLOUR, LISTS = range(9)
SIZES = 4 * 64
WORDS = LISTS + 2 * SIZES
# The words of a block's header. The first four are an `NRT_ExternalAllocator`.
MALLOC, _, FREE, SELF, NEXT, ORIGIN, HEAD, CAPACITY = range(8)
HEADER, REFERENCE = 64, 256  # In bytes.

PAGE, HUGE_PAGE, ADVISE_HUGE_PAGES = 4096, 2**21, 14
HAS_HUGE_PAGES = sys.platform == "linux"


@kernel()
def _size_class(size: int) -> tuple[int, int]:
    """The list for a size, and the size of the blocks in it."""
    octave, size = 0, max(size, ALIGNMENT)
    while size > 8 << octave:
        octave += 1
    steps = ((size - 1) >> octave) + 1
    return LISTS + 4 * octave + steps - 5, steps << octave


@kernel()
def _take(size: int) -> Any:
    """One of Numba's references to that many bytes, or else zero."""
    pool = shared_words("pool", WORDS)
    head, capacity = _size_class(size)
    while not replace(pool, LOCK, 0, 1):
        pause()
    block = pool[head]
    if block:
        pool[head] = words_at(block)[NEXT]
        pool[KEPT] -= capacity
    else:
        # If more is kept than was ever needed at once, it may no longer fit what is asked for.
        # But a call can also use many sizes in turn, which shows when a freed one is missed.
        if pool[head + SIZES]:
            pool[head + SIZES] -= 1
            pool[REGRETTED] += capacity
        elif pool[KEPT] > pool[PEAK] + pool[REGRETTED]:
            _drain()
        # The system would promise more than it has, and then kill the process.
        if pool[IN_USE] + capacity <= pool[MOST_IN_USE]:
            block = _allocate(head, capacity)
    if block:
        pool[IN_USE] += capacity
        pool[PEAK] = max(pool[PEAK], pool[IN_USE])
    swap(pool, LOCK, 0)
    if not block:
        return 0
    # Numba would fill the bytes that it is asked for, so it is asked for none.
    return c_call("NRT_MemInfo_alloc_safe_aligned_external", 0, ALIGNMENT, block)


@kernel()
def _allocate(head: int, capacity: int) -> Any:
    pool = shared_words("pool", WORDS)
    origin = c_call("PyMem_RawMalloc", HEADER + REFERENCE + capacity + 2 * PAGE)
    if not origin:
        return 0
    page = origin + PAGE & -PAGE
    if HAS_HUGE_PAGES:
        _ask_for_huge_pages(page, capacity)
    # Arrays that began at the same place in their pages would compete for the same cache sets.
    pool[COLOUR] = (pool[COLOUR] + 9 * ALIGNMENT) % (PAGE - ALIGNMENT)
    block = page + ALIGNMENT + pool[COLOUR]
    header = words_at(block)
    header[MALLOC], header[FREE] = address_of(_place_for_reference), address_of(_give_back)
    header[SELF], header[ORIGIN], header[HEAD], header[CAPACITY] = block, origin, head, capacity
    return block


@kernel()
def _place_for_reference(size: int, block: int) -> int:
    return block + HEADER if size <= REFERENCE else 0


@kernel()
def _ask_for_huge_pages(page: int, size: int) -> None:
    if size >= 2 * HUGE_PAGE:
        c_call("madvise", page, size, ADVISE_HUGE_PAGES)


@kernel()
def _give_back(reference: int, block: int) -> Any:
    pool, header = shared_words("pool", WORDS), words_at(block)
    head, capacity = header[HEAD], header[CAPACITY]
    while not replace(pool, LOCK, 0, 1):
        pause()
    pool[IN_USE] -= capacity
    if pool[KEPT] + capacity <= pool[MOST_KEPT]:
        header[NEXT], pool[head] = pool[head], block
        pool[KEPT] += capacity
    else:
        c_call("PyMem_RawFree", header[ORIGIN])
    return swap(pool, LOCK, 0)


@kernel()
def _drain() -> None:
    pool = shared_words("pool", WORDS)
    head = LISTS
    while head < LISTS + SIZES:
        block = pool[head]
        if block:
            pool[head] = words_at(block)[NEXT]
            pool[head + SIZES] += 1
            c_call("PyMem_RawFree", words_at(block)[ORIGIN])
        else:
            head += 1
    pool[KEPT] = 0


@kernel()
def _allocator() -> Any:
    return address_of(_take)


def install(*, cache: bool) -> None:
    """Have kernels take their large arrays from the pool."""
    hook = symbols.shared_array(ALLOCATOR, 1)
    if not hook[0]:
        pool, eighth = symbols.shared_array("pool", WORDS), physical_memory() // 8
        pool[MOST_KEPT], pool[MOST_IN_USE] = eighth, 7 * eighth
        hook[:] = support_function(_allocator, cache=cache)()


def _forget() -> None:
    """Empties the lists in a forked child, if another thread was changing them at the fork."""
    pool = symbols.shared_array("pool", WORDS)
    if pool[LOCK]:
        pool[LISTS:] = pool[KEPT] = pool[LOCK] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
