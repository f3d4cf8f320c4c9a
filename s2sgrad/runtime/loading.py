"""Makes emitted source a real file, so that tracebacks, debuggers and profilers can show it."""

import atexit
import functools
import gc
import linecache
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from s2sgrad.backends.interface import EMITTED, Interface
from s2sgrad.core.errors import InternalError, S2SGradError
from s2sgrad.core.options import MOST_THREADS, Options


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
    """Pauses the garbage collector: compiling makes many live objects, which are slow to scan."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def load(source: str, name: str) -> dict[str, Any]:
    try:
        folder = _folder(os.getpid())
        os.makedirs(folder, mode=0o700, exist_ok=True)
        descriptor, path = tempfile.mkstemp(".py", f"{name[:40]}_", folder)
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(source)
    except OSError:
        # With the disk full or read-only, the text is kept where tracebacks look first.
        path = f"<s2sgrad {name} {hash(source):x}>"
        linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    namespace: dict[str, Any] = {"__name__": __name__, "__file__": path, EMITTED: True}
    exec(compile(source, path, "exec", dont_inherit=True), namespace)
    return namespace


def thread_count(options: Options) -> int:
    from numba import config

    return min(options.threads or config.NUMBA_NUM_THREADS, MOST_THREADS)


@collector_paused()
def compiled(kernel: Callable[[], Any], interface: Interface, origin: object) -> Any:
    """The machine code of a kernel. `origin` tells it from others in the cache, if it is cached."""
    # Numba takes a while to import, and the `numpy` target does without.
    from numba import config

    from s2sgrad.backends.llvm import machine_code, pool, workers

    if config.DISABLE_JIT:
        raise S2SGradError('NUMBA_DISABLE_JIT is set: to run uncompiled, use target="numpy"')
    try:
        entry = machine_code.as_function(kernel, interface, origin)
    except S2SGradError:
        raise
    except Exception as error:
        raise InternalError(
            f"s2sgrad emitted code for {kernel().__name__} that does not compile. This is a bug in "
            's2sgrad, not in your function; target="numpy" avoids the compiler.'
        ) from error
    if interface.pools_memory:
        pool.install(cache=origin is not None)
    if interface.threads > 1:
        workers.hire(interface.threads, cache=origin is not None)
    return entry
