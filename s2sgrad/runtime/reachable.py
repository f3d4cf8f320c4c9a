"""Numbers and describes the objects that a function and its arguments lead to.

Two processes with equal descriptions have the same code behind each number. So an object of the
user's can be stored as its number, and found again in another process.
"""

import dataclasses
import enum
import functools
import hashlib
import marshal
import sys
from collections import defaultdict
from collections.abc import Iterator
from inspect import isgetsetdescriptor, ismemberdescriptor
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    NoneType,
    UnionType,
)
from typing import Any

import numpy as np

from s2sgrad.core.packages import (
    is_installed,
    is_readable,
    is_users,
    is_users_module,
    is_users_own,
    module_of,
    package_of,
)
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import children, leaves, nodes
from s2sgrad.signature.specs import Spec

MOST_OBJECTS = 20_000
_HEAP_TYPE = 1 << 9  # The flag of a class that was made at run time.
# The items of a longer global are data, which guards cover. They are not looked into.
LONGEST_CONTAINER = 256
VALUES = (NoneType, bool, int, float, complex, str, bytes, range, type(...))


class IndescribableError(Exception):
    """Some object may steer a translation in a way that no description would show."""


class Reachable:
    def __init__(self, arguments: Any, function: Any) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}  # By id.
        self.opaque: set[int] = set()  # The ids of those that have no description.
        self.packaged: set[int] = set()  # And of those that only a locator describes.
        self.description: list[Any] = []
        self._arguments = set(map(id, nodes(arguments)))
        self.description.append(self._tokens(arguments, function))
        # The list grows as it is walked.
        for obj in self.objects:
            if len(self.objects) > MOST_OBJECTS:
                raise IndescribableError
            self.description.append(self._describe(obj))
        # Any other object is used only through a guard, which then refers to it.
        if not self.opaque.isdisjoint(map(id, leaves(arguments))):
            raise IndescribableError

    def _token(self, obj: Any) -> Any:
        """A value as itself, and any other object as its number."""
        if type(obj) in VALUES or isinstance(obj, np.generic | np.dtype):
            return type(obj).__name__, repr(obj)
        if id(obj) not in self.numbers:
            self.numbers[id(obj)] = len(self.objects)
            self.objects.append(obj)
        return self.numbers[id(obj)]

    def _tokens(self, *objs: Any) -> list[Any]:
        return list(map(self._token, objs))

    def _entries(self, items: Any) -> list[Any]:
        return [self._tokens(*pair) for pair in items.items()]

    def _describe(self, obj: Any) -> Any:
        if isinstance(obj, Spec):
            return obj.key, obj.is_constant
        if isinstance(obj, ModuleType):
            return obj.__name__
        if isinstance(obj, CodeType):
            return code_digest(obj)
        if is_importable(obj):
            return module_of(obj), getattr(obj, "__qualname__", obj.__name__)
        if _is_packages(obj):
            self.packaged.add(id(obj))
            return module_of(obj), getattr(obj, "__name__", ""), global_names(obj)
        if isinstance(obj, FunctionType) and is_readable(obj):
            return self._function(obj)
        if isinstance(obj, type) and is_users(obj):
            return (
                obj.__module__,
                obj.__qualname__,
                self._tokens(type(obj), *obj.__bases__),
                self._entries(vars(obj)),
            )
        if (parts := _parts(obj)) is not None:
            return self._tokens(type(obj), *parts)
        if type(obj) is dict and "__builtins__" in obj:
            return "globals"
        if (items := children(obj)) is not None:
            is_long = len(items) > LONGEST_CONTAINER and isinstance(obj, list | dict)
            is_long &= id(obj) not in self._arguments
            factory = obj.default_factory if isinstance(obj, defaultdict) else None
            return self._tokens(type(obj), factory), None if is_long else self._entries(items)
        # These may be compiled in with no guard.
        if callable(obj) or is_static(obj):
            raise IndescribableError
        if not (type(obj) is np.ndarray or ismemberdescriptor(obj) or isgetsetdescriptor(obj)):
            self.opaque.add(id(obj))
        return type(obj).__qualname__

    def _named(self, member: tuple[str, Any]) -> Any:
        """A member of a package, which the user may have replaced. No guard would tell."""
        name, obj = member
        if (isinstance(obj, FunctionType | type) and is_users_own(obj)) or is_users_own(type(obj)):
            return name, self._token(obj)
        is_value = type(obj) in VALUES or isinstance(obj, np.generic)
        return name, repr(obj) if is_value else getattr(obj, "__name__", type(obj).__name__)

    def _function(self, function: FunctionType) -> Any:
        code, namespace = function.__code__, function.__globals__
        names = list(dict.fromkeys(_names_in(code)))
        own = code, namespace, function.__defaults__, function.__kwdefaults__, vars(function)
        found, scopes = self._tokens(*own, *function.__closure__ or ()), [namespace]
        for scope in scopes:
            members = {name: scope[name] for name in names if name in scope}
            is_own = scope is namespace or is_users_module(sys.modules.get(scope["__name__"]))
            found.append(
                self._entries(members) if is_own else list(map(self._named, members.items()))
            )
            inner = (vars(each) for each in members.values() if isinstance(each, ModuleType))
            scopes += [each for each in inner if not any(each is x for x in scopes)]
        return function.__name__, function.__qualname__, function.__module__, found


