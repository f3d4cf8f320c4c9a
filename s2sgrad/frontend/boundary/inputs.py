"""Turns arguments, globals and closure variables into IR parameters or guarded constants."""

import functools
import inspect
from collections.abc import Hashable
from types import MappingProxyType, ModuleType
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import DeviceArray, described, is_on_device
from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.numba_classes import plain_class
from s2sgrad.core.records import Opaque, Packed, Record
from s2sgrad.core.static import FROZEN_CLASSES, is_static
from s2sgrad.core.trees import assemble, children, layout
from s2sgrad.frontend.calling.gpu_names import is_kernel, stand_in
from s2sgrad.frontend.context import Context, factory_of
from s2sgrad.frontend.objects import lists, variables
from s2sgrad.frontend.values.symbolic import Array, Cell, Conflict, Number, Object
from s2sgrad.ir.nodes import const
from s2sgrad.library import registry
from s2sgrad.primitives.layout import reshape
from s2sgrad.signature.call import Cycle, Getter
from s2sgrad.signature.getters import Applied, Attribute, Fixed, Item
from s2sgrad.signature.placeholders import Foreign, Symbolic
from s2sgrad.signature.specs import Spec, has_own_behaviour, spec_of

_CONSTANT_PACKAGES = {"builtins", "cmath", "math", "numba", "numpy", "operator", "s2sgrad", "scipy"}


def attribute_of_static(cx: Context, owner: Any, name: str) -> Any:
    at_entry = functools.partial(attribute_at_entry, cx, owner, name)
    for home in getattr(owner, "__mro__", [owner]) if cx.strategy.assigned else ():
        if variables.key_of(home, name) in cx.strategy.assigned:
            if home is not owner:
                at_entry = functools.partial(attribute_at_entry, cx, home, name)
            return variables.load(cx, home, name, at_entry)
        if name in getattr(home, "__dict__", ()):
            break
    return at_entry()


def attribute_at_entry(cx: Context, owner: Any, name: str) -> Any:
    try:
        obj = getattr(owner, name)
    except AttributeError as error:
        cx.captures.guards[id(owner), name, "exists"] = Applied(hasattr, Fixed(owner), name), False
        cx.fail(AttributeError, str(error))
    if isinstance(owner, FROZEN_CLASSES):
        return (
            cx.new(dict, dict(obj)) if isinstance(obj, MappingProxyType) else adopted(cx, obj, name)
        )
    if isinstance(obj, ModuleType) and not (cx.frames and cx.frame.is_library):
        # Reading `np.ma` or `scipy.fft` may have imported it.
        registry.load()
    module = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
    is_constant = isinstance(owner, ModuleType | np.dtype | np.finfo | np.iinfo | str | Wrapper)
    if (is_constant and module.partition(".")[0] in _CONSTANT_PACKAGES) or (
        cx.frames and cx.frame.is_library and isinstance(owner, ModuleType)
    ):
        if isinstance(owner, ModuleType) and cx.is_in_package:
            cx.captures.unguarded[owner, name] = Attribute(Fixed(owner), name)
        return stand_in(cx, obj)
    return capture(cx, variables.key_of(owner, name), Attribute(Fixed(owner), name), name)


def adopted(cx: Context, obj: Any, name: str) -> Any:
    """Returns the abstract value of a Python object that the compiler found, such as a default."""
    is_ready = isinstance(obj, Symbolic) or (children(obj) is None and is_static(obj))
    if isinstance(obj, tuple | Record) and (items := children(obj)) is not None:
        return assemble(obj, items, [adopted(cx, each, name) for each in items.values()])
    return obj if is_ready else capture(cx, id(obj), Fixed(obj), name)


def capture(cx: Context, key: Hashable, fetch: Getter, name: str, *, lasting: bool = True) -> Any:
    """Makes an outer float or array a hidden parameter, and any other value a guarded constant.

    What is not `lasting` is made anew for each call, so only its type can be compiled in.
    """
    if key not in cx.inputs.captured:
        cx.inputs.captured[key] = _captured(cx, key, fetch, name, lasting)
    return cx.inputs.captured[key]


def _captured(cx: Context, key: Hashable, fetch: Getter, name: str, lasting: bool) -> Any:
    obj, guards = fetch(cx.settings.call), cx.captures.guards
    if is_on_device(obj):
        return _captured(cx, key, lambda call: described(fetch(call)), name, lasting)
    is_array = isinstance(obj, np.ndarray | DeviceArray) and obj.dtype.kind in "fiub"
    if isinstance(obj, np.ndarray) and has_own_behaviour(type(obj)):
        guards[key, type] = Applied(type, fetch), type(obj)
        return Foreign(type(obj), fetch, name)
    is_float = type(obj) is float or isinstance(obj, np.floating)
    is_counter = type(obj) is int or isinstance(obj, np.integer)
    is_counter = is_counter and key in cx.settings.profile.counters
    if is_array or is_float or is_counter or (not lasting and type(obj) is int):
        spec = spec_of(obj, cx.settings.specialized)
        assert spec is not None
        cx.captures.inputs.append((fetch, spec))
        if isinstance(found := parameter(cx, spec, name, key, fetch), Array):
            found.cell.is_lasting = lasting
        return found
    if isinstance(obj, set):
        guards[key] = Applied(frozenset, fetch), frozenset(obj)
        return frozenset(obj)
    guards[key, type] = Applied(type, fetch), type(obj)
    record = cx.settings.call.as_record(obj)
    if record is not None and not isinstance(record, Packed):
        return capture(
            cx, (key, Record), lambda call: call.as_record(fetch(call)), name, lasting=False
        )
    if isinstance(obj, tuple | Record) and children(obj) is not None:
        items = _items(cx, key, fetch, name, lasting)
        return assemble(obj, items, items.values())
    if children(obj) is not None:
        return _container(cx, key, fetch, name, lasting)
    # Code that knows lists and dicts would read a subclass of one as a constant.
    if (
        (lasting and not isinstance(obj, list | dict))
        or (is_static(obj) and not inspect.isroutine(obj))
        or is_kernel(obj)
    ):
        del guards[key, type]
        guards[key] = fetch, obj
        return stand_in(cx, obj)
    return Foreign(type(obj), fetch, name)


