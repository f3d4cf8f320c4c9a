"""Looks up and binds names by Python's scoping rules. An outer name is captured under a guard."""

import builtins
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend import watching
from s2sgrad.frontend.boundary.inputs import adopted, capture
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import UNBOUND, Array, Maybe, Number, Object
from s2sgrad.signature.call import Call


def load(cx: Context, name: str) -> Any:
    frame = cx.frame.owner_of(name)
    if frame is None:
        return _load_outer(cx, name)
    obj = cx.state.variables.get((frame, name), UNBOUND)
    if frame is not cx.frame:
        cx.observe(frame.age, lambda: cx.state.variables.get((frame, name)))
    message = f"cannot access local variable '{name}' where it is not associated with a value"
    if obj is UNBOUND:
        cx.fail(UnboundLocalError, message)
    if isinstance(obj, Maybe) and obj.otherwise is UNBOUND:
        cx.require(obj.present, UnboundLocalError, message)
        return obj.value
    return obj


def store(cx: Context, name: str, obj: Any) -> None:
    frame = cx.frame.owner_of(name)
    if frame is None:
        raise UnsupportedError(
            f"assigning to {name}, which lives outside the function, is not supported",
            "Return the new value instead, or keep it in an array.",
        )
    if not cx.frame.is_library:
        cx.counts.writes += frame is not cx.frame
        if cx.settings.watched:
            obj = watching.assigned(cx, frame, name, obj)
        if isinstance(obj, Number):
            obj.value.called(name)
        elif isinstance(obj, Object):
            obj.name = obj.name or name
        elif isinstance(obj, Array) and not obj.cell.name:
            obj.cell.name = name
            cx.state.root(obj.cell).called(name)
    cx.state.variables[frame, name] = obj


def _load_outer(cx: Context, name: str) -> Any:
    function = cx.frame.function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    namespace = function.__globals__

    def fetch(call: Call) -> Any:
        if name in cells:
            return cells[name].cell_contents
        return namespace[name] if name in namespace else vars(builtins)[name]

    try:
        obj = fetch(cx.settings.call)
    except (KeyError, ValueError):
        cx.captures.guards[id(namespace), name, "exists"] = (
            (lambda _: name in cells or name in namespace),
            False,
        )
        cx.fail(NameError, f"name '{name}' is not defined")
    if cx.frame.is_library:
        return adopted(cx, obj, name) if isinstance(obj, np.ndarray) else obj
    return capture(cx, (id(cells.get(name, namespace)), name), fetch, name)
