"""`copy.copy` and `copy.deepcopy`."""

import copy
import functools
import inspect
from types import MethodType
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_users
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.objects import instances
from s2sgrad.frontend.outside.captures import adopted
from s2sgrad.frontend.things.classify import class_of, is_list, is_static
from s2sgrad.frontend.things.values import Array, Foreign, Object, Partial


@intrinsic(copy.copy)
def shallow_copy(cx: Context, x: Any) -> Any:
    if (method := instances.special(cx, x, "__copy__")) is not None:
        return cx.call(method)
    if class_of(x) is np.ndarray:
        return cx.call(np.array, x)
    if is_list(x):
        return cx.call(list, x)
    return cx.new(x.kind, cx.contents(x), x.factory) if isinstance(x, Object) else _unshared(x)


def _unshared(thing: Any) -> Any:
    is_generator = issubclass(class_of(thing), np.random.Generator | np.random.RandomState)
    is_bound = isinstance(thing, functools.partial) and not is_static([thing.args, thing.keywords])
    if is_generator or is_bound or isinstance(thing, Foreign):
        raise UnsupportedError(
            "copying this object is not supported", "Copy it outside the function."
        )
    return thing


@intrinsic(copy.deepcopy)
def deep_copy(cx: Context, x: Any) -> Any:
    copies: dict[int, Any] = {}
    originals: list[Any] = []  # This keeps their ids apart.
    views: dict[Any, Array] = {}

    def copied(thing: Any) -> Any:
        thing = cx.definite(thing)
        if (key := id(thing)) in copies:
            return copies[key]
        originals.append(thing)
        if isinstance(thing, Array) and views.setdefault((thing.cell, thing.view), thing) != thing:
            raise UnsupportedError(
                "a deep copy of two views of the same elements is not supported",
                "Copy the parts one by one.",
            )
        if isinstance(thing, MethodType) and is_users(thing.__func__):
            thing = Partial(thing.__func__, adopted(cx, thing.__self__, "self"))
        if isinstance(thing, Partial) and not inspect.ismethoddescriptor(thing.function):
            parts = copied(thing.function), *copied(thing.arguments)
            return Partial(*parts, **copied(thing.keywords))
        if instances.special(cx, thing, "__deepcopy__") is not None:
            raise UnsupportedError("`__deepcopy__` is not supported", "Copy the parts one by one.")
        if class_of(thing) is np.ndarray:
            copies[key] = shallow_copy(cx, thing)
        elif isinstance(thing, Object) and isinstance(cx.contents(thing), list | dict):
            copies[key] = cx.new(thing.kind, None, thing.factory)
            cx.state.objects[copies[key]] = copied(cx.contents(thing))
        elif isinstance(thing, Object):
            copies[key] = cx.call(list, cx.call(map, copy.deepcopy, thing))
        elif (items := children(_unshared(thing))) is not None:
            return assemble(thing, items, map(copied, items.values()))
        return copies.get(key, thing)

    return copied(x)
