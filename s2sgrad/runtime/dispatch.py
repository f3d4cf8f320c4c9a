"""Keeps the compilations of one function, and finds the one that fits a call."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.core.device_arrays import DeviceArray
from s2sgrad.core.errors import OtherPathError, Retry, UnsupportedError
from s2sgrad.core.journal import Journal
from s2sgrad.core.progress import Compilation, History
from s2sgrad.core.trees import leaves, leaves_of, map_instances, map_leaves, outline
from s2sgrad.runtime.device_calls import run_on_the_host
from s2sgrad.runtime.executable import Executable, is_users_error
from s2sgrad.runtime.fast_path import FastPath, fast_path, no_fast_path
from s2sgrad.runtime.loading import collector_paused
from s2sgrad.runtime.pullbacks import keep_for_later
from s2sgrad.runtime.reasons import other_arguments, other_captures
from s2sgrad.runtime.retries import Plan, with_retries
from s2sgrad.signature.answers import NewFormError, Profile
from s2sgrad.signature.call import Call
from s2sgrad.signature.paths import Path
from s2sgrad.signature.specs import Spec, held_constant, kinds_of, spec_of

# After this many, code is compiled for arrays of any size, so that compiling comes to an end.
MOST_SPECIALIZATIONS = 8
# Per signature, for different values of the globals. The oldest is dropped.
MOST_EXECUTABLES = 32
# Of those that hold functions. The oldest is dropped, and the limit grows if it is needed again.
MOST_SIGNATURES = 32
# An outer integer that has had this many values is a counter, and becomes a run-time input.
MOST_VALUES = 3
# After so many compilations for other paths, no arm is left out just for being long.
MOST_PATHS = 3

Arguments = dict[int | str, Any]
# Takes the arguments with a `Spec` for each number and array, the call, its record and settings.
Compile = Callable[..., Executable]


class _Mode(NamedTuple):
    target: str
    specialized: bool  # Whether small axes are compiled in.
    keeps_order: bool


@dataclass
class _Signature:
    specs: Arguments  # Kept alive, since the key holds the ids of its functions and objects.
    executables: list[Executable] = field(default_factory=list)


class Dispatcher:
    def __init__(self, compile_: Compile, name: str, name_of: Callable[[Any], str]) -> None:
        """`name_of` gives the name of the argument with a key."""
        self._compile, self._name_of, self.history = compile_, name_of, History(name)
        self._lesson = ""  # Why the latest code was dropped, until its successor is compiled.
        self._signatures: dict[Hashable, _Signature] = {}
        self._room = MOST_SIGNATURES
        self._dropped: weakref.WeakSet[Any] = weakref.WeakSet()
        self._fast_paths: dict[Hashable, FastPath | None] = {}
        self._compilations = self._paths = 0
        self._profile = Profile()
        self._lock = threading.RLock()
        self.latest: Executable | None = None

    def run(self, call: Call, arguments: Arguments, target: str) -> tuple[Any, Executable]:
        """Returns the result, and the code that was found for it. `arguments` are encoded."""
        run = _Run(self, call, arguments, target)
        try:
            return with_retries(run, run.retranslate), run.executable
        except BaseException:
            for file in call.open_files:
                file.close()
            raise

    def again(
        self, executable: Executable, arguments: Arguments, target: str
    ) -> Callable[[Call, NewFormError], Any]:
        specs = specs_of(arguments, specialized=False)

        def run(call: Call, error: NewFormError) -> Any:
            self.learn(executable, error, call)
            given = map_instances(Spec, lambda x: call.given[x.source], specs)
            return self.run(call, given, target)[0]

        return run

    def find(
        self, call: Call, arguments: Arguments, target: str, *, keeps_order: bool = False
    ) -> tuple[Executable, list[Any]]:
        """Finds or compiles the executable. Also returns the numbers and arrays to pass it."""
        found = self._lookup(_key(arguments, _Mode(target, True, keeps_order)), call)
        if found is None:
            with self._lock:
                mode = _Mode(target, self._compilations < MOST_SPECIALIZATIONS, keeps_order)
                found = self._lookup(_key(arguments, mode), call)
                found = found or self._add(call, arguments, mode)
        executable, captured = found
        return executable, call.given + captured

    def learn(self, executable: Executable, error: Retry, call: Call) -> None:
        """Drops code whose assumption a call has broken, and updates the profile."""
        if isinstance(error, OtherPathError):
            # The code stays, for calls on its own path.
            call.outcomes.setdefault(Path, Path()).note(executable.program.captures.exits, error)
            return
        with self._lock:
            if isinstance(error, NewFormError):
                self._profile.results[error.site] = error.learned
                self._compilations -= Path not in call.outcomes
                self._lesson = "a call that Python makes gave a form of result that was not known"
            else:
                self._lesson = "a loop resizes an array, or reads what an earlier pass left in it"
                self._profile.guesses_sizes = False
            for each in self._signatures.values():
                each.executables = [x for x in each.executables if x is not executable]

    def fast_path(
        self,
        executable: Executable,
        call: Call,
        count: int,
        same_shapes: bool,
        into: Any,
        origin: Any,
    ) -> FastPath:
        """Returns a fast path from the second call of the same code on: it is slow to write."""
        libraries = tuple(each.library for each in call.given if isinstance(each, DeviceArray))
        key = executable.specializations.compiled(), count, into and outline(into, type), libraries
        is_first = key not in self._fast_paths
        found = self._fast_paths.setdefault(key, None)
        arrays = (each for each in call.given if isinstance(each, np.ndarray))
        if found is None and not is_first and all(each.flags.c_contiguous for each in arrays):
            found = fast_path(
                executable, call, count, same_shapes=same_shapes, into=into, origin=origin
            )
            self._fast_paths[key] = found
        return found or no_fast_path

    def _lookup(self, key: Hashable, call: Call) -> tuple[Executable, list[Any]] | None:
        signature, path = self._signatures.get(key), call.outcomes.get(Path)
        for executable in signature.executables if signature else ():
            is_allowed = not path or path.allows(executable.program.captures.exits)
            captured = executable.captured(call) if is_allowed else None
            if captured is not None:
                return executable, captured
        return None

    @collector_paused()
    def _add(self, call: Call, arguments: Arguments, mode: _Mode) -> tuple[Executable, list[Any]]:
        key, specs = _key(arguments, mode), specs_of(arguments, mode.specialized)
        signature = self._signatures.get(key) or _Signature(specs)
        self._profile.counters |= _counters(signature.executables)
        if Path in call.outcomes:
            self._lesson = self._lesson or "a call took a path that was left out"
            self._paths += 1
            self._profile.skips_arms = self._paths <= MOST_PATHS
        compilation, self._lesson = self.history.start(self._reason(signature, call, mode)), ""
        executable = self._compiled(specs, call, mode, compilation)
        self._fast_paths.clear()
        self._compilations += Path not in call.outcomes
        signature.executables = [executable, *signature.executables][:MOST_EXECUTABLES]
        if key not in self._signatures and any(x in self._dropped for x in _functions(specs)):
            self._room += 1
        self._signatures[key] = signature
        with_functions = [k for k, each in self._signatures.items() if _functions(each.specs)]
        for oldest in with_functions[: -self._room]:
            self._dropped.update(_functions(self._signatures.pop(oldest).specs))
        return executable, [fetch(call) for fetch, _ in executable.program.captures.inputs]

    def _reason(self, signature: _Signature, call: Call, mode: _Mode) -> str:
        if self._lesson or not self._signatures:
            return self._lesson or "the first call"
        if signature.executables:
            return other_captures(signature.executables[0].program, call)
        if mode.keeps_order:
            return "a call needs Python's own order of writes and checks"
        latest = next(reversed(self._signatures.values()))
        return other_arguments(latest.specs, signature.specs, self._name_of)

    def _compiled(
        self, specs: Arguments, call: Call, mode: _Mode, compilation: Compilation
    ) -> Executable:
        profile = self._profile
        try:
            return self._compile(specs, call, compilation, profile=profile, **mode._asdict())
        except UnsupportedError:
            # Only a call that has met an item can have been refused for its kind.
            may_list = profile.has_streams and Journal in call.outcomes
            was_listed, profile.lists_streams = profile.lists_streams, False
            if was_listed or not may_list:
                raise
        profile.lists_streams = True
        return self._compiled(specs, call, mode, compilation)


class _OrderMatters(Retry):
    """The call needs code that keeps Python's order of writes and checks."""


