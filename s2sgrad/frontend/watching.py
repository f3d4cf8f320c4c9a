"""Taps the assignments and probes that `watch` asks for."""

import copy
import inspect
import re
from dataclasses import replace
from typing import Any

import numpy as np

from s2sgrad.core.errors import Location
from s2sgrad.core.records import Complex, Packed, Record, Table
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.arrays.operands import operand
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.frames import Frame
from s2sgrad.frontend.objects import lists
from s2sgrad.frontend.objects.columns import Numbers, Rows
from s2sgrad.frontend.outside.needs import Watched
from s2sgrad.frontend.reading.desugar import Comprehension
from s2sgrad.frontend.things.classify import is_static, number_type
from s2sgrad.frontend.things.values import Array, Maybe, Number, Object, Output
from s2sgrad.ir.facts import INT_MAX, INT_MIN
from s2sgrad.ir.nodes import Value
from s2sgrad.primitives.watching import tap


def assigned(cx: Context, frame: Frame, name: str, thing: Any) -> Any:
    """What a variable of `frame` is to hold in place of `thing`."""
    if not name.isidentifier() or name.startswith("_comprehension"):
        return thing
    # After `u += ...` the name has the array that it had, whose other names may be read next.
    in_place = thing is cx.state.variables.get((frame, name))
    name = _prefix(cx, frame) + name
    is_watched = any(re.fullmatch(each, name) for each in cx.settings.watched or ())
    return _tapped(cx, name, thing, None, in_place) if is_watched else thing


def probed(cx: Context, name: str, thing: Any) -> Any:
    place = cx.frame.latest_call
    for other in cx.captures.watched:
        if other.name == name and other.probe not in (None, place):
            raise ValueError(
                f"the probe name {name!r} is used twice:\n  {other.location}\n  {cx.location}"
            )
    return _tapped(cx, name, thing, place)


def _prefix(cx: Context, frame: Frame) -> str:
    while isinstance(frame.definition.node, Comprehension) and frame.enclosing is not None:
        frame = frame.enclosing
    name, users = frame.definition.name, [each for each in cx.frames if not each.is_library]
    # A decorator's wrapper stands for the function that it wraps.
    innermost = inspect.unwrap(users[0].function)
    if frame.definition is users[0].definition or frame.function is innermost:
        return ""
    # `__call__` would say nothing.
    *owners, _ = frame.function.__qualname__.split(".")
    return f"{owners[-1] if name.startswith('__') and name.endswith('__') and owners else name}."


def _tapped(cx: Context, name: str, thing: Any, probe: Any, in_place: bool = False) -> Any:
    if isinstance(thing, Maybe):
        return cx.branch(
            thing.present,
            lambda: _tapped(cx, name, thing.value, probe),
            lambda: thing.otherwise and _tapped(cx, name, thing.otherwise, probe),
        )
    location = cx.location or Location("", 0, "")
    watched = Watched(name, location, probe)
    cx.captures.watched.append(watched)
    thing, watched.tree = _Tapper(cx, watched, in_place).visit(thing)
    return thing


class _Tapper:
    def __init__(self, cx: Context, watched: Watched, in_place: bool) -> None:
        self.cx, self.watched = cx, watched
        self.in_place = in_place or cx.findings.taps_in_place
        self.open_objects: set[Object] = set()

    def visit(self, thing: Any) -> tuple[Any, Any]:
        """What takes its place, and a tree with an `Output` for each value that is tapped."""
        cx = self.cx
        if isinstance(thing, complex | np.complexfloating):
            thing = cx.definite(thing)
        if isinstance(thing, Array):
            return self.array(thing), self.latest()
        if number_type(thing) and (type(thing) is not int or INT_MIN <= thing <= INT_MAX):
            return self.number(thing), self.latest()
        if isinstance(thing, Object):
            return thing, None if thing in self.open_objects else self.container(thing)
        if isinstance(thing, Table):
            values, tree = self.visit(thing.all_values)
            return replace(thing, all_values=values), tree
        is_opaque = isinstance(thing, Record) and not isinstance(thing, Complex)
        if is_opaque or (items := children(thing)) is None:
            return thing, thing if is_static(thing) else None
        things, trees = self.visit_all(items)
        return assemble(thing, items, things), assemble(thing, items, trees)

    def visit_all(self, items: dict[Any, Any]) -> tuple[list[Any], list[Any]]:
        pairs = list(map(self.visit, items.values()))
        return [thing for thing, _ in pairs], [tree for _, tree in pairs]

    def latest(self) -> Output:
        return Output(len(self.watched.types) - 1)

    def value(self, value: Value) -> Value:
        site = None if self.watched.types else len(self.cx.captures.watched) - 1
        self.watched.types.append(value.type)
        if value.is_float:
            return self.cx.b.emit(tap, value, site=site).called(value.name)
        self.cx.b.effect(tap, value, site=site)
        return value

    def number(self, thing: Any) -> Any:
        value, kind = self.value(operand(self.cx, thing)), number_type(thing)
        if not value.is_float or kind is None:
            return thing
        tapped = copy.copy(thing) if isinstance(thing, Number) else Number(value, kind[1])
        tapped.value, tapped.literal = value, None
        return tapped

    def array(self, array: Array) -> Array:
        """A copy, so that the gradient is this name's alone. If writes could tell, the array."""
        cx, site = self.cx, self.cx.site((self.watched.name, len(self.watched.types)))
        value = self.value(cx.read(array))
        if not value.is_float:
            return array
        is_shared = self.in_place or site in cx.findings.exact_views
        if is_shared and not array.cell.is_read_only:
            cx.state.write(cx.b, array, value)
            return array
        tapped = cx.state.allocate(value)
        tapped.cell.is_read_only = array.cell.is_read_only
        tapped.cell.laid_out_like = [array] if array.view.is_ordered else None
        cx.state.tie(tapped.cell, cx.state.overlapping(array.cell))
        cx.tied_views[tapped.cell] = site
        return tapped

    def container(self, container: Object) -> Any:
        """All its names go on sharing it, so it is tapped in place."""
        cx, contents = self.cx, self.cx.state.held_by(container)
        if isinstance(contents, Rows) and isinstance(contents.kind, Numbers):
            values = self.value(operand(cx, container))
            if values.is_float:
                cx.change(container, lists.with_numbers(contents, values))
            return Packed(self.latest())
        if not isinstance(contents, list | dict):
            return None
        items = dict(enumerate(contents)) if isinstance(contents, list) else contents
        self.open_objects.add(container)
        things, trees = self.visit_all(items)
        self.open_objects.remove(container)
        if any(new is not old for new, old in zip(things, items.values(), strict=True)):
            cx.change(container, assemble(type(contents), items, things))
        return assemble(container.kind, items, trees)
