"""Looks up and binds names. What comes from outside the function is never stale."""

import builtins
from collections.abc import Hashable
from types import ModuleType
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.arguments import Getter, Spec, spec_of
from s2sgrad.frontend.context import Context, Frame
from s2sgrad.frontend.values import UNBOUND, Array, Cell, Maybe, Number

_CONSTANT_PACKAGES = {
    "cmath",
    "copy",
    "dataclasses",
    "functools",
    "itertools",
    "builtins",
    "math",
    "numba",
    "numpy",
    "operator",
    "s2sgrad",
    "scipy",
}


def _owner(cx: Context, name: str) -> Frame | None:
    frame: Frame | None = cx.frame
    while frame is not None and name not in frame.definition.globals:
        if name in frame.definition.locals:
            return frame
        frame = frame.enclosing
    return None


def load(cx: Context, name: str) -> Any:
    frame = _owner(cx, name)
    if frame is None:
        return _load_outer(cx, name)
    thing = cx.state.variables.get((frame, name), UNBOUND)
    message = f"cannot access local variable '{name}' where it is not associated with a value"
    if thing is UNBOUND:
        cx.fail(UnboundLocalError, message)
    if isinstance(thing, Maybe) and thing.otherwise is UNBOUND:
        cx.require(thing.present, UnboundLocalError, message)
        return thing.value
    return thing


def store(cx: Context, name: str, thing: Any) -> None:
    frame = _owner(cx, name)
    if frame is None:
        raise UnsupportedError(
            f"assigning to {name}, which lives outside the function, is not supported",
            "Return the new value instead, or keep it in an array.",
        )
    if not cx.frame.is_library:
        if isinstance(thing, Number):
            thing.value.called(name)
        elif isinstance(thing, Array) and not thing.cell.name:
            thing.cell.name = name
            cx.state.root(thing.cell).called(name)
    cx.state.variables[frame, name] = thing


def _load_outer(cx: Context, name: str) -> Any:
    function = cx.frame.function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    namespace = function.__globals__

    def fetch() -> Any:
        if name in cells:
            return cells[name].cell_contents
        return namespace[name] if name in namespace else vars(builtins)[name]

    try:
        thing = fetch()
    except (KeyError, ValueError):
        defined = (lambda: name in namespace) if name not in cells else object
        cx.captures.guards[id(namespace), name, "exists"] = defined, False
        cx.fail(NameError, f"name '{name}' is not defined")
    if cx.frame.is_library:
        return thing
    return capture(cx, (id(cells.get(name, namespace)), name), fetch, name)


def attribute_of_static(cx: Context, owner: Any, name: str) -> Any:
    try:
        thing = getattr(owner, name)
    except AttributeError as error:
        cx.captures.guards[id(owner), name, "exists"] = (lambda: hasattr(owner, name)), False
        cx.fail(AttributeError, str(error))
    module = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
    is_constant = isinstance(owner, ModuleType | np.dtype | np.finfo | np.iinfo | str)
    if cx.frame.is_library:
        return thing
    if is_constant and module.partition(".")[0] in _CONSTANT_PACKAGES:
        return thing
    return capture(cx, (id(owner), name), lambda: getattr(owner, name), name)


def capture(cx: Context, key: Hashable, fetch: Getter, name: str) -> Any:
    """Floats and arrays become hidden parameters. The rest is compiled in, under a guard."""
    if key in cx.captured:
        return cx.captured[key]
    thing = fetch()
    items = children(thing)
    spec = (
        spec_of(thing, cx.specialized)
        if isinstance(thing, float | np.floating | np.ndarray)
        else None
    )
    if spec is not None:
        cx.captures.inputs.append((fetch, spec))
        thing = parameter(cx, spec, name)
    elif type(thing) is set:
        thing = frozenset(thing)
        cx.captures.guards[key] = (lambda: type(now := fetch()) is set and frozenset(now)), thing
    elif items is not None:
        cx.captures.guards[key] = (lambda: _outline(fetch())), _outline(thing)
        parts = [capture(cx, (key, k), _item_getter(fetch, k), f"{name}_{k}") for k in items]
        thing = assemble(type(thing), items, parts)
    else:
        cx.captures.guards[key] = fetch, thing
    cx.captured[key] = thing
    return thing


def _outline(container: Any) -> tuple[Any, ...]:
    return type(container), *(children(container) or ())


def _item_getter(fetch: Getter, key: Any) -> Getter:
    if isinstance(fetch(), tuple | list | dict):
        return lambda: fetch()[key]
    return lambda: getattr(fetch(), key)


def parameter(cx: Context, spec: Spec, name: str) -> Number | Array:
    """Add a parameter to the function being built."""
    root = cx.b.scopes[0]
    with cx.b.inside(root):
        value = spec.parameter(cx.b, name)
    if not value.rank:
        scalar = Number(value, spec.weak)
        scalar.is_array = spec.is_array
        cx.outside_numbers.append(scalar)
        return scalar
    cell = cx.cells[len(root.block.parameters) - 1] = Cell(value.dtype, value.rank, name, value)
    return Array(cell)
