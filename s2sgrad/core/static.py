"""Recognises compile-time constants, and tells whether two of them compile alike."""

from __future__ import annotations

import datetime
import enum
import inspect
import numbers
import re
from collections.abc import Hashable
from types import (
    BuiltinMethodType,
    EllipsisType,
    GenericAlias,
    MethodType,
    ModuleType,
    NoneType,
    UnionType,
)
from typing import Any

import numpy as np

from s2sgrad.core.markers import Wrapper
from s2sgrad.core.packages import is_numba_type, package_of
from s2sgrad.core.trees import leaves

_BY_VALUE = (int, str, bytes, enum.Enum, np.generic, np.dtype, MethodType, BuiltinMethodType)


def static_key(obj: Any) -> Hashable:
    """Returns a key that tells 2 from 2.0. It may hold an id, so the caller keeps `obj` alive."""
    kind: Any = type(obj)
    if isinstance(obj, tuple):
        return kind, *map(static_key, obj)
    if kind is range or kind is slice:
        return kind, static_key((obj.start, obj.stop, obj.step))
    if kind is frozenset:
        return kind, frozenset(map(static_key, obj))
    if isinstance(obj, float | complex | np.inexact):
        return kind, repr(obj)
    return (kind, obj) if isinstance(obj, _BY_VALUE) else id(obj)


def is_same_static(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and static_key(a) == static_key(b))


# Their attributes never change either.
FROZEN_CLASSES = (
    *(re.Pattern, re.Match, GenericAlias, datetime.date, datetime.timedelta),
    *(inspect.Signature, inspect.Parameter),
)
_IMMUTABLE = (
    *(NoneType, EllipsisType, numbers.Number, str, bytes, range, frozenset, enum.Enum),
    *(type, ModuleType, UnionType, np.generic, np.dtype, np.ufunc, np.finfo, np.iinfo, Wrapper),
    *FROZEN_CLASSES,
)


def is_static(obj: Any) -> bool:
    """Whether `obj` is immutable, and so can be compiled in."""
    parts = [obj.start, obj.stop, obj.step] if isinstance(obj, slice) else leaves(obj)
    return all(
        isinstance(each, _IMMUTABLE)
        or (isinstance(each, slice) and is_static(each))
        or inspect.isroutine(each)
        or type(each) is object
        or is_numba_type(each)
        or package_of(type(each)) == "typing"
        for each in parts
    )
