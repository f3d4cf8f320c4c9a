"""When code that was compiled for one static object serves for another."""

import enum
from collections.abc import Hashable
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

_BY_VALUE = (int, str, bytes, enum.Enum, np.generic, np.dtype, MethodType, BuiltinMethodType)


def static_key(thing: Any) -> Hashable:
    """Stricter than `==`, by which 2 is 2.0. It may hold an id, so keep the thing alive."""
    kind: Any = type(thing)
    if isinstance(thing, tuple):
        return kind, *map(static_key, thing)
    if kind is range or kind is slice:
        return kind, static_key((thing.start, thing.stop, thing.step))
    if kind is frozenset:
        return kind, frozenset(map(static_key, thing))
    if isinstance(thing, float | complex | np.inexact):
        return kind, repr(thing)
    return (kind, thing) if isinstance(thing, _BY_VALUE) else id(thing)


def is_same_static(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and static_key(a) == static_key(b))
