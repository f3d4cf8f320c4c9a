"""Instances of subclasses of `list` and `dict`, which keep their items in a hidden attribute."""

import operator
from collections import OrderedDict
from typing import Any, TypeGuard

from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import Object, Partial
from s2sgrad.library import containers

CONTAINERS = (list, OrderedDict, dict)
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


def first_contents(cx: Context, kind: type) -> dict[str, Any]:
    base = next((each for each in CONTAINERS if issubclass(kind, each)), None)
    return {} if base is None else {ITEMS: cx.new(base, [] if base is list else {})}


def has_items(obj: Any) -> TypeGuard[Object]:
    return (
        isinstance(obj, Object) and obj.kind not in CONTAINERS and issubclass(obj.kind, CONTAINERS)
    )


def method(cx: Context, instance: Object, member: Any) -> Partial | None:
    """`member` bound to `instance`, if it is a method of `list` or `dict`. Else None."""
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
