"""Instruments the assignments and probes that `watch` asks for, with `tap` operations."""

import copy
import inspect
import re
from dataclasses import replace
from typing import Any

import numpy as np

from s2sgrad.core.errors import Location
from s2sgrad.core.records import Complex, Packed, Record, Table
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.arrays.operands import operand
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.objects.dynamic_lists import Numbers, Rows
from s2sgrad.frontend.reading.desugar import ITEMS, Comprehension
from s2sgrad.frontend.values.classify import number_type
from s2sgrad.frontend.values.symbolic import Array, Buffer, Maybe, Number, Object
from s2sgrad.ir.facts import INT_MAX, INT_MIN
from s2sgrad.ir.nodes import Value
from s2sgrad.primitives.watching import tap
from s2sgrad.signature.captures import Watched
from s2sgrad.signature.placeholders import Output


def assigned(cx: Context, frame: Frame, name: str, obj: Any) -> Any:
    """Taps an assignment if its name is watched, and returns the value to store."""
    if not name.isidentifier() or name == ITEMS:
        return obj
    # After `u += ...` the name has the array that it had, whose other names may be read next.
    in_place = obj is cx.state.variables.get((frame, name))
    name = _prefix(cx, frame) + name
    is_watched = any(re.fullmatch(each, name) for each in cx.settings.watched or ())
    return _tapped(cx, name, obj, None, in_place) if is_watched else obj


def probed(cx: Context, name: str, obj: Any) -> Any:
    place = cx.frame.latest_call
    for other in cx.captures.watched:
        if other.name == name and other.probe not in (None, place):
            raise ValueError(
                f"the probe name {name!r} is used twice:\n  {other.location}\n  {cx.location}"
            )
    return _tapped(cx, name, obj, place)


def _prefix(cx: Context, frame: Frame) -> str:
    while isinstance(frame.definition.node, Comprehension) and frame.enclosing is not None:
        frame = frame.enclosing
    name, users = frame.definition.name, [each for each in cx.frames if not each.is_library]
    # A decorator's wrapper stands for the function that it wraps.
    innermost = inspect.unwrap(users[0].function)
    if frame.definition is users[0].definition or frame.function is innermost:
        return ""
    # A special method such as `__call__` is named after its class.
    *owners, _ = frame.function.__qualname__.split(".")
    return f"{owners[-1] if name.startswith('__') and name.endswith('__') and owners else name}."


def _tapped(cx: Context, name: str, obj: Any, probe: Any, in_place: bool = False) -> Any:
    if isinstance(obj, Maybe):
        return cx.branch(
            obj.present,
            lambda: _tapped(cx, name, obj.value, probe),
            lambda: obj.otherwise and _tapped(cx, name, obj.otherwise, probe),
        )
    location = cx.location or Location("", 0, "")
    watched = Watched(name, location, probe)
    cx.captures.watched.append(watched)
    obj, watched.tree = _Tapper(cx, watched, in_place).visit(obj)
    return obj


class _Tapper:
    def __init__(self, cx: Context, watched: Watched, in_place: bool) -> None:
        self.cx, self.watched = cx, watched
        self.in_place = in_place or cx.strategy.taps_in_place
        self.open_objects: set[Object] = set()

    def visit(self, obj: Any) -> tuple[Any, Any]:
        """Returns the replacement for `obj`, and a tree with an `Output` for each tapped value."""
        cx = self.cx
        if isinstance(obj, complex | np.complexfloating):
            obj = cx.definite(obj)
        if isinstance(obj, Array):
            return self.array(obj), self.latest()
        if number_type(obj) and (type(obj) is not int or INT_MIN <= obj <= INT_MAX):
            return self.number(obj), self.latest()
        if isinstance(obj, Object):
            return obj, None if obj in self.open_objects else self.container(obj)
        if isinstance(obj, Table):
            values, tree = self.visit(obj.all_values)
            return replace(obj, all_values=values), tree
        is_opaque = isinstance(obj, Record) and not isinstance(obj, Complex)
        if is_opaque or (items := children(obj)) is None:
            return obj, obj if is_static(obj) else None
        objs, trees = self.visit_all(items)
        return assemble(obj, items, objs), assemble(obj, items, trees)

    def visit_all(self, items: dict[Any, Any]) -> tuple[list[Any], list[Any]]:
        pairs = list(map(self.visit, items.values()))
        return [obj for obj, _ in pairs], [tree for _, tree in pairs]

    def latest(self) -> Output:
        return Output(len(self.watched.types) - 1)

    def value(self, value: Value) -> Value:
        site = None if self.watched.types else len(self.cx.captures.watched) - 1
        self.watched.types.append(value.type)
        if value.is_float:
            return self.cx.b.emit(tap, value, site=site).called(value.name)
        self.cx.b.effect(tap, value, site=site)
        return value

    def number(self, obj: Any) -> Any:
        value, kind = self.value(operand(self.cx, obj)), number_type(obj)
        if not value.is_float or kind is None:
            return obj
        tapped = copy.copy(obj) if isinstance(obj, Number) else Number(value, kind[1])
        tapped.value, tapped.literal = value, None
        return tapped

    def array(self, array: Array) -> Array:
        """Taps a copy, so that the gradient is this name's alone, unless a write would show it."""
        cx, site = self.cx, self.cx.site((self.watched.name, len(self.watched.types)))
        value = self.value(cx.read(array))
        if not value.is_float:
            return array
        is_shared = self.in_place or site in cx.strategy.exact_views
        if is_shared and not array.cell.is_read_only:
            cx.state.write(cx.b, array, value)
            return array
        tapped = cx.state.allocate(value)
        tapped.cell.is_read_only = array.cell.is_read_only
        tapped.cell.laid_out_like = [array] if array.view.is_ordered else None
        cx.state.add_copy(tapped, array)
        cx.copies.views[tapped.cell] = site
        return tapped

    def container(self, container: Object) -> Any:
        """Taps the items in place, since all names for the container go on sharing it."""
        cx, contents = self.cx, self.cx.state.held_by(container)
        if isinstance(contents, Rows) and isinstance(contents.kind, Numbers):
            values = self.value(operand(cx, container))
            if values.is_float:
                cx.change(container, replace(contents, storage=Buffer(values)))
            return Packed(self.latest())
        if not isinstance(contents, list | dict):
            return None
        items = dict(enumerate(contents)) if isinstance(contents, list) else contents
        self.open_objects.add(container)
        objs, trees = self.visit_all(items)
        self.open_objects.remove(container)
        if any(new is not old for new, old in zip(objs, items.values(), strict=True)):
            cx.change(container, assemble(type(contents), items, objs))
        return assemble(container.kind, items, trees)
