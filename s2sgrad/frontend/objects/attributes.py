"""Translates reads of `obj.name` and assignments to it."""

import inspect
import sys
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.packages import is_users_module
from s2sgrad.core.records import Complex, Record, Stream
from s2sgrad.core.static import is_static
from s2sgrad.core.trees import children
from s2sgrad.frontend.arrays import shapes
from s2sgrad.frontend.arrays.operands import type_of
from s2sgrad.frontend.boundary.inputs import attribute_at_entry, attribute_of_static
from s2sgrad.frontend.calling import gpu_names
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.numba import overloads
from s2sgrad.frontend.objects import array_classes, instances, structured, tables, variables
from s2sgrad.frontend.objects.subscripts import get_item, set_item
from s2sgrad.frontend.python_calls.unknown import attribute_of_object
from s2sgrad.frontend.values.classify import class_of, describe, is_member, number_type
from s2sgrad.frontend.values.symbolic import (
    UNBOUND,
    Array,
    Closure,
    Method,
    Object,
    OneOf,
    Partial,
    Raised,
    Range,
    Super,
    Text,
    bounds_of,
)
from s2sgrad.library import array_subclasses, intrinsics
from s2sgrad.library.cuda import host, launches
from s2sgrad.library.numpy import strides
from s2sgrad.library.numpy.roots import check_dtype_is_known
from s2sgrad.library.pandas import labels
from s2sgrad.library.registry import COUNTERPARTS, DEVICE_METHODS, METHODS, PROPERTIES, STANDS_FOR
from s2sgrad.signature.placeholders import Foreign, Symbolic


def get_attribute(cx: Context, obj: Any, name: str) -> Any:
    obj = cx.definite(obj)
    if isinstance(obj, OneOf):
        return cx.in_each_case(lambda each: get_attribute(cx, each, name), obj)
    if tables.is_unsure(obj) and name not in vars(obj):
        if callable(getattr(class_of(obj), name, None) or getattr(np.ndarray, name, None)):
            return Partial(labels.call_method, obj, name)
        return tables.as_either(cx, lambda each: get_attribute(cx, each, name), obj)
    if structured.has_field(cx, obj, name):
        return get_item(cx, obj, name)
    if (found := overloads.member(cx, obj, name)) is not NotImplemented:
        return found
    if name == "__class__":
        return STANDS_FOR.get(class_of(obj), class_of(obj))
    if isinstance(obj, Array | Complex) or number_type(obj):
        return _of_numbers(cx, obj, name)
    if (found := _of_gpu_code(obj, name)) is not None:
        return found
    if instances.is_instance(obj):
        return instances.looked_up(cx, obj, name)
    if isinstance(obj, Stream) and name == "handle":
        return obj.handle
    if type(obj) is frozenset and not hasattr(obj, name) and hasattr(set, name):
        cx.strategy.changes_sets.require()
        raise UnsupportedError("changing this set is not supported", "Change a copy: `set(s)`.")
    if isinstance(obj, Raised) and name == "args":
        return tuple(obj.arguments)
    is_builtin = type(obj) in (tuple, list, dict, str, frozenset)
    if is_builtin or isinstance(obj, Object | Stream | Text):
        return Partial(cx.on_constants(getattr, class_of(obj), name), obj)
    if isinstance(obj, Super):
        return instances.inherited(cx, obj, name)
    if class_of(obj) in COUNTERPARTS and not cx.frame.is_library:
        ours = cx.call(COUNTERPARTS[class_of(obj)], obj)
        if instances.is_instance(ours) and hasattr(ours.kind, name):
            return get_attribute(cx, ours, name)
    if name == "dot" and (kind := array_classes.class_for(obj)) is not None:
        return get_attribute(cx, cx.call(kind.lifted, obj), name)
    if isinstance(obj, Foreign):
        if cx.escaped.are_outdated(cx.state) and not callable(getattr(obj.kind, name, None)):
            raise UnsupportedError(
                f"{obj.name} may hold an array or object that has been changed since",
                "Read the attribute before the change, or pass a copy.",
            )
        return attribute_of_object(cx, obj, name)
    if isinstance(obj, Range | slice) and name in ("start", "stop", "step"):
        return getattr(slice(*bounds_of(obj)), name)
    if isinstance(obj, Closure) and name == "__name__":
        return obj.definition.name
    if isinstance(obj, Method):
        own = {"__func__": obj.function, "__self__": obj.arguments[0]}
        return own[name] if name in own else get_attribute(cx, obj.function, name)
    if isinstance(obj, Closure | Partial) and name == "__call__":
        return obj
    if isinstance(obj, tuple | Record) and (items := children(obj)) is not None:
        fields = dict(zip(getattr(obj, "_fields", items), items.values(), strict=True))
        return instances.attribute(cx, obj, name, fields)
    if isinstance(obj, Symbolic):
        raise _unsupported(obj, name)
    if not (is_static(obj) or callable(obj)) and name in dir(obj):
        return attribute_of_object(cx, obj, name)
    return attribute_of_static(cx, obj, name)


