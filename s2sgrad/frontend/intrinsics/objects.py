"""Types, identity and attributes."""

import copy
import dataclasses
import functools
import inspect
import numbers
import operator
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex
from s2sgrad.core.trees import assemble, children
from s2sgrad.frontend.arrays.operands import truth
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.objects import instances
from s2sgrad.frontend.objects.attributes import get_attribute, set_attribute
from s2sgrad.frontend.objects.columns import Stretch
from s2sgrad.frontend.outside.arguments import Getter
from s2sgrad.frontend.things.classify import class_of, is_list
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
    Symbolic,
    number,
)
from s2sgrad.frontend.things.views import View
from s2sgrad.ir.nodes import BOOL, FALSE

intrinsic(type)(lambda cx, thing, /: class_of(thing))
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


@intrinsic(isinstance)
def is_instance(cx: Context, thing: Any, classes: Any, /) -> bool:
    classes = constant(cx, classes, "a class")
    # A set is kept as a frozen one.
    kinds = (set, frozenset) if isinstance(thing, frozenset) else [class_of(thing)]
    is_instance = any(cx.on_constants(issubclass, kind, classes) for kind in kinds)
    is_unsure = isinstance(thing, Number) and thing.value.is_float and thing.may_be_int
    if is_unsure and is_instance != any(issubclass(x, classes) for x in (int, np.int64)):
        raise UnsupportedError(
            "this is an integer on some paths and a float on others", "Start it as a float: 0.0."
        )
    return is_instance


@intrinsic(np.isscalar)
def is_scalar(cx: Context, element: Any) -> bool:
    return is_instance(cx, element, (numbers.Number, np.generic, str))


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
    raise UnsupportedError(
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
    if instances.is_instance(thing):
        field = cx.contents(thing).get(name, UNBOUND)
        if isinstance(field, Maybe) and field.otherwise is UNBOUND:
            return number(field.present, weak=True)
        member = instances.member_of(cx, thing.kind, name)
        return field is not UNBOUND or not (member is UNBOUND or inspect.ismemberdescriptor(member))
    if isinstance(thing, Foreign):
        return hasattr(thing.fetch(cx.settings.call), name)
    return hasattr(class_of(thing), name) or (
        not isinstance(thing, Symbolic) and hasattr(thing, name)
    )


@intrinsic(getattr)
def attribute(cx: Context, thing: Any, name: Any, default: Any = UNBOUND, /) -> Any:
    name = constant(cx, name, "the name of an attribute")
    exists = truth(cx, default is UNBOUND or has_attribute(cx, thing, name))
    return cx.branch(exists, lambda: get_attribute(cx, thing, name), lambda: default)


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


@intrinsic(copy.copy)
def shallow_copy(cx: Context, x: Any) -> Any:
    if (method := instances.special(cx, x, "__copy__")) is not None:
        return cx.call(method)
    if class_of(x) is np.ndarray:
        return cx.call(np.array, x)
    if is_list(x):
        return cx.call(list, x)
    return cx.new(x.kind, cx.contents(x), x.factory) if isinstance(x, Object) else _unshared(x)


def _unshared(thing: Any) -> Any:
    is_generator = issubclass(class_of(thing), np.random.Generator | np.random.RandomState)
    if is_generator or isinstance(thing, Foreign):
        raise UnsupportedError(
            "copying this object is not supported", "Copy it outside the function."
        )
    return thing


@intrinsic(copy.deepcopy)
def deep_copy(cx: Context, x: Any) -> Any:
    copies: dict[Any, Any] = {}

    def copied(thing: Any) -> Any:
        thing = cx.definite(thing)
        key = (thing.cell, thing.view) if isinstance(thing, Array) else id(thing)
        if key in copies:
            return copies[key]
        if instances.special(cx, thing, "__deepcopy__") is not None:
            raise UnsupportedError("`__deepcopy__` is not supported", "Copy the parts one by one.")
        if isinstance(thing, Array | Complex):
            copies[key] = shallow_copy(cx, thing)
        elif isinstance(thing, Object) and isinstance(cx.contents(thing), list | dict):
            copies[key] = cx.new(thing.kind, None, thing.factory)
            cx.state.objects[copies[key]] = copied(cx.contents(thing))
        elif isinstance(thing, Object):
            copies[key] = cx.call(list, cx.call(map, copy.deepcopy, thing))
        elif (items := children(_unshared(thing))) is not None:
            return assemble(thing, items, map(copied, items.values()))
        return copies.get(key, thing)

    return copied(x)
