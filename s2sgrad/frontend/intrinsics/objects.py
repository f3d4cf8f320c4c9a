"""Intrinsics for types, identity and attributes."""

import dataclasses
import functools
import numbers
import operator
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_users
from s2sgrad.core.records import Record
from s2sgrad.core.trees import children
from s2sgrad.frontend import names
from s2sgrad.frontend.arrays.operands import truth
from s2sgrad.frontend.boundary.outputs import rebuilt
from s2sgrad.frontend.constants import constant
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.intrinsics.registry import intrinsic
from s2sgrad.frontend.objects import instances, structured, variables
from s2sgrad.frontend.objects.attributes import get_attribute, set_attribute
from s2sgrad.frontend.objects.dynamic_lists import Stretch
from s2sgrad.frontend.python_calls.exported import ExportedCall
from s2sgrad.frontend.python_calls.in_turn import call_in_turn
from s2sgrad.frontend.python_calls.unknown import call_unknown
from s2sgrad.frontend.values.classify import class_of, is_member
from s2sgrad.frontend.values.symbolic import (
    UNBOUND,
    Array,
    Conflict,
    Maybe,
    Member,
    Method,
    Number,
    Object,
    OneOf,
    Partial,
    Returned,
    TypeCode,
    number,
)
from s2sgrad.frontend.values.views import View
from s2sgrad.ir.nodes import BOOL, FALSE, const
from s2sgrad.library import functions
from s2sgrad.library.registry import STANDS_FOR
from s2sgrad.primitives.logic import all_of, equal, not_equal
from s2sgrad.primitives.python import without_a_rule
from s2sgrad.signature.call import Getter
from s2sgrad.signature.getters import Applied, Attribute, Fixed
from s2sgrad.signature.placeholders import Foreign, Symbolic

intrinsic(functools.partial)(lambda cx, /, *arguments, **keywords: Partial(*arguments, **keywords))
intrinsic(callable)(lambda cx, obj, /: is_member(class_of(obj), "__call__"))
intrinsic(operator.not_)(lambda cx, a, /: number(~truth(cx, a), weak=True))
intrinsic(operator.is_not)(lambda cx, a, b, /: cx.call(operator.not_, cx.call(operator.is_, a, b)))
intrinsic(object.__setattr__)(
    lambda cx, instance, name, obj, /: instances.store(cx, instance, name, obj)
)
intrinsic(object.__delattr__)(lambda cx, obj, name, /: instances.store(cx, obj, name, UNBOUND))
intrinsic(object.__init__)(lambda cx, obj, /: None)
intrinsic(object.__new__, dict.__new__, list.__new__)(
    lambda cx, kind, /, *arguments, **keywords: instances.blank(cx, kind)
)
intrinsic(delattr)(lambda cx, obj, name, /: cx.call(setattr, obj, name, UNBOUND))


@intrinsic(object.__getattribute__, dict.__getattribute__, list.__getattribute__)
def plain_attribute(cx: Context, obj: Any, name: Any, /) -> Any:
    name = constant(cx, name, "the name of an attribute")
    if not instances.is_instance(obj):
        return get_attribute(cx, obj, name)
    return instances.attribute(cx, obj, name, cx.contents(obj), falls_back=False)


@intrinsic(rebuilt)
def rebuilt_(cx: Context, kind: type, fields: Any) -> Object:
    return cx.new(kind, cx.contents(fields))


@intrinsic(vars, locals)
def variables_of(cx: Context, obj: Any = UNBOUND, /) -> Any:
    if obj is not UNBOUND:
        return get_attribute(cx, obj, "__dict__")
    frame = cx.frame
    if frame.enclosing is not None or not frame.definition.reads_locals:
        raise UnsupportedError(
            "locals() is supported by that name, in outer functions", "Use a dict."
        )
    code = frame.function.__code__
    own = (*code.co_varnames, *code.co_cellvars)
    found = {x: cx.state.variables.get((frame, x), UNBOUND) for x in own}
    found |= {name: names.load(cx, name) for name in code.co_freevars}
    if any(isinstance(x, Maybe) and x.otherwise is UNBOUND for x in found.values()):
        return Conflict("locals() where a variable is bound on only some paths")
    return cx.new(dict, {name: each for name, each in found.items() if each is not UNBOUND})


