"""Hashes of functions, which no line number, comment or address in memory affects.

Equal fingerprints compile to the same thing, up to their *anchors*: the user's lines, exception
classes and makers of exceptions. An anchor is named by its place in the function that has it first,
so an edit to one helper leaves the names in the others as they were.
"""

import hashlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from typing import Any
from weakref import WeakKeyDictionary

from s2sgrad.core.errors import Location
from s2sgrad.core.packages import package_of
from s2sgrad.ir.nodes import Const, Function
from s2sgrad.ir.records import flattened
from s2sgrad.ir.regions import Label


class Anchors:
    def __init__(self, *, has_lines: bool = False) -> None:
        """With `has_lines`, line numbers count after all."""
        self.objects: dict[str, Any] = {}
        self.has_lines = has_lines
        self._names: dict[Hashable, str] = {}
        self._counts: Counter[str] = Counter()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._names = {_identity(obj): name for name, obj in self.objects.items()}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_names": {}}

    def __getitem__(self, obj: Any) -> str:
        return self._names[_identity(obj)]

    def add(self, obj: Any, owner: str) -> str:
        if (name := self._names.get(_identity(obj))) is None:
            self._counts[owner] += 1
            name = f"{owner} {self._counts[owner]} {self._label(obj)}"
            self._names[_identity(obj)], self.objects[name] = name, obj
        return name

    def _label(self, obj: Any) -> str:
        if isinstance(obj, Location):
            return f"{obj.line} {obj.code}" if self.has_lines else obj.code
        return f"class {obj.__name__}" if isinstance(obj, type) else ""


def _identity(obj: Any) -> Hashable:
    return obj if isinstance(obj, Location) else id(obj)


def is_anchor(obj: Any) -> bool:
    if isinstance(obj, type):
        return package_of(obj) not in ("builtins", "numpy", "s2sgrad")
    return isinstance(obj, Location) or callable(obj)


class Fingerprints:
    """Hashes each function once, so it is only for those that no longer change."""

    def __init__(self, anchors: Anchors) -> None:
        self.anchors, self._adds_anchors = anchors, True
        self.known: WeakKeyDictionary[Function, str] = WeakKeyDictionary()

    def __reduce__(self) -> Any:
        return Fingerprints, (self.anchors,)

    def closed(self) -> "Fingerprints":
        """A copy that raises `KeyError` for an anchor that has no name yet."""
        other = Fingerprints(self.anchors)
        other.known, other._adds_anchors = self.known.copy(), False
        return other

    def __call__(self, obj: Any) -> str:
        """Of a function, or of plain data that may hold functions."""
        if not isinstance(obj, Function):
            return _hashed(self._described(obj, ""))
        if obj not in self.known:
            name, data, objects = flattened(obj)
            self.known[obj] = _hashed([name, self._described(objects, name)], data)
        return self.known[obj]

    def _described(self, obj: Any, owner: str) -> Any:
        if type(obj) in (bool, int, str, type(None)):
            return obj
        if isinstance(obj, Function):
            return self(obj)
        if isinstance(obj, Label):
            return obj.name
        if isinstance(obj, Const):
            return obj.dtype.str, repr(obj.number)
        if isinstance(obj, list | tuple):
            return [self._described(each, owner) for each in obj]
        if is_anchor(obj):
            return self.anchors.add(obj, owner) if self._adds_anchors else self.anchors[obj]
        if not is_dataclass(obj) or isinstance(obj, type):
            return repr(obj)
        parts = [getattr(obj, each.name) for each in fields(obj)]
        return type(obj).__name__, self._described(parts, owner)


def _hashed(description: Any, data: bytes = b"") -> str:
    return hashlib.sha256(ascii(description).encode() + data).hexdigest()[:32]
