"""Reads and assigns what lives outside the function: globals, and attributes of classes.

One that is assigned becomes an instance from outside with a single attribute. So it merges like
any other, a plain call changes it, and a derivative leaves it as it was.
"""

from collections.abc import Callable, Hashable
from types import ModuleType
from typing import Any

from s2sgrad.core.edits import Variable
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import UNBOUND, Maybe, Object
from s2sgrad.signature.getters import Applied, Fixed


def key_of(owner: Any, name: str) -> Hashable:
    """`owner` is a module, its dict, a class, or the cell of a closure."""
    return id(vars(owner) if isinstance(owner, ModuleType) else owner), name


def load(cx: Context, owner: Any, name: str, at_entry: Callable[[], Any]) -> Any:
    """`at_entry` gives the value that it has unless it is assigned."""
    if key_of(owner, name) not in cx.strategy.assigned:
        return at_entry()
    obj = cx.contents(_holder(cx, owner, name, at_entry)).get("value", UNBOUND)
    if isinstance(obj, Maybe) and obj.otherwise is UNBOUND:
        return cx.branch(obj.present, lambda: obj.value, at_entry)
    return at_entry() if obj is UNBOUND else obj


def store(cx: Context, owner: Any, name: str, obj: Any, at_entry: Callable[[], Any]) -> None:
    cx.strategy.assigned.require([key_of(owner, name)])
    cx.counts.writes += 1
    cx.change_entry(_holder(cx, owner, name, at_entry), "value", obj)


def _holder(cx: Context, owner: Any, name: str, at_entry: Callable[[], Any]) -> Object:
    key, variable = (Variable, key_of(owner, name)), Variable(owner, name)
    if key not in cx.inputs.objects:
        cx.captures.guards[key] = Applied(Variable.exists, Fixed(variable)), variable.exists()
        contents = {"value": at_entry()} if variable.exists() else {}
        holder = Object(Variable)
        holder.name, holder.fetch, holder.initial = name, Fixed(variable), lambda: contents
        cx.inputs.objects[key] = variable, holder
    return cx.inputs.objects[key][1]