def _container(cx: Context, key: Hashable, fetch: Getter, name: str, lasting: bool) -> Object:
    """Captures a container. Its items are captured on first use, since they may reach far."""
    obj = fetch(cx.settings.call)
    if id(obj) in cx.inputs.objects:
        _, container = cx.inputs.objects[id(obj)]
        first = container.fetch or fetch
        cx.captures.guards[key] = (lambda call: fetch(call) is first(call)), True
        return container

    @functools.cache
    def initial() -> Any:
        cx.captures.containers.append(fetch)
        if (packed := cx.settings.call.as_record(obj)) is None:
            items = _items(cx, key, fetch, name, lasting)
            return list(items.values()) if container.kind is list else items
        record = capture(cx, (key, Record), lambda call: call.as_record(fetch(call)), name)
        return lists.of_numbers(
            record.values.cell.initial, weak=isinstance(packed, Packed) and bool(packed.kind)
        )

    container = Object(plain_class(obj), factory_of(obj))
    container.name, container.fetch, container.initial = name, fetch, initial
    cx.inputs.objects[id(obj)] = obj, container
    return container


def _items(cx: Context, key: Hashable, fetch: Getter, name: str, lasting: bool) -> dict[Any, Any]:
    found = layout(fetch(cx.settings.call))
    cx.captures.guards[key] = Applied(layout, fetch), found
    return {
        k: capture(cx, (key, k), Item(fetch, k), f"{name}_{k}", lasting=lasting) for k in found[2:]
    }


def argument(cx: Context, tree: Any, name: str, fetch: Getter) -> Any:
    """Returns an argument's abstract value. `tree` has a `Spec` for each number and array."""
    if isinstance(tree, Spec):
        return parameter(cx, tree, name, tree.source, lambda call: call.given[tree.source])
    if isinstance(tree, Opaque):
        if tree.kind is Cycle:
            return Conflict("a reference back to an argument that contains it")
        return Foreign(tree.kind, lambda call: call.objects[tree.place])
    items = children(tree)
    if items is None:
        return stand_in(cx, tree)
    names = getattr(tree, "_fields", items)
    parts = [
        argument(cx, item, name if isinstance(tree, Packed) else f"{name}_{label}", Item(fetch, k))
        for label, (k, item) in zip(names, items.items(), strict=True)
    ]
    contents: Any = parts if isinstance(tree, list) else dict(zip(items, parts, strict=True))
    if isinstance(tree, Packed):
        contents = lists.of_numbers(parts[0].cell.initial, weak=bool(tree.kind))
    elif isinstance(tree, tuple | Record):
        return assemble(tree, items, parts)
    container = Object(list if isinstance(tree, Packed) else type(tree), factory_of(tree))
    container.name, container.fetch, container.initial = name, fetch, lambda: contents
    if isinstance(tree, Packed):
        return container
    call = cx.settings.call
    if call.functions and id(obj := fetch(call)) in call.referred_to():
        cx.inputs.objects[id(obj)] = obj, container
    return container


def parameter(cx: Context, spec: Spec, name: str, key: Hashable, fetch: Getter) -> Any:
    """Add a parameter to the function being built."""
    root, call = cx.b.scopes[0], cx.settings.call
    with cx.b.inside(root):
        value = spec.parameter(cx.b, name)
        cx.inputs.sources[value] = key, fetch
        exact = [axis for axis in range(value.rank) if (key, axis) in cx.strategy.exact]
        if exact:
            sizes = fetch(call).shape
            cx.captures.exact[key] = {axis: sizes[axis] for axis in exact}
            cx.captures.guards[key, "exact"] = (
                (lambda call: tuple(fetch(call).shape[axis] for axis in exact)),
                tuple(sizes[axis] for axis in exact),
            )
            shape = [const(sizes[k]) if k in exact else n for k, n in enumerate(value.shape)]
            value = reshape(value, *shape).called(name)
    if value.rank:
        cell = cx.inputs.cells[len(root.block.parameters) - 1] = Cell(
            value.dtype, value.rank, name, value
        )
        cell.is_swapped = spec.is_swapped
        return Array(cell)
    if (key, None) in cx.strategy.exact:
        cx.captures.exact[key] = {None: fetch(call)}
        cx.captures.guards[key, "exact"] = (lambda call: repr(fetch(call))), repr(fetch(call))
        cx.inputs.held_constant[value] = UnsupportedError(
            f"{name} is static, so no derivative can be taken by it", "Take it out of `static`."
        )
        return fetch(call)[()] if spec.is_array else fetch(call)
    scalar = Number(value, spec.weak)
    scalar.identities = frozenset([scalar.age] if spec.is_array else [])
    cx.copies.outer_numbers.append(scalar)
    return scalar
