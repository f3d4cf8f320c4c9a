"""Finds the globals and class attributes that methods read. Pickling by name omits them."""

import functools
import sys
import zlib
from collections.abc import Collection
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from s2sgrad.core.packages import is_local, module_of
from s2sgrad.core.trees import children
from s2sgrad.frontend.reading.source import nested_code

Place = tuple[str, str]  # A module, and a dotted name in it.

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_DEEPEST = 4


def at(place: Place) -> Any:
    """Returns the object at `place`, or None if the module has none."""
    module: Any = sys.modules.get(place[0]) or import_module(place[0])
    return functools.reduce(lambda x, name: getattr(x, name, None), place[1].split("."), module)


def state_of(classes: Collection[type], words: set[str], source: str) -> dict[Place, Any]:
    """Returns the data that code can reach through the classes, given the `words` it names."""
    found: dict[Place, Any] = {}
    words = set(words)
    reached: dict[Any, None] = dict.fromkeys(classes)
    while True:
        size = len(found), len(words), len(reached)
        for owner in list(reached):
            for place, obj in _members(owner, words, source).items():
                obj = _unwrapped(obj)
                if isinstance(obj, FunctionType | type | ModuleType):
                    reached[obj] = None
                else:
                    found[place] = obj
        if size == (len(found), len(words), len(reached)):
            return dict(sorted(found.items()))


def _members(owner: Any, words: set[str], source: str) -> dict[Place, Any]:
    """Returns the members or globals of `owner` that are used. A function adds to `words`."""
    module = owner.__name__ if isinstance(owner, ModuleType) else module_of(owner)
    if module not in sys.modules or not is_local(module):
        return {}
    if isinstance(owner, ModuleType):
        return {(module, name): x for name, x in vars(owner).items() if name in words}
    if isinstance(owner, FunctionType):
        names = {
            x for code in (owner.__code__, *nested_code(owner.__code__)) for x in code.co_names
        }
        words |= names
        is_home = owner.__globals__ is vars(sys.modules[module])
        return {(module, k): x for k, x in owner.__globals__.items() if is_home and k in names}

    def is_used(name: str, member: Any) -> bool:
        if name in _CONSTRUCTORS:
            return f"{owner.__name__}(" in source
        return isinstance(member, FunctionType) if name.startswith("__") else name in words

    members = {name: x for base in reversed(owner.__mro__) for name, x in vars(base).items()}
    return {
        (module, f"{owner.__qualname__}.{name}"): each
        for name, each in members.items()
        if is_used(name, each) and "<" not in owner.__qualname__
    }


def _unwrapped(obj: Any) -> Any:
    if isinstance(obj, property):
        return obj.fget
    while callable(obj) or isinstance(obj, classmethod):
        if (inner := getattr(obj, "__wrapped__", None)) is None:
            break
        obj = inner
    return obj


def summary(obj: Any, depth: int = 0) -> Any:
    """Summarises the numbers and strings in `obj`, so that two processes can compare them."""
    if isinstance(obj, np.ndarray | np.generic) and not obj.dtype.hasobject:
        return obj.dtype.str, obj.shape, zlib.crc32(obj.tobytes())
    if isinstance(obj, int | float | complex | str | bytes):
        return repr(obj)
    if depth == _DEEPEST or (items := children(obj)) is None:
        return None
    return [(summary(key), summary(each, depth + 1)) for key, each in items.items()]