class _Run:
    """One call, which may go through several executables."""

    def __init__(
        self, dispatcher: Dispatcher, call: Call, arguments: Arguments, target: str
    ) -> None:
        self._dispatcher, self._call, self._target = dispatcher, call, target
        self._arguments = arguments
        self._in_order: tuple[Executable, list[Any]] | None = None
        self._find()

    def __call__(self, plan: Plan) -> Any:
        call, executable, values = self._call, self.executable, self._values
        if self._in_order is not None:
            return run_on_the_host(self._in_order[0], call, self._in_order[1], plan)
        if executable.prefers_order(values) and self._can_keep_order():
            raise _OrderMatters
        try:
            return executable(call, values, plan)
        except BaseException as error:
            # A refusal is no error of Python's, but it too must not leave a lock held.
            captures = executable.program.captures
            must_clean_up = isinstance(error, UnsupportedError) and captures.has_clean_ups
            leaves_traces = executable.leaves_traces and is_users_error(error)
            if not (leaves_traces or (must_clean_up and captures.routines)):
                raise
            if not self._can_keep_order():
                error.add_note("The call has left its arguments as they were.")
                raise
        # Nothing has been changed yet. What Python would have changed is found by a second run.
        raise _OrderMatters

    def retranslate(self, signal: Retry) -> None:
        if self._in_order is None:
            self._dispatcher.learn(self.executable, signal, self._call)
            self._find()
        elif not isinstance(signal, _OrderMatters):
            self._dispatcher.learn(self._in_order[0], signal, self._call)
            self._find_in_order()

    def _find(self) -> None:
        dispatcher, call = self._dispatcher, self._call
        executable, values = dispatcher.find(call, self._arguments, self._target)
        self.executable, self._values, dispatcher.latest = executable, values, executable
        if executable.program.backward and executable.program.captures.called_back:
            again = dispatcher.again(executable, self._arguments, self._target)
            keep_for_later(executable, call, values, again)

    def _find_in_order(self) -> None:
        host = "cpu" if self._target == "cuda" else self._target
        self._in_order = self._dispatcher.find(self._call, self._arguments, host, keeps_order=True)

    def _can_keep_order(self) -> bool:
        with suppress(UnsupportedError):
            self._find_in_order()
        return self._in_order is not None


def _functions(specs: Arguments) -> list[Any]:
    """Returns the callable arguments that can be weakly referenced. They may keep data alive."""
    objs = (getattr(each, "__func__", each) for each in leaves(specs) if callable(each))
    return [x for x in objs if type(x).__weakrefoffset__ and type(x).__hash__ is not None]


def _counters(executables: list[Executable]) -> set[Hashable]:
    values = defaultdict(set)
    for executable in executables:
        for key, (_, value) in executable.program.captures.guards.items():
            if type(value) is int or isinstance(value, np.integer):
                values[key].add(value)
    return {key for key, each in values.items() if len(each) >= MOST_VALUES}


def specs_of(arguments: Arguments, specialized: bool) -> Arguments:
    specs: Arguments = map_leaves(lambda leaf: spec_of(leaf, specialized) or leaf, arguments)
    for position, spec in enumerate(leaves_of(Spec, specs)):
        spec.source = position
    held_constant(specs)
    return specs


def _key(arguments: Arguments, mode: _Mode) -> Hashable:
    return mode, kinds_of(arguments, mode.specialized)
