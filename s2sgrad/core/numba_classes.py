"""Plain classes that stand for Numba's containers: typed lists, typed dicts and jitclasses."""

import functools
from ctypes import string_at
from types import FunctionType
from typing import Any

_BOXING = "numba.experimental.jitclass.boxing"
_CONTAINERS = {"numba.typed.typedlist": "List", "numba.typed.typeddict": "Dict"}


def is_typed(kind: Any, name: str) -> bool:
    """Whether `kind` is the `List` or the `Dict` of `numba.typed`."""
    return bool(_CONTAINERS.get(kind.__module__) == kind.__name__ == name)


def is_box(kind: Any) -> bool:
    """Whether `kind` is the class that Python sees for the instances of a jitclass."""
    return bool(kind.__module__ == _BOXING)


def is_box_method(function: Any) -> bool:
    """Whether it is the wrapper through which Python calls a method of a jitclass."""
    return isinstance(function, FunctionType) and function.__globals__.get("__name__") == _BOXING


def as_jitted(function: Any, declared: dict[str, Any]) -> FunctionType:
    """Returns a copy of `function` that is read as Numba's, with those types for its variables."""
    parts = function.__code__, function.__globals__, function.__name__, function.__defaults__
    twin = FunctionType(*parts, function.__closure__)
    twin.__kwdefaults__, twin.__module__ = function.__kwdefaults__, function.__module__
    vars(twin)["_numba_locals"] = declared
    return twin


def declared_locals(function: Any) -> dict[str, Any] | None:
    """What `as_jitted` was given, or None for any other function."""
    return vars(function).get("_numba_locals") if isinstance(function, FunctionType) else None


@functools.cache
def typed_dict(value_type: Any) -> type:
    """A dict that converts what is stored in it. With None, Numba has yet to infer the type."""
    return type("dict", (dict,), {"_numba_value": value_type})


@functools.cache
def plain_jitclass(instance_type: Any) -> type:
    """A plain class with the methods and the field types of a jitclass."""
    jitclass = instance_type.class_type

    def own(function: Any) -> Any:
        return function and as_jitted(function, {})

    members = {name: own(each) for name, each in jitclass.methods.items()}
    members |= {name: staticmethod(own(x)) for name, x in jitclass.static_methods.items()}
    for name, pair in jitclass.jit_props.items():
        members[name] = property(*(own(x and x.py_func) for x in map(pair.get, ("get", "set"))))
    members |= {"__module__": members["__init__"].__module__, "_numba_instance": instance_type}
    return type(jitclass.class_name, (), members)


def instance_type_of(kind: type) -> Any:
    """The inverse of `plain_jitclass`. None for any other class."""
    return vars(kind).get("_numba_instance")


def is_typed_dict(kind: type) -> bool:
    return "_numba_value" in vars(kind)


def plain_class(container: Any) -> type:
    """The class of `container`, or the one that stands for it if that is Numba's."""
    kind = type(container)
    if is_typed(kind, "Dict"):
        return typed_dict(container._dict_type and container._dict_type.value_type)
    if is_box(kind):
        return plain_jitclass(container._numba_type_)
    return list if is_typed(kind, "List") else kind


def entries(obj: Any) -> dict[Any, Any] | None:
    """The items of a typed dict or the fields of a jitclass instance. None for anything else."""
    kind = type(obj)
    if is_box(kind):
        start, pointers = identity(obj), _pointer_fields(obj._numba_type_)
        # Reading a field that was never set would follow a null pointer.
        unset = [k for k, (at, size) in pointers.items() if not any(string_at(start + at, size))]
        return {name: getattr(obj, name) for name in obj._numba_type_.struct if name not in unset}
    is_dict = is_typed(kind, "Dict") or (isinstance(obj, dict) and is_typed_dict(kind))
    return dict(obj.items()) if is_dict else None


@functools.cache
def _pointer_fields(instance_type: Any) -> dict[str, tuple[int, int]]:
    """The offset and the size of each field that refers to other memory, and cannot be None."""
    from numba import types
    from numba.core.registry import cpu_target

    context, fields, end = cpu_target.target_context, {}, 0
    for name, kind in instance_type.struct.items():
        model = context.data_model_manager[kind]
        data = model.get_data_type()
        start, size = end + -end % context.get_abi_alignment(data), context.get_abi_sizeof(data)
        if model.contains_nrt_meminfo() and not isinstance(kind, types.Optional):
            fields[name] = start, size
        end = start + size
    return fields


def identity(obj: Any) -> int:
    """Like `id`. Numba wraps a nested container in a new Python object whenever that is read."""
    kind = type(obj)
    if is_box(kind):
        from numba.experimental.jitclass import _box

        return int(_box.box_get_dataptr(obj))
    is_container = is_typed(kind, "List") or is_typed(kind, "Dict")
    return int(obj._opaque.data) if is_container and obj._typed else id(obj)
