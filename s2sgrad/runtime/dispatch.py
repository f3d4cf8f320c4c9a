"""Keeps the compilations of one function, and finds the one that fits a call."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from s2sgrad.core.device_arrays import DeviceArray
from s2sgrad.core.records import Opaque
from s2sgrad.core.sameness import static_key
from s2sgrad.core.trees import leaves, map_leaves, outline
from s2sgrad.frontend.outside.arguments import Spec, held_constant, spec_of
from s2sgrad.frontend.outside.boundary import Call
from s2sgrad.runtime.executable import Executable
from s2sgrad.runtime.loading import collector_paused
from s2sgrad.runtime.shortcuts import Shortcut, no_shortcut, shortcut

# After this many, code is compiled for arrays of any size, so that compiling comes to an end.
MOST_SPECIALIZATIONS = 8
# For one signature: each depends on other globals, and the least recently made is dropped.
MOST_VARIANTS = 32

Arguments = dict[int | str, Any]
# Takes the arguments with a `Spec` for each number and array, the call, the target, whether small
# axes are compiled in, and whether sizes may be guessed from the call.
Compile = Callable[[Arguments, Call, str, bool, bool], Executable]


class Dispatcher:
    def __init__(self, compile_: Compile) -> None:
        self._compile = compile_
        self._variants: dict[Hashable, list[Executable]] = {}
        self._statics: list[Any] = []  # Kept alive, since keys hold their ids.
        self._shortcuts: dict[Hashable, Shortcut | None] = {}
        self._specializations = 0
        self._guesses_sizes = True
        self._lock = threading.RLock()
        self.latest: Executable | None = None

    def find(self, call: Call, arguments: Arguments, target: str) -> tuple[Executable, list[Any]]:
        """The executable, and the numbers and arrays to call it with. `arguments` are encoded."""
        found = self._lookup(_key(arguments, target, specialized=True), call)
        if found is None:
            with self._lock:
                specialized = self._specializations < MOST_SPECIALIZATIONS
                key = _key(arguments, target, specialized)
                found = self._lookup(key, call)
                found = found or self._add(key, call, arguments, target, specialized)
        executable, captured = found
        return executable, call.given + captured

    def give_up_guessing(self, executable: Executable) -> None:
        """Drop code whose translation took something about sizes for granted, wrongly."""
        with self._lock:
            self._guesses_sizes = False
            self._variants = {
                key: [each for each in variants if each is not executable]
                for key, variants in self._variants.items()
            }

    def shortcut(
        self, executable: Executable, call: Call, count: int, same_shapes: bool, into: Any = None
    ) -> Shortcut:
        """Writing one takes a while, so that waits for a second call of the same code."""
        libraries = tuple(each.library for each in call.given if isinstance(each, DeviceArray))
        key = executable.kernels.variant(), count, into and outline(into, type), libraries
        is_first = key not in self._shortcuts
        found = self._shortcuts.setdefault(key, None)
        if found is None and not is_first:
            found = shortcut(executable, call, count, same_shapes=same_shapes, into=into)
            self._shortcuts[key] = found
        return found or no_shortcut

    def _lookup(self, key: Hashable, call: Call) -> tuple[Executable, list[Any]] | None:
        for executable in self._variants.get(key, ()):
            captured = executable.program.captures.current(call)
            if captured is not None:
                return executable, captured
        return None

    @collector_paused()
    def _add(
        self, key: Hashable, call: Call, arguments: Arguments, target: str, specialized: bool
    ) -> tuple[Executable, list[Any]]:
        specs = specs_of(arguments, specialized)
        executable = self._compile(specs, call, target, specialized, self._guesses_sizes)
        self._statics.append(specs)
        self._shortcuts.clear()
        self._specializations += 1
        self._variants[key] = [executable, *self._variants.get(key, [])][:MOST_VARIANTS]
        return executable, [fetch(call) for fetch, _ in executable.program.captures.inputs]


def specs_of(arguments: Arguments, specialized: bool) -> Arguments:
    specs: Arguments = map_leaves(lambda leaf: spec_of(leaf, specialized) or leaf, arguments)
    for position, spec in enumerate(each for each in leaves(specs) if isinstance(each, Spec)):
        spec.source = position
    held_constant(specs)
    return specs


def _key(arguments: Arguments, target: str, specialized: bool) -> Hashable:
    def describe(leaf: Any) -> Hashable:
        if (spec := spec_of(leaf, specialized)) is not None:
            return spec.key
        if isinstance(leaf, Opaque):
            return leaf.kind, leaf.place
        return static_key(leaf)

    return target, specialized, outline(arguments, describe)
