"""Makes emitted source a real file, so that tracebacks, debuggers and profilers can show it."""

import atexit
import functools
import gc
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from s2sgrad.core.errors import InternalError, S2SGradError
from s2sgrad.ir.nodes import Type


@functools.cache
def _folder(process: int) -> str:
    folder = tempfile.mkdtemp(prefix="s2sgrad-")

    @atexit.register
    def remove() -> None:
        # A forked child inherits this hook, and must leave its parent's files alone.
        if os.getpid() == process:
            shutil.rmtree(folder, ignore_errors=True)

    return folder


@contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes many objects that all stay alive, and looking them over is slow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def load(source: str, name: str) -> dict[str, Any]:
    folder = _folder(os.getpid())
    os.makedirs(folder, mode=0o700, exist_ok=True)
    descriptor, path = tempfile.mkstemp(".py", f"{name[:40]}_", folder)
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(source)
    namespace: dict[str, Any] = {"__name__": __name__, "__file__": path}
    exec(compile(source, path, "exec", dont_inherit=True), namespace)
    return namespace


@collector_paused()
def compiled(kernel: Any, types: Sequence[Type]) -> Callable[..., Any]:
    """Have Numba compile a kernel now, for arguments of exactly these types."""
    import numba

    if not hasattr(kernel, "compile"):
        raise S2SGradError('NUMBA_DISABLE_JIT is set: to run uncompiled, use target="numpy"')

    def numba_type(type_: Type) -> Any:
        scalar = numba.from_dtype(type_.dtype)
        return numba.types.Array(scalar, len(type_.sizes), "C") if type_.sizes else scalar

    try:
        kernel.compile(tuple(map(numba_type, types)))
    except Exception as error:
        raise InternalError(
            f"s2sgrad emitted code for {kernel.__name__} that does not compile. This is a bug in "
            's2sgrad, not in your function; target="numpy" avoids the compiler.'
        ) from error
    kernel.disable_compile()
    _keep_freed_memory()
    entry: Callable[..., Any] = kernel
    return entry


@functools.cache
def _keep_freed_memory() -> None:
    """glibc hands freed blocks back to the system, so each call would fault its tapes in again.

    It stops doing so for blocks up to the largest that it has seen freed, to a limit of 32 MiB.
    """
    np.empty(2**25 - 2**16, np.uint8)
