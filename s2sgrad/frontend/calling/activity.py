"""Estimates whether the arguments of a call may carry a derivative, while it is being translated.

The estimate only chooses who makes the call. Differentiation checks each call that Python makes.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from s2sgrad.core.trees import leaves
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.symbolic import (
    Array,
    Buffer,
    Closure,
    ComputedKey,
    DictView,
    Maybe,
    Number,
    Object,
    OneOf,
    Partial,
    Returned,
    Text,
)
from s2sgrad.ir.dataflow import closure, free_values
from s2sgrad.ir.nodes import Const, Value


def may_move(cx: Context, objs: Any) -> bool:
    """Whether `objs` may carry a derivative. If none is taken, every argument counts as one."""
    settings = cx.settings

    def is_source(value: Value) -> bool:
        if value not in cx.inputs.sources:
            return value.op is None and not isinstance(value, Const)
        key = cx.inputs.sources[value][0]
        return key in settings.moving if settings.order else cx.inputs.is_argument(value)

    given = (each for each in _values_in(cx, objs, set()) if each.is_float)
    return any(map(is_source, closure(given, _float_operands)))


def _float_operands(value: Value) -> Iterable[Value]:
    op = value.op
    if op is None or not (op.blocks or "callee" in op.attributes or op.primitive.differentiable):
        return ()
    return [x for x in (*op.operands, *(free_values(op) if op.blocks else ())) if x.is_float]


def _values_in(cx: Context, tree: Any, seen: set[Any]) -> Iterator[Value]:
    state = cx.state
    for obj in leaves(tree):
        if isinstance(obj, Number | Buffer):
            yield obj.value
        elif isinstance(obj, Array):
            roots = map(state.stored, state.overlapping(obj.cell))
            yield from (each for each in roots if each is not None)
        elif isinstance(obj, Text):
            yield from obj.values
        elif isinstance(obj, Object | Closure) and obj in seen:
            continue
        elif (parts := _parts(cx, obj)) is not None:
            seen.add(obj)
            yield from _values_in(cx, parts, seen)


def _parts(cx: Context, obj: Any) -> Any:
    if isinstance(obj, Object):
        held = None if is_unchanged_global(cx, obj) else cx.state.held_by(obj)
        keys = held if isinstance(held, dict) else ()
        return held, [each.obj for each in keys if isinstance(each, ComputedKey)]
    if isinstance(obj, Closure):
        scopes = ((obj.frame.owner_of(name), name) for name in obj.definition.free_names)
        return [obj.defaults, *map(cx.state.variables.get, scopes)]
    if isinstance(obj, Partial):
        return obj.function, obj.arguments, obj.keywords
    if isinstance(obj, Maybe | OneOf):
        return obj.cases if isinstance(obj, Maybe) else obj.options
    if isinstance(obj, DictView | Returned):
        return obj.mapping if isinstance(obj, DictView) else obj.handle
    return None


def is_unchanged_global(cx: Context, obj: Object) -> bool:
    """Whether it is no argument, and Python has it and all that it leads to as they are here."""
    given = cx.settings.call.containers
    found = (real for real, each in cx.inputs.objects.values() if each is obj)
    is_global = obj.fetch is not None and any(all(x is not y for y in given) for x in found)
    return is_global and not cx.has_outer_changes