@intrinsic(dir)
def names_of(cx: Context, obj: Any, /) -> Any:
    if not instances.is_instance(obj) or obj.kind.__dir__ is not object.__dir__:
        return call_unknown(cx, dir, [obj], {}, without_a_rule("dir"))
    fields = cx.contents(obj)
    if any(isinstance(each, Maybe) and each.otherwise is UNBOUND for each in fields.values()):
        return Conflict("the names of an object that has an attribute on only some paths")
    for base in filter(is_users, obj.kind.__mro__):
        count = Applied(len, Attribute(Fixed(base), "__dict__"))
        cx.captures.guards[base, len] = count, len(vars(base))
    return cx.new(list, sorted({*dir(obj.kind), *filter(str.isidentifier, fields)}))


@intrinsic(globals)
def globals_of(cx: Context) -> Any:
    namespace = cx.frame.function.__globals__
    module = sys.modules.get(namespace["__name__"])
    if getattr(module, "__dict__", None) is not namespace:
        raise UnsupportedError("globals() is supported only in a module", "Name the variable.")
    return cx.call(functions.Globals, module)


@intrinsic(type)
def type_(cx: Context, obj: Any, /) -> type:
    if isinstance(obj, frozenset):
        cx.strategy.changes_sets.require()
        raise UnsupportedError("the type of a set is not supported", "Use isinstance.")
    _require_one_answer(cx, obj, lambda kind: kind)
    return STANDS_FOR.get(class_of(obj), class_of(obj))


@intrinsic(isinstance)
def belongs_to(cx: Context, obj: Any, classes: Any, /) -> bool:
    classes = constant(cx, classes, "a class")
    kinds = (
        class_of(obj),
        set if type(obj) is frozenset else STANDS_FOR.get(class_of(obj), class_of(obj)),
    )
    is_instance = any(cx.on_constants(issubclass, kind, classes) for kind in kinds)
    is_unsure = isinstance(obj, Number) and obj.value.is_float and obj.may_be_int
    if is_unsure and is_instance != any(issubclass(x, classes) for x in (int, np.int64)):
        raise UnsupportedError(
            "this is an integer on some paths and a float on others", "Start it as a float: 0.0."
        )
    _require_one_answer(cx, obj, lambda kind: issubclass(kind, classes))
    return is_instance


def _require_one_answer(cx: Context, obj: Any, ask: Callable[[type], Any]) -> None:
    """A number whose type depends on the path is held in the widest of its types."""
    if not isinstance(obj, Number) or obj.type_code is None:
        return
    narrower = {TypeCode.BOOL: bool, TypeCode.NUMPY_BOOL: np.bool_}
    if obj.value.is_float:
        narrower[TypeCode.INTEGER] = int if obj.weak else np.int64
    others = (int(code) for code, kind in narrower.items() if ask(kind) != ask(class_of(obj)))
    cx.require_supported(
        all_of(not_equal(obj.type_code, code) for code in others),
        "the type of this number depends on the path, so it cannot be tested",
        "Give it one type on every path.",
    )


@intrinsic(np.isscalar)
def is_scalar(cx: Context, element: Any) -> bool:
    return belongs_to(cx, element, (numbers.Number, np.generic, str))


@intrinsic(operator.is_)
def identical(cx: Context, left: Any, right: Any, /) -> Any:
    for obj, other in ((left, right), (right, left)):
        if isinstance(obj, Maybe):
            arms = (functools.partial(identical, cx, x, other) for x in obj.cases)
            return cx.branch(obj.present, *arms)
        if isinstance(other, bool) and isinstance(obj, Number):
            if obj.type_code is not None:
                is_bool = equal(obj.type_code, int(TypeCode.BOOL))
                return number(is_bool & equal(obj.value, const(other, obj.value.dtype)), weak=True)
            is_flag = obj.weak and obj.value.dtype == BOOL
            return is_flag and number(obj.value if other else ~obj.value, weak=True)
    if left is None or right is None:
        return all(cx.definite(each) is None for each in (left, right))
    left, right = cx.definite(left), cx.definite(right)
    if isinstance(left, Array | Object) and class_of(left) is class_of(right):
        cx.outlines.forbid()  # A callee has only copies.
    if isinstance(left, OneOf) or isinstance(right, OneOf):
        return cx.call(operator.is_, left, right)
    a, b = (cx.state.held_by(x) if isinstance(x, Object) else None for x in (left, right))
    if isinstance(a, Member) and isinstance(b, Member) and a.pools == b.pools:
        return cx.call(operator.eq, a.place, b.place)
    if left is right or class_of(left) is not class_of(right) or _are_apart(cx, left, right):
        return left is right
    if any(isinstance(each, Array) and each.is_whole_view for each in (left, right)):
        raise _unknown_identity()
    if isinstance(left, Returned) or isinstance(right, Returned):
        return call_in_turn(ExportedCall(cx, operator.is_, left, right))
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
        cx.specializer.track_objects()
    cx.paths.wants_constant = True  # A callee gives copies.
    raise _unknown_identity()


