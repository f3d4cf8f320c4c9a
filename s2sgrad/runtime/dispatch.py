"""Keeps the compilations of one function, and finds the one that fits a call."""

import enum
import threading
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any

import numpy as np

from s2sgrad.core.trees import leaves, map_leaves, outline
from s2sgrad.frontend.arguments import spec_of
from s2sgrad.runtime.executable import Executable

# After this many, code is compiled for arrays of any size, so that compiling comes to an end.
MOST_SPECIALIZATIONS = 8
# For one signature: each depends on other globals, and the least recently made is dropped.
MOST_VARIANTS = 8

Arguments = dict[int | str, Any]
# Takes the arguments with a `Spec` for each number and array, the target, and `specialized`.
Compile = Callable[[Arguments, str, bool], Executable]

_COMPARED_BY_VALUE = (str, bytes, enum.Enum, range, np.dtype, MethodType)


class Dispatcher:
    def __init__(self, compile_: Compile) -> None:
        self._compile = compile_
        self._variants: dict[Hashable, list[Executable]] = {}
        self._statics: list[Any] = []  # Kept alive, since keys hold their ids.
        self._specializations = 0
        self._lock = threading.RLock()

    def find(self, arguments: Arguments, target: str) -> tuple[Executable, list[Any]]:
        """The executable, and the numbers and arrays to call it with."""
        specialized = True
        found = self._lookup(_key(arguments, target, specialized))
        if found is None:
            with self._lock:
                specialized = self._specializations < MOST_SPECIALIZATIONS
                key = _key(arguments, target, specialized)
                found = self._lookup(key) or self._add(key, arguments, target, specialized)
        executable, captured = found
        return executable, [
            x for x in leaves(arguments) if spec_of(x, False) is not None
        ] + captured

    def _lookup(self, key: Hashable) -> tuple[Executable, list[Any]] | None:
        for executable in self._variants.get(key, ()):
            captured = executable.program.captures.current()
            if captured is not None:
                return executable, captured
        return None

    def _add(
        self, key: Hashable, arguments: Arguments, target: str, specialized: bool
    ) -> tuple[Executable, list[Any]]:
        specs = map_leaves(lambda leaf: spec_of(leaf, specialized) or leaf, arguments)
        executable = self._compile(specs, target, specialized)
        self._statics.append(specs)
        self._specializations += 1
        self._variants[key] = [executable, *self._variants.get(key, [])][:MOST_VARIANTS]
        return executable, [fetch() for fetch, _ in executable.program.captures.inputs]


def _key(arguments: Arguments, target: str, specialized: bool) -> Hashable:
    def describe(leaf: Any) -> Hashable:
        static: Any = (type(leaf), leaf) if isinstance(leaf, _COMPARED_BY_VALUE) else id(leaf)
        return spec_of(leaf, specialized) or static

    return target, specialized, outline(arguments, describe)
