"""Types, identity and attributes."""

import dataclasses
import functools
import numbers
import operator
from collections import deque
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Record
from s2sgrad.core.trees import children
from s2sgrad.frontend.arrays.operands import truth
from s2sgrad.frontend.calling.turn_calls import call_in_turn
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.objects import instances
from s2sgrad.frontend.objects.attributes import get_attribute, set_attribute
from s2sgrad.frontend.objects.columns import Stretch
from s2sgrad.frontend.outside.needs import Getter
from s2sgrad.frontend.things.classify import class_of
from s2sgrad.frontend.things.values import (
    UNBOUND,
    Array,
    Foreign,
    Maybe,
    Member,
    Number,
    Object,
    OneOf,
    Partial,
    Returned,
    Symbolic,
    number,
)
from s2sgrad.frontend.things.views import View
from s2sgrad.ir.nodes import BOOL, FALSE
from s2sgrad.library import functions
from s2sgrad.library.queues import Deque

_STANDS_FOR: dict[type, type] = {frozenset: set, Deque: deque}

intrinsic(functools.partial)(lambda cx, /, *arguments, **keywords: Partial(*arguments, **keywords))
intrinsic(callable)(
    lambda cx, thing, /: any("__call__" in vars(x) for x in class_of(thing).__mro__)
)
intrinsic(operator.not_)(lambda cx, a, /: number(~truth(cx, a), weak=True))
intrinsic(operator.is_not)(lambda cx, a, b, /: cx.call(operator.not_, cx.call(operator.is_, a, b)))
intrinsic(object.__setattr__)(
    lambda cx, instance, name, thing, /: instances.store(cx, instance, name, thing)
)
intrinsic(vars)(lambda cx, thing, /: get_attribute(cx, thing, "__dict__"))


@intrinsic(type)
def type_of_thing(cx: Context, thing: Any, /) -> type:
    if isinstance(thing, frozenset):
        raise UnsupportedError("the type of a set is not supported", "Use isinstance.")
    return deque if class_of(thing) is Deque else class_of(thing)


@intrinsic(isinstance)
def belongs_to(cx: Context, thing: Any, classes: Any, /) -> bool:
    classes = constant(cx, classes, "a class")
    kinds = class_of(thing), _STANDS_FOR.get(class_of(thing), class_of(thing))
    is_instance = any(cx.on_constants(issubclass, kind, classes) for kind in kinds)
    is_unsure = isinstance(thing, Number) and thing.value.is_float and thing.may_be_int
    if is_unsure and is_instance != any(issubclass(x, classes) for x in (int, np.int64)):
        raise UnsupportedError(
            "this is an integer on some paths and a float on others", "Start it as a float: 0.0."
        )
    return is_instance


@intrinsic(np.isscalar)
def is_scalar(cx: Context, element: Any) -> bool:
    return belongs_to(cx, element, (numbers.Number, np.generic, str))


@intrinsic(operator.is_)
def identical(cx: Context, left: Any, right: Any, /) -> Any:
    for thing, other in ((left, right), (right, left)):
        if isinstance(thing, Maybe):
            arms = (
                functools.partial(identical, cx, x, other) for x in (thing.value, thing.otherwise)
            )
            return cx.branch(thing.present, *arms)
        if isinstance(other, bool) and isinstance(thing, Number):
            is_flag = thing.weak and thing.value.dtype == BOOL
            return is_flag and number(thing.value if other else ~thing.value, weak=True)
    if left is None or right is None:
        return all(cx.definite(each) is None for each in (left, right))
    left, right = cx.definite(left), cx.definite(right)
    if isinstance(left, OneOf) or isinstance(right, OneOf):
        return cx.call(operator.is_, left, right)
    a, b = (cx.state.held_by(x) if isinstance(x, Object) else None for x in (left, right))
    if isinstance(a, Member) and isinstance(b, Member) and a.pools == b.pools:
        return cx.call(operator.eq, a.place, b.place)
    if left is right or class_of(left) is not class_of(right) or _are_apart(cx, left, right):
        return left is right
    if any(isinstance(each, Array) and each.may_be_twin for each in (left, right)):
        raise _unknown_identity()
    first, second = _fetcher(cx, left), _fetcher(cx, right)
    if first is not None and second is not None:
        is_one = first(cx.settings.call) is second(cx.settings.call)
        cx.captures.guards[first, second] = (lambda call: first(call) is second(call)), is_one
        return is_one
    if isinstance(left, Array) and left.view == right.view == View.whole(left.cell.rank):
        flag = cx.state.same(left.cell, right.cell)
        if flag is not FALSE:
            return number(flag, weak=True)
    if isinstance(left, Object):
        cx.track_objects()
    raise _unknown_identity()


