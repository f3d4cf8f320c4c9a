"""Starts the worker threads, which wait for the passes that `tasks.launch` offers them."""

import ctypes
import os
import threading

from s2sgrad.backends.llvm import symbols
from s2sgrad.backends.llvm.machine_code import support_function
from s2sgrad.backends.llvm.tasks import BELL, SPACING, WORDS, serve

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_hiring = threading.Lock()


def hire(threads: int, *, cache: bool) -> None:
    """Have that many threads ready, counting the caller."""
    words = symbols.shared_array("workers", WORDS)
    run = support_function(serve, cache=cache)
    with _hiring:
        for part in range(threads):
            if not words[SPACING * part + BELL]:
                # A bell is a lock that is held, and rung by releasing it.
                _acquire(bell := _new_lock(), 0)
                words[SPACING * part + BELL] = bell
                if part:
                    threading.Thread(None, run, f"s2sgrad-{part}", (part,), daemon=True).start()


def _dismiss() -> None:
    """Forgets the workers in a forked child, which starts its own when it loads a kernel."""
    global _hiring
    words, _hiring = symbols.shared_array("workers", WORDS), threading.Lock()
    words[:BELL] = words[SPACING:] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_dismiss)