def code_digest(code: CodeType) -> str:
    # Version 2 has no references, whose use depends on reference counts.
    return hashlib.sha256(marshal.dumps(code, 2)).hexdigest()


def global_names(obj: Any) -> tuple[str, ...]:
    """Its names in the module of its class, which tell one such instance from another."""
    members = getattr(sys.modules.get(module_of(type(obj))), "__dict__", {})
    return tuple([name for name, each in members.items() if each is obj and name != "_"])


def _is_packages(obj: Any) -> bool:
    """Whether it is a function or a class of an installed package, which locators describe."""
    if isinstance(obj, FunctionType):
        return (
            is_installed(obj)
            and obj.__globals__.get("__name__") != "__main__"
            and not obj.__closure__
        )
    if isinstance(obj, type) or not callable(obj):
        home = sys.modules.get(module_of(obj)) if isinstance(obj, type) else None
        return home is not None and vars(home).get(obj.__name__) is obj and is_installed(obj)
    inner = getattr(obj, "__dict__", {})
    inner = inner.get("__wrapped__") or inner.get("py_func") or getattr(obj, "_dispatcher", None)
    return is_importable(type(obj)) and (
        _is_packages(inner) if inner else package_of(type(obj)) == "scipy"
    )


def _parts(obj: Any) -> list[Any] | None:
    """All that there is to an object of one of the kinds that hold functions or make up classes."""
    if isinstance(obj, CellType):
        try:
            return [obj.cell_contents]
        except ValueError:
            return []
    if type(obj) is frozenset:
        return list(obj)
    if isinstance(obj, UnionType):
        return list(obj.__args__)
    if isinstance(obj, np.finfo | np.iinfo):
        return [obj.dtype]
    if isinstance(obj, enum.Enum):
        return [obj.name, obj.value]
    if isinstance(obj, dataclasses.Field):
        return [getattr(obj, name) for name in _OF_A_FIELD] + [repr(vars(obj._field_type))]  # type: ignore[attr-defined]
    names = _ATTRIBUTES.get(type(obj))
    return None if names is None else [getattr(obj, name) for name in names]


_OF_A_FIELD = ("name", "default", "default_factory", "init", "compare", "kw_only")
_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",),
    functools.partial: ("func", "args", "keywords"),
    slice: ("start", "stop", "step"),
    type(dataclasses.MISSING): (),
    type(vars(dataclasses.make_dataclass("_", []))["__dataclass_params__"]): (
        "init",
        "eq",
        "order",
        "frozen",
    ),
}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _names_in(each)


def is_importable(obj: Any) -> bool:
    """Whether it is a function or a class of Python, NumPy, SciPy or ours, found by its name."""
    if isinstance(obj, np.ufunc):
        homes = np, sys.modules.get("scipy.special")
        return any(getattr(each, obj.__name__, None) is obj for each in homes)
    # An attribute of any other object may run the user's code.
    if not callable(obj) or is_users(type(obj)):
        return False
    name, owner = getattr(obj, "__qualname__", None), getattr(obj, "__objclass__", obj)
    if isinstance(obj, BuiltinFunctionType) and isinstance(obj.__self__, type):
        return is_importable(obj.__self__)
    if not isinstance(name, str) or is_users_own(owner):
        return False
    if isinstance(obj, type) and not obj.__flags__ & _HEAP_TYPE:
        return True
    home = sys.modules.get(module_of(owner))
    return functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), home) is obj
