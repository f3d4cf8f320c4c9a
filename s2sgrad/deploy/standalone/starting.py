"""Starts the memory pool and the worker threads, at an export's first call."""

import functools
import os

from numba import config

from s2sgrad.backends.llvm import pool, workers


@functools.cache
def start_pool() -> None:
    pool.install(cache=True)


@functools.cache
def start_pool_and_threads(threads: int) -> None:
    """With fewer cores than `threads`, the caller runs the other parts, to the same result."""
    start_pool()
    workers.hire(min(threads, config.NUMBA_NUM_THREADS), cache=True)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=start_pool_and_threads.cache_clear)
