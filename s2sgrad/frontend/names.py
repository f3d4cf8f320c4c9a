"""Looks up and binds names by Python's scoping rules. An outer name is captured under a guard."""

from functools import partial
from typing import Any

import numpy as np

from s2sgrad.core.edits import Variable
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend import watching
from s2sgrad.frontend.boundary.inputs import adopted, capture
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.numba.conversions import as_declared
from s2sgrad.frontend.objects import variables
from s2sgrad.frontend.values.symbolic import UNBOUND, Array, Maybe, Number, Object
from s2sgrad.signature.getters import Applied, Attribute, Fixed, Global


def load(cx: Context, name: str) -> Any:
    frame = cx.frame.owner_of(name)
    if frame is None:
        if cx.strategy.assigned:
            return variables.load(cx, _home(cx, name), name, partial(_load_outer, cx, name))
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
        if obj is UNBOUND:
            raise UnsupportedError(f"deleting the global {name} is not supported", "Assign None.")
        variables.store(cx, _home(cx, name), name, obj, partial(_load_outer, cx, name))
        return
    if not cx.frame.is_library:
        obj = as_declared(cx, frame, name, obj)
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


def _home(cx: Context, name: str) -> Any:
    """The cell of the closure that has the name, or else the globals."""
    function = cx.frame.function
    free = function.__code__.co_freevars
    if function.__closure__ and name in free and name not in cx.frame.definition.globals:
        return function.__closure__[free.index(name)]
    return function.__globals__


def _load_outer(cx: Context, name: str) -> Any:
    home = _home(cx, name)
    fetch = (
        Global(home, name) if isinstance(home, dict) else Attribute(Fixed(home), "cell_contents")
    )
    try:
        obj = fetch(cx.settings.call)
    except (KeyError, ValueError):
        exists = Applied(Variable.exists, Fixed(Variable(home, name)))
        cx.captures.guards[id(home), name, "exists"] = exists, False
        cx.fail(NameError, f"name '{name}' is not defined")
    if cx.frame.is_library:
        return adopted(cx, obj, name) if isinstance(obj, np.ndarray) else obj
    return capture(cx, variables.key_of(home, name), fetch, name)
