"""Keeps what each step has made of each callee, so that an edit redoes only what it affects.

A step is a pure function of its inputs. Its key hashes them, and a function that it makes is known
by that key from then on. So a change to a helper reaches the keys of its callers, and no others.
"""

import contextlib
import io
import pickle
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from s2sgrad.core import disk
from s2sgrad.core.packages import module_of
from s2sgrad.core.progress import note_step
from s2sgrad.ir.fingerprint import Anchors, Fingerprints, is_anchor
from s2sgrad.ir.nodes import Const, Function, const
from s2sgrad.ir.records import flattened, unflattened

T = TypeVar("T")

_current: ContextVar["Steps | None"] = ContextVar("steps", default=None)
# Results that this compilation did not use are kept while they are at most so many times its own.
_SLACK = 2
# The modules of the functions that `pickle` itself calls for.
_REBUILDERS = ("numpy._core.multiarray", const.__module__, unflattened.__module__)


def remembered(name: str, callee: Function, inputs: Any, step: Callable[[], T]) -> T:
    """`step()`, or what it gave before. `inputs` has all else that the result depends on."""
    steps = _current.get()
    return step() if steps is None else steps.run(callee, [name, inputs], step)


def remembered_copy(
    name: str, callee: Function, inputs: Any, step: Callable[[], Function]
) -> Function:
    """The same, for a function that is the caller's own: it may change which callees that has."""
    steps = _current.get()
    return step() if steps is None else steps.run(callee, [name, inputs], step, is_private=True)


class Steps:
    """The steps of the latest compilations of one function. They are one entry on disk."""

    def __init__(self, key: str, fingerprints: Fingerprints) -> None:
        self._key, self._anchors, self._fingerprint = key, fingerprints.anchors, fingerprints
        self._older: dict[str, bytes] | None = None
        self._used: dict[str, bytes] = {}
        self._functions: dict[str, Function] = {}
        self._is_saved = True

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
        if not self._is_saved:
            self._is_saved = True
            self._save()

    def run(
        self, callee: Function, inputs: Any, step: Callable[[], T], *, is_private: bool = False
    ) -> T:
        try:
            key = self._fingerprint([callee, inputs])
        except KeyError:
            return step()
        try:
            result: Any = self._load(key)
            result = unflattened(*result) if is_private else result
            note_step(callee.name, is_reused=True)
        except KeyError:
            result = step()
            note_step(callee.name, is_reused=False)
            self._is_saved = False
            with contextlib.suppress(KeyError):
                self._store(key, flattened(result) if is_private else result)
        if is_private:
            self._fingerprint.known[result] = key
        found: T = result
        return found

    def _load(self, key: str) -> Any:
        if self._older is None:
            self._older = disk.read(self._key) or {}
        self._used[key] = self._used.get(key) or self._older[key]
        return loads(self._used[key], self._anchors, self._function)

    def _function(self, name: str) -> Function:
        if name not in self._functions:
            self._add(name, unflattened(*self._load(name)))
        return self._functions[name]

    def _add(self, name: str, function: Function) -> None:
        self._functions.setdefault(name, function)
        self._fingerprint.known[function] = name

    def _store(self, key: str, result: Any) -> None:
        new: list[Function] = []

        def name_of(function: Function) -> str:
            if (name := self._fingerprint.known.get(function)) is None:
                name = f"{key}.{len(new)}"
                new.append(function)
            self._add(name, function)
            if name not in self._used:
                self._store(name, flattened(function))
            return name

        self._used[key] = dumps(result, self._anchors, name_of)

    def _save(self) -> None:
        kept, room = dict(self._used), _SLACK * sum(map(len, self._used.values()))
        for key, text in (self._older or {}).items():
            room -= len(text) * (key not in kept)
            if room >= 0:
                kept.setdefault(key, text)
        disk.write(self._key, kept)


def dumps(obj: Any, anchors: Anchors, name_of: Callable[[Function], str] | None = None) -> bytes:
    """Pickles anchors by their names, and functions too if `name_of` gives those.

    Raises `KeyError` for a line or a function of the user's that is no anchor.
    """

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: Any) -> Any:
            if isinstance(obj, Function):
                return name_of and (name_of(obj),)
            return anchors[obj] if is_anchor(obj) and module_of(obj) not in _REBUILDERS else None

        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, Function):
                return unflattened, tuple(flattened(obj))
            return (const, (obj.number, obj.dtype)) if isinstance(obj, Const) else NotImplemented

    Pickler(file := io.BytesIO()).dump(obj)
    return file.getvalue()


def loads(text: bytes, anchors: Anchors, function: Any = None) -> Any:
    """`function` finds a function by its name. Raises `KeyError` if anything is missing."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            return function(*name) if isinstance(name, tuple) else anchors.objects[name]

    return Unpickler(io.BytesIO(text)).load()
