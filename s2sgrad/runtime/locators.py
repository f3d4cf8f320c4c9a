"""Finds again, in another process, the objects of packages that a stored translation refers to.

A *locator* is a getter that leads to the object from a module or from another such object, with a
description that what it then gives has to match. Only what the translation has touched is looked
at, since a package may lead to far more.
"""

import enum
import functools
import inspect
import os
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.core.packages import module_of
from s2sgrad.core.static import FROZEN_CLASSES
from s2sgrad.runtime.reachable import (
    VALUES,
    IndescribableError,
    code_digest,
    global_names,
    is_importable,
)
from s2sgrad.signature.call import GETTER_ERRORS, Getter
from s2sgrad.signature.getters import NO_CALL, Applied, Attribute, Fixed, Global, Item, Spelled

# The attributes through which the frontend goes from one object to another with no guard.
_LINKS = (
    *("__code__", "__globals__", "__defaults__", "__kwdefaults__", "__closure__"),
    *("__func__", "__self__", "__wrapped__", "fget", "fset", "func", "py_func", "_dispatcher"),
)


class Locator(NamedTuple):
    getter: Getter
    description: Hashable

    def found(self) -> Any:
        obj = self.getter(NO_CALL)
        if described(obj) != self.description:
            raise LookupError
        return obj


def locator_of(getter: Getter) -> Locator:
    return Locator(getter, described(getter(NO_CALL)))


def described(obj: Any) -> Hashable:
    """All of `obj` that may be compiled in, and that no guard covers."""
    if isinstance(obj, CodeType):
        return code_digest(obj)
    if is_importable(obj):
        return module_of(obj), obj.__name__
    if isinstance(obj, FunctionType):
        parts = obj.__code__, obj.__defaults__, tuple((obj.__kwdefaults__ or {}).items())
        return (
            obj.__qualname__,
            module_of(obj),
            _stamp(obj.__code__.co_filename),
            *map(described, parts),
        )
    if isinstance(obj, type):
        files = [getattr(sys.modules.get(module_of(x)), "__file__", "") for x in obj.__mro__]
        if not files[0]:
            raise IndescribableError
        return tuple(x.__qualname__ for x in obj.__mro__), *map(_stamp, filter(None, files))
    if isinstance(obj, tuple):
        return type(obj).__name__, *map(described, obj)
    if isinstance(obj, (*VALUES, *FROZEN_CLASSES, enum.Enum, np.generic, np.dtype)):
        return repr(obj)
    if isinstance(obj, ModuleType):
        return obj.__name__
    return type(obj).__qualname__, callable(obj) and global_names(obj)


def _stamp(file: str) -> Hashable:
    with suppress(OSError):
        status = os.stat(file)
        return status.st_mtime_ns, status.st_size
    return None


class Locators:
    """The `known` objects need none. `getters` come in the order of their use."""

    def __init__(self, known: Iterable[Any], getters: Iterable[Getter]) -> None:
        self._getters: dict[int, tuple[Any, Getter | None]] = {}
        self._made: dict[int, Locator] = {}
        self._modules = {id(each): name for name, each in list(sys.modules.items())}
        for obj in known:
            self._getters[id(obj)] = obj, None
        for obj, _ in list(self._getters.values()):
            self._add_parts(obj)
        for getter in getters:
            with suppress(*GETTER_ERRORS):
                self._follow(getter)

    def get(self, key: int) -> Locator | None:
        """The locator for the object with that id."""
        obj, getter = self._getters.get(key, (None, None))
        if getter is not None and key not in self._made:
            self._made[key] = Locator(getter, described(obj))
        return self._made.get(key)

    def _follow(self, getter: Getter) -> bool:
        """Notes each object on the way of `getter`, if it starts from one that can be found."""
        if isinstance(getter, Fixed | Global):
            root = getter.obj if isinstance(getter, Fixed) else getter.namespace
            is_found = self.by_name(root)
        else:
            owner = getattr(getter, "owner", None)
            is_found = isinstance(getter, Spelled) and owner is not None and self._follow(owner)
        if is_found:
            self._add(getter(NO_CALL), getter)
        return is_found

    def by_name(self, obj: Any) -> bool:
        """Whether `obj` can be found, if need be as a module, its globals or a named member."""
        if id(obj) in self._getters or is_importable(obj) or type(obj) in VALUES:
            return True
        if id(obj) in self._modules:
            self._add(obj, Applied(import_module, Fixed(self._modules[id(obj)])))
        elif type(obj) is dict and self.by_name(
            module := sys.modules.get(str(obj.get("__name__")))
        ):
            if getattr(module, "__dict__", None) is obj:
                self._add(obj, Applied(vars, Fixed(module)))
        elif isinstance(obj, type | FunctionType) and self.by_name(
            module := sys.modules.get(module_of(obj))
        ):
            with suppress(AttributeError):
                getter: Getter = Fixed(module)
                for name in obj.__qualname__.split("."):
                    getter = Attribute(getter, name)
                self._add(getter(NO_CALL), getter)
        elif isinstance(obj, enum.Enum) and self.by_name(type(obj)):
            self._add(obj, Attribute(Fixed(type(obj)), obj.name))
        elif isinstance(obj, MethodType | BuiltinMethodType):
            if self.by_name(obj.__self__) and getattr(obj.__self__, obj.__name__, None) == obj:
                self._add(obj, Attribute(Fixed(obj.__self__), obj.__name__))
        elif self.by_name(module := sys.modules.get(module_of(type(obj)))) and module:
            for name in global_names(obj):
                self._add(obj, Attribute(Fixed(module), name))
        return id(obj) in self._getters

    def _add(self, obj: Any, getter: Getter) -> None:
        if id(obj) not in self._getters and type(obj) not in VALUES:
            self._getters[id(obj)] = obj, None if is_importable(obj) else getter
            self._add_parts(obj)

    def _add_parts(self, obj: Any) -> None:
        for getter in _parts_of(obj):
            with suppress(*GETTER_ERRORS):
                self._add(getter(NO_CALL), getter)


def _parts_of(obj: Any) -> Iterator[Getter]:
    if isinstance(obj, tuple):
        yield from (Item(Fixed(obj), k) for k in range(len(obj)))
    elif isinstance(obj, CellType):
        yield Attribute(Fixed(obj), "cell_contents")
    elif callable(obj) or isinstance(obj, property | classmethod | functools.cached_property):
        # Only what its class or its dict has: `__getattr__` could run anything.
        has = (name for name in _LINKS if inspect.getattr_static(obj, name, None) is not None)
        yield from (Attribute(Fixed(obj), name) for name in has)
    if not isinstance(obj, type):
        yield Applied(type, Fixed(obj))
