"""IR functions as something that Python can call."""

import math
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.backends.module import Module, write_module
from s2sgrad.backends.routines import Routines
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.nodes import INT, Function, Type
from s2sgrad.lower.markers import has_guards
from s2sgrad.lower.pipeline import lower
from s2sgrad.primitives.python import REWIND, call_python
from s2sgrad.runtime.loading import compiled, load


class Kernels:
    """One module of functions. Nothing is compiled before it is called.

    The last function first runs with plain products, and again with guarded ones if that gives
    NaN or inf: guarding every product against zero times infinity would slow every call.
    A function that acts on derivatives of its own could hide a NaN, and is always `guarded`.
    """

    def __init__(
        self,
        functions: Sequence[Function],
        target: str,
        writable: Collection[int],
        *,
        fastmath: bool,
        guarded: bool = False,
    ) -> None:
        self.functions, self.target, self.fastmath = functions, target, fastmath
        self.writable = writable
        self._may_need_guards = has_guards(functions[-1]) and not (fastmath or guarded)
        self._starts_guarded = guarded and not fastmath
        routines = {op["routine"] for op in functions[0].body.walk() if op.primitive is call_python}
        self._repeats = self._may_need_guards or REWIND in routines
        self._calls_python = bool(routines)
        self._parameters = [[each.type for each in function.parameters] for function in functions]
        self._outputs = [[each.type for each in function.outputs] for function in functions]
        self._modules = {self._starts_guarded: self._write(self._starts_guarded)}
        self._namespaces: dict[bool, dict[str, Any]] = {}
        self._entries: dict[tuple[int, bool], Callable[..., Any]] = {}
        self._lock = threading.Lock()

    @property
    def source(self) -> str:
        return self._modules[self._starts_guarded].source

    def _write(self, guarded: bool) -> Module:
        last = self.functions[-1]
        lowered = [
            lower(each, self.target, self.writable, guarded=guarded or each is not last)
            for each in self.functions
        ]
        try:
            return write_module(lowered, self.target, fastmath=self.fastmath)
        except SyntaxError as error:
            raise _too_nested(error) from None

    def run(
        self, which: int, arguments: Sequence[Any], routines: Sequence[Callable[..., Any]] = ()
    ) -> list[Any]:
        """Arrays must be C-contiguous and of the right dtype. Scalars come back as NumPy's."""
        types = self._parameters[which]
        arguments = [
            each if kind.sizes else int(each) if kind.dtype == INT else kind.dtype.type(each)
            for each, kind in zip(arguments, types, strict=True)
        ]
        start = (
            Routines(routines, repeats=self._repeats).from_the_start
            if self._calls_python
            else nullcontext
        )
        with start():
            outputs = self._run(which, arguments, self._starts_guarded)
        is_last = which == len(self.functions) - 1
        if self._may_need_guards and is_last and any(map(_is_suspect, outputs)):
            with start():
                outputs = self._run(which, arguments, guarded=True)
        return outputs

    def _run(self, which: int, arguments: list[Any], guarded: bool) -> list[Any]:
        entry = self._entries.get((which, guarded)) or self._load(which, guarded)
        try:
            returned = entry(*arguments)
        except Exception as error:
            message = error.args[0] if error.args and isinstance(error.args[0], str) else ""
            failure = self._modules[guarded].failures.get(message)
            if failure is None:
                raise
            raise failure.exception(error.args[1:]).with_traceback(error.__traceback__) from None
        types = self._outputs[which]
        outputs = [returned] if len(types) == 1 else returned or ()
        return [
            v if kind.sizes else kind.dtype.type(v) for v, kind in zip(outputs, types, strict=True)
        ]

    def _load(self, which: int, guarded: bool) -> Callable[..., Any]:
        with self._lock:
            if (which, guarded) in self._entries:
                return self._entries[which, guarded]
            if guarded not in self._modules:
                self._modules[guarded] = self._write(guarded)
            module = self._modules[guarded]
            if guarded not in self._namespaces:
                try:
                    self._namespaces[guarded] = load(module.source, module.entries[0])
                except SyntaxError as error:
                    raise _too_nested(error) from None
            entry = self._namespaces[guarded][module.entries[which]]
            return self._entries.setdefault(
                (which, guarded), self._prepare(entry, self._parameters[which])
            )

    def _prepare(self, entry: Callable[..., Any], types: list[Type]) -> Callable[..., Any]:
        return (
            np.errstate(all="ignore")(entry) if self.target == "numpy" else compiled(entry, types)
        )


def interpreted(function: Function) -> Callable[[list[Any]], list[Any]]:
    """For code that runs once at entry, and is not worth compiling."""
    return partial(Kernels([function], "numpy", (), fastmath=False).run, 0)


def _too_nested(error: SyntaxError) -> Exception:
    if "too many" not in error.msg:
        return error
    return UnsupportedError(
        "with its helpers inlined, this function nests deeper than Python allows",
        "Merge some nested loops, or replace a long chain of branches by a table.",
    )


def _is_suspect(output: Any) -> bool:
    if output.dtype.kind != "f":
        return False
    if not output.ndim:
        return not math.isfinite(output)
    # One pass and no temporary. Unlike `sum`, it does not warn when inf meets -inf.
    return not math.isfinite(np.einsum("i->", output.reshape(-1)))
