"""Keeps large blocks of memory for the next call, which would otherwise fault each page in again.

Free blocks lie in lists by size, four sizes to an octave. Ahead of its data, a block holds the
next in its list and the address that it was allocated at.
"""

import os
import sys
from typing import Any

from s2sgrad.backends.interface import Interface
from s2sgrad.backends.jit import symbols
from s2sgrad.backends.jit.arrays import ALIGNMENT, ALLOCATOR
from s2sgrad.backends.jit.machine_code import support_function
from s2sgrad.backends.jit.pipeline import kernel
from s2sgrad.backends.jit.system import (
    address_of,
    c_call,
    pause,
    replace,
    shared_words,
    swap,
    words_at,
)
from s2sgrad.core.machine import physical_memory
from s2sgrad.ir.nodes import INT, Type

# The words of the pool. The heads of the lists follow, and then how many blocks each has lost.
LOCK, KEPT, IN_USE, PEAK, REGRETTED, MOST_KEPT, COLOUR, LISTS = range(8)
SIZES = 4 * 64
WORDS = LISTS + 2 * SIZES
NEXT, ORIGIN = 8, 16  # Bytes ahead of a block's data.

PAGE, HUGE_PAGE, ADVISE_HUGE_PAGES = 4096, 2**21, 14
HAS_HUGE_PAGES = sys.platform == "linux"


@kernel()
def _size_class(size: int) -> tuple[int, int]:
    """The list for a size, and the size of the blocks in it."""
    octave = 0
    while size > 8 << octave:
        octave += 1
    steps = ((size - 1) >> octave) + 1
    return LISTS + 4 * octave + steps - 5, steps << octave


@kernel()
def _take(size: int) -> Any:
    """One of Numba's references, to a ticket: the address of a block or else zero, and `size`."""
    reference = c_call("NRT_MemInfo_alloc_dtor", 16, address_of(_give_back))
    if not reference:
        return 0
    pool = shared_words("pool", WORDS)
    head, capacity = _size_class(size)
    while not replace(pool, LOCK, 0, 1):
        pause()
    block = pool[head]
    if block:
        pool[head] = words_at(block - NEXT)[0]
        pool[KEPT] -= capacity
    else:
        # If more is kept than was ever needed at once, it may no longer fit what is asked for.
        # But a call can also use many sizes in turn, which shows when a freed one is missed.
        if pool[head + SIZES]:
            pool[head + SIZES] -= 1
            pool[REGRETTED] += capacity
        elif pool[KEPT] > pool[PEAK] + pool[REGRETTED]:
            _drain()
        block = _allocate(capacity)
    if block:
        pool[IN_USE] += capacity
        pool[PEAK] = max(pool[PEAK], pool[IN_USE])
    swap(pool, LOCK, 0)
    ticket = words_at(c_call("NRT_MemInfo_data", reference))
    ticket[0], ticket[1] = block, size
    return reference


@kernel()
def _allocate(capacity: int) -> Any:
    pool = shared_words("pool", WORDS)
    origin = c_call("PyMem_RawMalloc", capacity + 2 * PAGE)
    if not origin:
        return 0
    page = origin + PAGE & -PAGE
    if HAS_HUGE_PAGES:
        _ask_for_huge_pages(page, capacity)
    # Arrays that began at the same place in their pages would compete for the same cache sets.
    pool[COLOUR] = (pool[COLOUR] + 9 * ALIGNMENT) % (PAGE - ALIGNMENT)
    block = page + ALIGNMENT + pool[COLOUR]
    words_at(block - ORIGIN)[0] = origin
    return block


@kernel()
def _ask_for_huge_pages(page: int, size: int) -> None:
    if size >= 2 * HUGE_PAGE:
        c_call("madvise", page, size, ADVISE_HUGE_PAGES)


@kernel()
def _give_back(ticket: int) -> Any:
    pool, block = shared_words("pool", WORDS), words_at(ticket)[0]
    if not block:
        return 0
    head, capacity = _size_class(words_at(ticket)[1])
    while not replace(pool, LOCK, 0, 1):
        pause()
    pool[IN_USE] -= capacity
    if pool[KEPT] + capacity <= pool[MOST_KEPT]:
        words_at(block - NEXT)[0] = pool[head]
        pool[head] = block
        pool[KEPT] += capacity
    else:
        c_call("PyMem_RawFree", words_at(block - ORIGIN)[0])
    return swap(pool, LOCK, 0)


@kernel()
def _drain() -> None:
    pool = shared_words("pool", WORDS)
    head = LISTS
    while head < LISTS + SIZES:
        block = pool[head]
        if block:
            pool[head] = words_at(block - NEXT)[0]
            pool[head + SIZES] += 1
            c_call("PyMem_RawFree", words_at(block - ORIGIN)[0])
        else:
            head += 1
    pool[KEPT] = 0


@kernel()
def _allocator() -> Any:
    return address_of(_take)


def install(*, cache: bool) -> None:
    """From now on, kernels take their large arrays from the pool."""
    hook = symbols.shared_array(ALLOCATOR, 1)
    if not hook[0]:
        symbols.shared_array("pool", WORDS)[MOST_KEPT] = physical_memory() // 8
        hook[:] = support_function(_allocator, Interface((), (Type(INT),)), cache=cache)()


def _forget() -> None:
    """Another thread may have been halfway through the lists when the process forked."""
    pool = symbols.shared_array("pool", WORDS)
    if pool[LOCK]:
        pool[LISTS:] = pool[KEPT] = pool[LOCK] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