def _unknown_identity() -> UnsupportedError:
    return UnsupportedError(
        "`is` between these run-time values is not supported", "Compare values, or keep a flag."
    )


def _fetcher(cx: Context, obj: Any) -> Getter | None:
    """Returns the function that fetches `obj` from a call, if it comes from outside."""
    if isinstance(obj, Array) and obj.view == View.whole(obj.cell.rank):
        return cx.inputs.array_getters().get(obj.cell)
    if isinstance(obj, Symbolic):
        return obj.fetch if isinstance(obj, Object | Foreign) else None
    return None if isinstance(obj, tuple) else lambda _: obj


def _are_apart(cx: Context, left: Any, right: Any) -> bool:
    if isinstance(left, Array) and isinstance(right, Array):
        overlapping = [cx.state.overlapping(each.cell) for each in (left, right)]
        are_outside = all(any(cell.initial is not None for cell in cells) for cells in overlapping)
        return not are_outside and right.cell not in overlapping[0]
    if isinstance(left, Object) and isinstance(right, Object):
        are_pooled = any(isinstance(cx.state.held_by(x), Member | Stretch) for x in (left, right))
        return not (
            are_pooled or (left.fetch and right.fetch) or right in cx.state.aliases_of(left)
        )
    return not any(isinstance(each, Symbolic) or children(each) for each in (left, right))


@intrinsic(hasattr)
def has_attribute(cx: Context, obj: Any, name: Any, /) -> Any:
    name = constant(cx, name, "the name of an attribute")
    exists = _exists(cx, obj, name)
    return cx.call(functions.gives_attribute, obj, name) if exists is None else exists


def _exists(cx: Context, obj: Any, name: str) -> Any:
    """Whether `obj` has the attribute, or None if only running the user's code can tell."""
    if instances.is_instance(obj):
        return instances.has_attribute(cx, obj, name)
    if structured.has_field(cx, obj, name):
        return True
    if isinstance(obj, Returned):
        return is_member(obj.kind, name) or call_in_turn(ExportedCall(cx, hasattr, obj, name))
    if isinstance(obj, Foreign):
        fetch = obj.fetch
    elif isinstance(obj, Symbolic):
        if isinstance(obj, Method):
            return is_member(MethodType, name) or _exists(cx, obj.function, name)
        return is_member(class_of(obj), name)
    elif variables.key_of(obj, name) in cx.strategy.assigned:
        return None
    elif hasattr(obj, "__dict__") and not isinstance(obj, Record):
        fetch = Fixed(obj)
    else:
        return is_member(class_of(obj), name) or hasattr(obj, name)
    exists = hasattr(fetch(cx.settings.call), name)
    cx.captures.guards[id(obj), name, "exists"] = Applied(hasattr, fetch, name), exists
    return exists


@intrinsic(getattr)
def attribute(cx: Context, obj: Any, name: Any, default: Any = UNBOUND, /) -> Any:
    name = constant(cx, name, "the name of an attribute")
    exists = default is UNBOUND or _exists(cx, obj, name)
    if exists is None:
        return cx.call(functions.tried_attribute, obj, name, default)
    return cx.branch(truth(cx, exists), lambda: get_attribute(cx, obj, name), lambda: default)


@intrinsic(setattr)
def store_attribute(cx: Context, target: Any, name: Any, obj: Any, /) -> None:
    set_attribute(cx, cx.definite(target), constant(cx, name, "the name of an attribute"), obj)


@intrinsic(dataclasses.replace)
def replaced(cx: Context, instance: Any, /, **changes: Any) -> Any:
    fields = [
        each.name for each in cx.on_constants(dataclasses.fields, class_of(instance)) if each.init
    ]
    return cx.call(
        instance.kind, **({name: get_attribute(cx, instance, name) for name in fields} | changes)
    )
