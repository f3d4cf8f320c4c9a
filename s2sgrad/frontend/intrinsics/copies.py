"""Intrinsics for `copy.copy` and `copy.deepcopy`."""

import copy
import functools
import inspect
from types import MethodType
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_users
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.boundary.inputs import adopted
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.objects import instances
from s2sgrad.frontend.values.classify import class_of, is_list
from s2sgrad.frontend.values.symbolic import Array, Object, Partial
from s2sgrad.signature.placeholders import Foreign


@intrinsic(copy.copy)
def shallow_copy(cx: Context, x: Any) -> Any:
    if (method := instances.special(cx, x, "__copy__")) is not None:
        return cx.call(method)
    if class_of(x) is np.ndarray:
        return cx.call(np.array, x)
    if is_list(x):
        return cx.call(list, x)
    return cx.new(x.kind, cx.contents(x), x.factory) if isinstance(x, Object) else _unshared(x)


def _unshared(obj: Any) -> Any:
    is_generator = issubclass(class_of(obj), np.random.Generator | np.random.RandomState)
    is_bound = isinstance(obj, functools.partial) and not is_static([obj.args, obj.keywords])
    if is_generator or is_bound or isinstance(obj, Foreign):
        raise UnsupportedError(
            "copying this object is not supported", "Copy it outside the function."
        )
    return obj


@intrinsic(copy.deepcopy)
def deep_copy(cx: Context, x: Any) -> Any:
    copies: dict[int, Any] = {}
    originals: list[Any] = []  # This keeps their ids apart.
    views: dict[Any, Array] = {}

    def copied(obj: Any) -> Any:
        obj = cx.definite(obj)
        if (key := id(obj)) in copies:
            return copies[key]
        originals.append(obj)
        if isinstance(obj, Array) and views.setdefault((obj.cell, obj.view), obj) != obj:
            raise UnsupportedError(
                "a deep copy of two views of the same elements is not supported",
                "Copy the parts one by one.",
            )
        if isinstance(obj, MethodType) and is_users(obj.__func__):
            obj = Partial(obj.__func__, adopted(cx, obj.__self__, "self"))
        if isinstance(obj, Partial) and not inspect.ismethoddescriptor(obj.function):
            parts = copied(obj.function), *copied(obj.arguments)
            return Partial(*parts, **copied(obj.keywords))
        if instances.special(cx, obj, "__deepcopy__") is not None:
            raise UnsupportedError("`__deepcopy__` is not supported", "Copy the parts one by one.")
        if class_of(obj) is np.ndarray:
            copies[key] = shallow_copy(cx, obj)
        elif isinstance(obj, Object) and isinstance(cx.contents(obj), list | dict):
            copies[key] = cx.new(obj.kind, None, obj.factory)
            cx.state.objects[copies[key]] = copied(cx.contents(obj))
        elif isinstance(obj, Object):
            copies[key] = cx.call(list, cx.call(map, copy.deepcopy, obj))
        elif (items := children(_unshared(obj))) is not None:
            return assemble(obj, items, map(copied, items.values()))
        return copies.get(key, obj)

    return copied(x)
