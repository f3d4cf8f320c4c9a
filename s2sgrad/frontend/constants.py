"""Converts abstract values to Python objects, where partial evaluation needs a constant."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import assemble, children, leaves, map_leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects.dynamic_lists import Rows
from s2sgrad.frontend.paths import exits
from s2sgrad.frontend.values.symbolic import (
    ComputedKey,
    DictView,
    Number,
    Object,
    OneOf,
    Text,
    bounds_of,
    number,
)
from s2sgrad.ir.nodes import Value, const


def constant(cx: Context, obj: Any, what: str) -> Any:
    """Returns `obj` as a Python object, or else restarts to make it one, or refuses."""
    obj = frozen(cx, obj)
    if not is_static(obj):
        cx.specializer.insist(list(_values_in(cx, obj)))
        obj = map_leaves(partial(_promoted, cx), obj)
    if not is_static(obj):
        raise UnsupportedError(
            f"{what} has to be known when compiling",
            "Make it a constant or an argument, or keep the data in a NumPy array.",
        )
    return obj


def _promoted(cx: Context, obj: Any) -> Any:
    """An integer, a boolean or a choice among constants as it is in this call. See `paths`."""
    if isinstance(obj, OneOf) and (tag := exits.as_constant(cx, obj.tag)) is not None:
        return obj.options[tag] if tag in obj.options else cx.never_reached()
    is_discrete = isinstance(obj, Number) and not obj.value.is_float and obj.type_code is None
    if is_discrete and (found := exits.as_constant(cx, obj.value)) is not None:
        return number(const(found, obj.value.dtype), obj.weak)
    return slice(*map(partial(_promoted, cx), bounds_of(obj))) if isinstance(obj, slice) else obj


def frozen(cx: Context, obj: Any) -> Any:
    """Replaces dicts, and lists of known length, by Python's own at every depth."""
    obj = cx.opened(obj)
    if isinstance(obj, DictView) and obj.part == "keys":
        return frozenset(cx.opened(obj.mapping))
    items = children(obj)
    if isinstance(obj, dict) and ComputedKey in map(type, obj):
        return next(each for each in obj if isinstance(each, ComputedKey))
    if isinstance(obj, Complex) and is_static(obj):
        return obj.real + 1j * obj.imag
    return obj if items is None else assemble(obj, items, [frozen(cx, x) for x in items.values()])


def _values_in(cx: Context, obj: Any) -> Iterator[Value]:
    for leaf in leaves(obj):
        if isinstance(leaf, slice):
            yield from _values_in(cx, [leaf.start, leaf.stop, leaf.step])
        elif isinstance(leaf, Object) and isinstance(rows := cx.contents(leaf), Rows):
            yield from (*_values_in(cx, rows.count), rows.cause.value)
        elif isinstance(leaf, OneOf):
            yield leaf.tag
        elif isinstance(leaf, Text):
            yield from leaf.values
        elif isinstance(leaf, Number):
            yield leaf.value