def _unknown_identity() -> UnsupportedError:
    return UnsupportedError(
        "`is` between these run-time values is not supported", "Compare values, or keep a flag."
    )


def _fetcher(cx: Context, thing: Any) -> Getter | None:
    """How a call finds it, if it comes from outside."""
    if isinstance(thing, Array) and thing.view == View.whole(thing.cell.rank):
        return cx.array_getters().get(thing.cell)
    if isinstance(thing, Symbolic):
        return thing.fetch if isinstance(thing, Object | Foreign) else None
    return None if isinstance(thing, tuple) else lambda _: thing


def _are_apart(cx: Context, left: Any, right: Any) -> bool:
    if isinstance(left, Array) and isinstance(right, Array):
        overlapping = [cx.state.overlapping(each.cell) for each in (left, right)]
        are_outside = all(any(cell.initial is not None for cell in cells) for cells in overlapping)
        return not are_outside and right.cell not in overlapping[0]
    if isinstance(left, Object) and isinstance(right, Object):
        are_pooled = any(isinstance(cx.state.held_by(x), Member | Stretch) for x in (left, right))
        return not (are_pooled or (left.fetch and right.fetch) or right in cx.state.twins_of(left))
    return not any(isinstance(each, Symbolic) or children(each) for each in (left, right))


@intrinsic(hasattr)
def has_attribute(cx: Context, thing: Any, name: Any, /) -> Any:
    name = constant(cx, name, "the name of an attribute")
    exists = _exists(cx, thing, name)
    return cx.call(functions.gives_attribute, thing, name) if exists is None else exists


def _exists(cx: Context, thing: Any, name: str) -> Any:
    """None if only running the user's code can tell."""
    if instances.is_instance(thing):
        return instances.has_attribute(cx, thing, name)
    if isinstance(thing, Returned):
        return hasattr(thing.kind, name) or call_in_turn(cx, hasattr, [thing, name], {})
    if isinstance(thing, Foreign):
        fetch = thing.fetch
    elif isinstance(thing, Symbolic):
        return hasattr(class_of(thing), name)
    elif hasattr(thing, "__dict__") and not isinstance(thing, Record):
        fetch = lambda _: thing  # noqa: E731
    else:
        return hasattr(class_of(thing), name) or hasattr(thing, name)
    exists = hasattr(fetch(cx.settings.call), name)
    cx.captures.guards[id(thing), name, "exists"] = (lambda x: hasattr(fetch(x), name)), exists
    return exists


@intrinsic(getattr)
def attribute(cx: Context, thing: Any, name: Any, default: Any = UNBOUND, /) -> Any:
    name = constant(cx, name, "the name of an attribute")
    exists = default is UNBOUND or _exists(cx, thing, name)
    if exists is None:
        return cx.call(functions.tried_attribute, thing, name, default)
    return cx.branch(truth(cx, exists), lambda: get_attribute(cx, thing, name), lambda: default)


@intrinsic(setattr)
def store_attribute(cx: Context, target: Any, name: Any, thing: Any, /) -> None:
    set_attribute(cx, cx.definite(target), constant(cx, name, "the name of an attribute"), thing)


@intrinsic(dataclasses.replace)
def replaced(cx: Context, instance: Any, /, **changes: Any) -> Any:
    fields = [
        each.name for each in cx.on_constants(dataclasses.fields, class_of(instance)) if each.init
    ]
    return cx.call(
        instance.kind, **({name: get_attribute(cx, instance, name) for name in fields} | changes)
    )
