"""Instances of subclasses of `list`, `dict` and `np.ndarray`. A hidden attribute has the items."""

import operator
from collections import OrderedDict
from typing import Any, TypeGuard

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.arrays.ufuncs import UFUNCS
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Object, Partial
from s2sgrad.library import array_subclasses, containers

CONTAINERS = (list, OrderedDict, dict, np.ndarray)
ITEMS = "<items>"

# Each takes the plain list or dict first.
_SPECIAL = {
    **{f"__{x}__": getattr(operator, x) for x in ("getitem", "setitem", "delitem", "contains")},
    **{f"__{x}__": getattr(operator, x) for x in ("add", "mul", "eq", "ne")},
    "__or__": operator.or_,
    "__len__": len,
    "__iter__": containers.itself,
    "__reversed__": reversed,
    "__init__": containers.fill,
}
_OF_ARRAYS = array_subclasses.operators(UFUNCS)


def first_contents(cx: Context, kind: type) -> dict[str, Any]:
    base = next((each for each in CONTAINERS if issubclass(kind, each)), None)
    if base is np.ndarray:
        raise UnsupportedError(f"making a {kind.__name__} so is not supported", "Use `view`.")
    return {} if base is None else {ITEMS: cx.new(base, [] if base is list else {})}


def has_items(obj: Any) -> TypeGuard[Object]:
    return (
        isinstance(obj, Object) and obj.kind not in CONTAINERS and issubclass(obj.kind, CONTAINERS)
    )


def is_array(obj: Any) -> TypeGuard[Object]:
    return isinstance(obj, Object) and issubclass(obj.kind, np.ndarray)


def plain(cx: Context, obj: Any) -> Any:
    return cx.contents(obj)[ITEMS] if is_array(obj) else obj


def _of_array(cx: Context, instance: Object, member: Any) -> Any:
    name, is_method = member.__name__, callable(member)
    if name in _OF_ARRAYS:
        return Partial(_OF_ARRAYS[name], instance)
    if name in array_subclasses.PLAIN_MEMBERS:
        if is_method:
            return Partial(array_subclasses.call_plain, instance, name)
        return cx.call(getattr, plain(cx, instance), name)
    if name in array_subclasses.DERIVED_MEMBERS:
        if is_method:
            return Partial(array_subclasses.call_derived, instance, name)
        return cx.call(array_subclasses.derived, instance, name)
    if name == "__array_priority__":
        return 0.0
    raise UnsupportedError(
        f"`{name}` of {instance.description} is not supported", "Convert it with np.asarray."
    )


def method(cx: Context, instance: Object, member: Any) -> Any:
    """`member` as `instance` gives it, if it is inherited from one of those classes. Else None."""
    if getattr(member, "__objclass__", None) is np.ndarray:
        return _of_array(cx, instance, member)
    if getattr(member, "__objclass__", None) not in CONTAINERS:
        return None
    name, items = member.__name__, cx.contents(instance).get(ITEMS)
    if items is None or (name.startswith("__") and name not in (*_SPECIAL, "__iadd__")):
        return None
    if name == "__iadd__":
        return Partial(containers.extended, instance, items)
    if name == "__getitem__" and hasattr(instance.kind, "__missing__"):
        return Partial(containers.item_or_missing, instance, items)
    return Partial(_SPECIAL.get(name, member), items)