def _of_gpu_code(obj: Any, name: str) -> Any:
    if name == "forall" and gpu_names.is_kernel(obj):
        return Partial(launches.forall, obj)
    if name == "synchronize" and gpu_names.is_gpu_class(class_of(obj)):
        return host.synchronize
    return gpu_names.member(obj, name)


def _of_numbers(cx: Context, obj: Any, name: str) -> Any:
    for module, methods in DEVICE_METHODS.items():
        if name in methods and module in sys.modules:
            return Partial(methods[name], obj)
    if not is_member(class_of(obj), name):
        cx.fail(AttributeError, f"'{class_of(obj).__name__}' object has no attribute '{name}'")
    member = getattr(class_of(obj), name)
    if name == "dtype":
        if isinstance(obj, Complex) and not cx.frame.is_library:
            cx.call(check_dtype_is_known, obj)
        return type_of(cx, obj)[0]
    if name in ("strides", "flags") and isinstance(obj, Array):
        return cx.call(strides.strides_of if name == "strides" else strides.Flags, obj)
    if name == "view":
        return Partial(array_subclasses.view_of_plain, METHODS[name], obj)
    if name == "setflags":
        return Partial(intrinsics.set_flags, obj)
    if name in PROPERTIES:
        return cx.call(PROPERTIES[name], obj)
    if name in METHODS or callable(member):
        return Partial(METHODS.get(name, member), obj)
    raise _unsupported(obj, name)


def _unsupported(obj: Any, name: str) -> UnsupportedError:
    return UnsupportedError(
        f"the attribute `{name}` of {describe(obj)} is not supported",
        "Compute it outside the function, or from supported operations.",
    )


def _is_assignable(owner: Any, name: str, obj: Any) -> bool:
    """Whether only `attribute_of_static` reads it, which holds for data but not for methods."""
    if obj is UNBOUND or name.startswith("__"):
        return False
    if isinstance(owner, type):
        kinds = class_of(obj), type(inspect.getattr_static(owner, name, ...))
        return name in vars(owner) and not any(hasattr(each, "__get__") for each in kinds)
    return is_users_module(owner) or (isinstance(owner, FunctionType) and name in vars(owner))


def set_attribute(cx: Context, target: Any, name: str, obj: Any) -> None:
    if isinstance(target, OneOf):
        cx.in_each_case(lambda each: set_attribute(cx, each, name, obj), target)
    elif structured.has_field(cx, target, name):
        set_item(cx, target, name, obj)
    elif instances.is_instance(target):
        instances.set_attribute(cx, target, name, obj)
    elif class_of(target) is np.ndarray and name in ("real", "imag", "flat"):
        set_item(cx, get_attribute(cx, target, name), slice(None), obj)
    elif isinstance(target, Array) and name == "shape":
        shapes.assign(cx, target, obj)
    elif isinstance(target, tuple) and not hasattr(target, "__dict__"):
        cx.fail(AttributeError, "can't set attribute")
    elif not (class_of(target).__dictoffset__ or hasattr(class_of(target), name)):
        cx.fail(AttributeError, f"'{class_of(target).__name__}' object has no attribute '{name}'")
    elif isinstance(target, ModuleType | type | FunctionType) and _is_assignable(target, name, obj):
        variables.store(cx, target, name, obj, partial(attribute_at_entry, cx, target, name))
    else:
        raise UnsupportedError(
            f"assigning to the attribute `{name}` of {describe(target)} is not supported",
            "Keep the value in a variable, an array or an instance of a plain class.",
        )
