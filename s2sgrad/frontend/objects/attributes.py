"""`thing.name`, to read and to assign."""

import sys
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.records import Complex, Record, Stream
from s2sgrad.core.trees import children
from s2sgrad.frontend.arrays.operands import type_of
from s2sgrad.frontend.calling.unknown_calls import attribute_of_object
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects import instances, tables
from s2sgrad.frontend.objects.subscripts import set_item
from s2sgrad.frontend.outside import stand_ins
from s2sgrad.frontend.outside.captures import attribute_of_static
from s2sgrad.frontend.things.classify import class_of, describe, is_static, number_type
from s2sgrad.frontend.things.values import (
    Array,
    Closure,
    Foreign,
    Object,
    OneOf,
    Partial,
    Raised,
    Range,
    Super,
    Symbolic,
    Text,
    bounds_of,
)
from s2sgrad.library import markers
from s2sgrad.library.cuda import host, launches
from s2sgrad.library.numpy.roots import check_dtype_is_known
from s2sgrad.library.pandas import labels
from s2sgrad.library.registry import COUNTERPARTS, DEVICE_METHODS, METHODS, PROPERTIES


def get_attribute(cx: Context, thing: Any, name: str) -> Any:
    thing = cx.definite(thing)
    if isinstance(thing, OneOf):
        return cx.in_each_case(lambda each: get_attribute(cx, each, name), thing)
    if tables.is_unsure(thing) and name not in vars(thing):
        if callable(getattr(class_of(thing), name, None) or getattr(np.ndarray, name, None)):
            return Partial(labels.call_method, thing, name)
        return tables.as_either(cx, lambda each: get_attribute(cx, each, name), thing)
    if name == "__class__":
        return class_of(thing)
    if isinstance(thing, Array | Complex) or number_type(thing):
        return _of_numbers(cx, thing, name)
    if (found := _of_gpu_code(thing, name)) is not None:
        return found
    if instances.is_instance(thing):
        return instances.attribute(cx, thing, name, cx.contents(thing))
    if isinstance(thing, Stream) and name == "handle":
        return thing.handle
    if type(thing) is frozenset and not hasattr(thing, name) and hasattr(set, name):
        raise UnsupportedError("changing a set is not supported", "Use a list, or a boolean array.")
    if isinstance(thing, Raised) and name == "args":
        return tuple(thing.arguments)
    if isinstance(thing, Object | Stream | Text) or type(thing) in (
        tuple,
        list,
        dict,
        str,
        frozenset,
    ):
        return Partial(cx.on_constants(getattr, class_of(thing), name), thing)
    if isinstance(thing, Super):
        return instances.inherited(cx, thing, name)
    if class_of(thing) in COUNTERPARTS and not cx.frame.is_library:
        ours = cx.call(COUNTERPARTS[class_of(thing)], thing)
        if instances.is_instance(ours) and hasattr(ours.kind, name):
            return get_attribute(cx, ours, name)
    if isinstance(thing, Foreign):
        if cx.loans.are_outdated(cx.state) and not callable(getattr(thing.kind, name, None)):
            raise UnsupportedError(
                f"{thing.name} may hold an array or object that has been changed since",
                "Read the attribute before the change, or pass a copy.",
            )
        return attribute_of_object(cx, thing, name)
    if isinstance(thing, Range | slice) and name in ("start", "stop", "step"):
        return getattr(slice(*bounds_of(thing)), name)
    if isinstance(thing, Closure) and name == "__name__":
        return thing.definition.name
    if isinstance(thing, tuple | Record) and (items := children(thing)) is not None:
        fields = dict(zip(getattr(thing, "_fields", items), items.values(), strict=True))
        return instances.attribute(cx, thing, name, fields)
    if isinstance(thing, Symbolic):
        raise _unsupported(thing, name)
    if not (is_static(thing) or callable(thing)) and name in dir(thing):
        return attribute_of_object(cx, thing, name)
    return attribute_of_static(cx, thing, name)


def _of_gpu_code(thing: Any, name: str) -> Any:
    if name == "forall" and stand_ins.is_kernel(thing):
        return Partial(launches.forall, thing)
    if name == "synchronize" and stand_ins.is_gpu_class(class_of(thing)):
        return host.synchronize
    return stand_ins.member(thing, name)


def _of_numbers(cx: Context, thing: Any, name: str) -> Any:
    for module, methods in DEVICE_METHODS.items():
        if name in methods and module in sys.modules:
            return Partial(methods[name], thing)
    member = cx.on_constants(getattr, class_of(thing), name)
    if name == "dtype":
        if isinstance(thing, Complex) and not cx.frame.is_library:
            cx.call(check_dtype_is_known, thing)
        return type_of(cx, thing)[0]
    if name == "setflags":
        return Partial(markers.set_flags, thing)
    if name in PROPERTIES:
        return cx.call(PROPERTIES[name], thing)
    if name in METHODS or callable(member):
        return Partial(METHODS.get(name, member), thing)
    raise _unsupported(thing, name)


def _unsupported(thing: Any, name: str) -> UnsupportedError:
    return UnsupportedError(
        f"the attribute `{name}` of {describe(thing)} is not supported",
        "Compute it outside the function, or from supported operations.",
    )


def set_attribute(cx: Context, target: Any, name: str, thing: Any) -> None:
    if isinstance(target, OneOf):
        cx.in_each_case(lambda each: set_attribute(cx, each, name, thing), target)
    elif instances.is_instance(target):
        instances.set_attribute(cx, target, name, thing)
    elif class_of(target) is np.ndarray and name in ("real", "imag", "flat"):
        set_item(cx, get_attribute(cx, target, name), slice(None), thing)
    elif isinstance(target, tuple) and not hasattr(target, "__dict__"):
        cx.fail(AttributeError, "can't set attribute")
    else:
        raise UnsupportedError(
            f"assigning to the attribute `{name}` of {describe(target)} is not supported",
            "Keep the value in a variable, an array or an instance of a plain class.",
        )
