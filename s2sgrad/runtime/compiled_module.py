"""Loads the emitted source of one specialisation, compiles it and calls it."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from s2sgrad.backends.cuda.calls import HostFunction, Scalar
from s2sgrad.backends.cuda.devices import Device, current_device
from s2sgrad.backends.cuda.runs import Settings
from s2sgrad.backends.interface import Interface
from s2sgrad.backends.source.module import Module
from s2sgrad.backends.support.cuda.language import Kernel
from s2sgrad.core.errors import NotFiniteError, UnsupportedError
from s2sgrad.core.options import Options
from s2sgrad.core.progress import Compilation
from s2sgrad.core.stack import recursion_limit
from s2sgrad.runtime.loading import collector_paused, compiled, load

_ABOUT_TAPES = (
    "If that is a derivative's tape, lower the `memory` option, or use sg.checkpoint. Neither "
    "helps recursion: see .explain()."
)


class CompiledModule:
    """Compiles each entry point on first use. A call returns what its `Interface` describes."""

    def __init__(
        self,
        module: Module,
        target: str,
        interfaces: Sequence[Interface],
        options: Options,
        compilation: Compilation,
        is_frozen: bool,
    ) -> None:
        # Machine code serves again after the user's lines have moved, unless it names them itself.
        self._text = module.without_lines if target == "cpu" and not is_frozen else module.source
        self.module, self.target, self.interfaces = module, target, interfaces
        self.cache, self.memory, self._compilation = options.cache, options.memory, compilation
        self._entries: dict[tuple[Any, ...], Any] = {}
        self._lock = threading.Lock()

    def entry(self, which: int, **changes: Any) -> Any:
        """Returns that entry point, compiled with these `changes` to its interface."""
        interface = self.interfaces[which]
        key = which, *changes.items()
        if key not in self._entries:
            with self._lock, self._compilation.running("machine code"):
                if key not in self._entries:
                    self._entries[key] = self._load(which, replace(interface, **changes))
        return self._entries[key]

    def run(self, which: int, arguments: Sequence[Any]) -> Any:
        entry = self.entry(which)
        try:
            return entry(*arguments)
        except Exception as error:
            raise self.translated(error) from error.__cause__

    def translated(self, error: Exception) -> BaseException:
        """Returns the exception that the user's code would have raised in plain Python."""
        failure = self.module.failure(error)
        if isinstance(error, MemoryError) and failure is None:
            return MemoryError(f"{error}. {_ABOUT_TAPES}")
        if failure is None:
            return error
        details = error.args[1:]
        return failure.exception(details).with_traceback(error.__traceback__)

    def _load(self, which: int, interface: Interface) -> Any:
        name = self.module.entries[which]
        if self.target == "numpy":
            return _interpreted(self._namespace[name], interface)
        if self.target == "cuda":
            return self._on_device(self._namespace[name], interface)
        origin = (self._text, name) if self.cache else None
        return compiled(lambda: self._namespace[name], interface, origin)

    def _on_device(self, host: HostFunction, interface: Interface) -> Callable[..., Any]:
        """Wraps CUDA host code, whose kernels test for NaN. A device scalar is a `Scalar`."""
        settings, kinds = Settings(self.cache, self.memory), interface.results

        def call(*arguments: Any, device: Device | None = None) -> Any:
            try:
                outputs = host.run(device or current_device(), arguments, settings)
            except RuntimeError as error:
                if isinstance(self.translated(error), NotFiniteError):
                    return ...
                raise
            pairs = zip(outputs, kinds, strict=True)
            return [x if k.sizes or type(x) is Scalar else k.dtype.type(x) for x, k in pairs]

        return call

    def device_kernels(self) -> list[Kernel]:
        return [each for each in self._namespace.values() if isinstance(each, Kernel)]

    @functools.cached_property
    @collector_paused()
    def _namespace(self) -> dict[str, Any]:
        try:
            return load(self._text, self.module.entries[0])
        except SyntaxError as error:
            raise too_nested(error) from None


def _interpreted(function: Callable[..., Any], interface: Interface) -> Callable[..., Any]:
    kinds = interface.results

    @np.errstate(all="ignore")
    def call(*arguments: Any) -> Any:
        returned = function(*arguments)
        pairs = zip([returned] if len(kinds) == 1 else returned or (), kinds, strict=True)
        results = tuple(each if kind.sizes else kind.dtype.type(each) for each, kind in pairs)
        is_suspect = interface.checks_finite and not all(np.isfinite(x).all() for x in results)
        return ... if is_suspect else results

    return call


def too_nested(error: SyntaxError) -> Exception:
    if "too many" not in error.msg:
        return error
    return UnsupportedError(
        "with its helpers inlined, this function nests deeper than Python allows",
        "Merge some nested loops, or replace a long chain of branches by a table.",
    )


@contextmanager
def within_recursion_limit() -> Iterator[None]:
    try:
        with recursion_limit.raised():
            yield
    except RecursionError:
        raise UnsupportedError(
            "this function's calls, branches and loops nest too deeply to compile",
            "Flatten the deepest part, or raise the limit with sys.setrecursionlimit.",
        ) from None
