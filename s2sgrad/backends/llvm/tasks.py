"""The kernels that share out the passes of a `prange` among the worker threads.

Worker k is offered pass k. The caller runs pass 0, and then any that has not been taken up. So a
loop never waits for a thread that is asleep, busy or, after a fork, gone, and gives the same
result whoever runs it. A loop that finds the workers engaged runs all its passes itself.
"""

import os
from typing import Any

from s2sgrad.backends.llvm.pipeline import kernel
from s2sgrad.backends.llvm.ranges import vrange
from s2sgrad.backends.llvm.system import c_call, pause, read, replace, shared_words, swap
from s2sgrad.core.options import MOST_THREADS

# Each worker has two cache lines to itself. Those of number 0 are the caller's.
SPACING = 16
WORDS = SPACING * MOST_THREADS
STATE, TASK, CLOSURE, IS_ASLEEP, BELL = range(5)
IDLE, OFFERED, TAKEN = range(3)

SPINS = 20_000  # Some hundreds of microseconds, which spans the gap between most loops.
TURN = 64  # After so many spins, a worker offers its core to other threads, such as those of BLAS.
YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"
NAP = 20  # Microseconds.


@kernel()
def launch(task: int, closure: int, parts: int) -> None:
    """Call `task(closure, part)` for each part."""
    words = shared_words("workers", WORDS)
    if parts == 1 or not replace(words, STATE, IDLE, TAKEN):
        for part in range(parts):
            c_call(task, closure, part)
        return
    for own in range(SPACING, SPACING * parts, SPACING):
        words[own + TASK], words[own + CLOSURE] = task, closure
        swap(words, own + STATE, OFFERED)
        if read(words, own + IS_ASLEEP) and swap(words, own + IS_ASLEEP, 0):
            c_call("PyThread_release_lock", words[own + BELL])
    c_call(task, closure, 0)
    for part in range(1, parts):
        _run_if_offered(words, part)
    for own in range(SPACING, SPACING * parts, SPACING):
        spins = 0
        while read(words, own + STATE) != IDLE:
            spins += 1
            pause()
            if spins > SPINS:
                c_call("PyThread_acquire_lock_timed", words[BELL], NAP, 0)
    swap(words, STATE, IDLE)


@kernel()
def _run_if_offered(words: Any, part: int) -> bool:
    own = SPACING * part
    if read(words, own + STATE) != OFFERED or not replace(words, own + STATE, OFFERED, TAKEN):
        return False
    c_call(words[own + TASK], words[own + CLOSURE], part)
    swap(words, own + STATE, IDLE)
    return True


@kernel()
def serve(part: int) -> None:
    """The loop that worker `part` runs for the life of the process."""
    words, own, spins = shared_words("workers", WORDS), SPACING * part, 0
    while True:
        spins = 0 if _run_if_offered(words, part) else spins + 1
        pause()
        if spins % TURN == TURN - 1:
            c_call(YIELD)
        if spins > SPINS:
            swap(words, own + IS_ASLEEP, 1)
            # If the caller cleared the flag first, it rings, and the ring has to be taken.
            if read(words, own + STATE) != OFFERED or not swap(words, own + IS_ASLEEP, 0):
                c_call("PyThread_acquire_lock", words[own + BELL], 1)
            spins = 0


@kernel()
def add_share(total: Any, copies: Any, part: int) -> None:
    """Add one stretch of each row of `copies` to `total`."""
    parts = len(copies) + 1
    for copy in range(parts - 1):
        for k in vrange(len(total) * part // parts, len(total) * (part + 1) // parts):
            total[k] += copies[copy, k]
