"""Constructs instances of the user's classes, and looks up their attributes as Python does."""

import dataclasses
import functools
import inspect
import operator
from types import FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.markers import Wrapper
from s2sgrad.core.packages import is_readable, is_users, package_of
from s2sgrad.core.trees import NAMESPACES, is_compiled_class
from s2sgrad.frontend.boundary.inputs import adopted, attribute_of_static
from s2sgrad.frontend.calling.binding import bound
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.numba.conversions import as_stored
from s2sgrad.frontend.objects import subclasses
from s2sgrad.frontend.values.classify import class_of, is_dict, is_list
from s2sgrad.frontend.values.symbolic import (
    UNBOUND,
    Maybe,
    Method,
    Namespace,
    Object,
    Partial,
    Super,
    number,
)
from s2sgrad.library import functions
from s2sgrad.library.registry import EXTENSIONS
from s2sgrad.signature.getters import Applied, Attribute, Fixed, Owner
from s2sgrad.signature.placeholders import Symbolic


def is_instance(obj: Any) -> bool:
    return isinstance(obj, Object) and not (is_list(obj) or is_dict(obj))


def _class_with_members(obj: Any) -> type:
    return EXTENSIONS.get(type(obj), class_of(obj))


def _lookup(cx: Context, kind: type, name: str, after: type | None = None) -> tuple[type, Any]:
    bases = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__

    owner = Owner(bases, name)
    base, guards = owner(cx.settings.call), cx.captures.guards
    member = UNBOUND if base is None else vars(base)[name]
    if is_users(kind) and package_of(kind) != "s2sgrad":
        guards[kind, name, after] = owner, base
        if base is not None and hasattr(type(member), "__get__"):
            guards[base, name] = (
                Applied(operator.getitem, Attribute(Fixed(base), "__dict__"), name),
                member,
            )
    return base or kind, member


def _descriptor_method(member: Any, name: str) -> Any:
    method = getattr(type(member), name, None)
    return method if isinstance(method, FunctionType) and is_users(method) else None


def _is_generated(base: type, member: Any) -> bool:
    """Whether `dataclass` wrote it, so that it has no source."""
    code = getattr(inspect.unwrap(member), "__code__", None) if callable(member) else None
    if code is None or not dataclasses.is_dataclass(base):
        return False
    # cloudpickle drops the name of the file.
    return bool(code.co_filename == "<string>" or code.co_qualname.startswith("__create_fn__"))


def special(cx: Context, obj: Any, name: str) -> Any:
    """A method such as `__add__` that is written in Python, bound to `obj`; else None."""
    if isinstance(obj, Symbolic) and not is_instance(obj):
        return None
    base, member = _lookup(cx, _class_with_members(obj), name)
    if is_instance(obj) and (inherited := subclasses.method(cx, obj, member)) is not None:
        return inherited
    is_descriptor = isinstance(member, property | staticmethod) or _descriptor_method(
        member, "__get__"
    )
    if (
        not (isinstance(member, FunctionType | Wrapper) or is_descriptor)
        or _is_generated(base, member)
        or not (is_users(base) or (is_instance(obj) and is_readable(base)))
    ):
        return None
    return _described(cx, obj, base, name, member)


def looked_up(cx: Context, instance: Object, name: str) -> Any:
    """`instance.name`"""
    interceptor = special(cx, instance, "__getattribute__")
    if interceptor is None:
        return attribute(cx, instance, name, cx.contents(instance))
    if (fallback := special(cx, instance, "__getattr__")) is None:
        return cx.call(interceptor, name)
    return cx.call(functions.intercepted_attribute, interceptor, fallback, name)


def attribute(
    cx: Context, obj: Any, name: str, fields: dict[str, Any], *, falls_back: bool = True
) -> Any:
    """Looks up `obj.name` through descriptors and the class. `fields` are the instance's own."""
    base, member = _lookup(cx, _class_with_members(obj), name)
    field = fields.get(name, UNBOUND)
    if isinstance(field, Maybe) and field.otherwise is UNBOUND:
        again = functools.partial(attribute, cx, obj, name, falls_back=falls_back)
        return cx.branch(field.present, lambda: again({name: field.value}), lambda: again({}))
    accessors = (_descriptor_method(member, each) for each in ("__get__", "__set__"))
    is_overridden = isinstance(member, property) or all(accessors)
    if field is not UNBOUND and not is_overridden:
        return field
    if name == "__dict__" and subclasses.ITEMS not in fields:
        return cx.new(dict, Namespace(obj))
    if member is not UNBOUND and not isinstance(member, MemberDescriptorType):
        return _described(cx, obj, base, name, member)
    if falls_back and (fallback := special(cx, obj, "__getattr__")) is not None:
        return cx.call(fallback, name)
    if package_of(class_of(obj)) == "s2sgrad":
        raise UnsupportedError(
            f"the attribute `{name}` of a {class_of(obj).__name__} is not supported",
            "Use it outside the function, and pass the result in.",
        )
    cx.fail(AttributeError, f"'{class_of(obj).__name__}' object has no attribute '{name}'")


def inherited(cx: Context, proxy: Super, name: str) -> Any:
    instance = proxy.instance
    if issubclass(proxy.after, type):
        raise UnsupportedError(
            "super() in a metaclass is not supported", "Make the object outside the function."
        )
    base, member = _lookup(
        cx, instance if isinstance(instance, type) else class_of(instance), name, proxy.after
    )
    if member is UNBOUND:
        cx.fail(AttributeError, f"'super' object has no attribute '{name}'")
    return _described(cx, instance, base, name, member)


def _described(cx: Context, obj: Any, base: type, name: str, member: Any) -> Any:
    """Applies the descriptor protocol: returns `member` of class `base` as `obj.name` gives it."""
    if name == "__init__" and (base is object or _is_generated(base, member)):
        return Partial(Initializer(base), obj)
    if is_instance(obj) and (found := subclasses.method(cx, obj, member)) is not None:
        return found
    if name == "__new__":
        return getattr(base, name)
    if isinstance(member, property):
        return cx.call(member.fget, obj)
    if isinstance(member, functools.cached_property):
        value = cx.call(member.func, obj)
        store(cx, obj, name, value)
        return value
    if isinstance(member, classmethod):
        return Method(member.__func__, obj if isinstance(obj, type) else class_of(obj))
    if (getter := _descriptor_method(member, "__get__")) is not None:
        return cx.call(getter, adopted(cx, member, name), obj, class_of(obj))
    found = attribute_of_static(cx, base, name)
    if isinstance(member, Wrapper):
        return found.__get__(obj)
    if isinstance(member, staticmethod) or not hasattr(type(member), "__get__"):
        return found
    if not callable(member):
        raise UnsupportedError(f"the descriptor `{name}` is not supported", "Use a property.")
    return Method(found, obj)


def has_attribute(cx: Context, instance: Object, name: str) -> Any:
    """Translates `hasattr`. It returns None if only running the user's code can tell."""
    member = _lookup(cx, instance.kind, name)[1]
    is_computed = isinstance(member, property | functools.cached_property)
    is_computed |= any(special(cx, instance, x) for x in ("__getattr__", "__getattribute__"))
    if is_computed or _descriptor_method(member, "__get__"):
        return None
    if not (member is UNBOUND or isinstance(member, MemberDescriptorType)):
        return True
    field = cx.contents(instance).get(name, UNBOUND)
    if isinstance(field, Maybe) and field.otherwise is UNBOUND:
        return number(field.present, weak=True)
    return field is not UNBOUND


def has_setter(cx: Context, obj: Any, name: str) -> bool:
    """Whether storing what an attribute already holds can do anything."""
    base, _ = _lookup(cx, class_of(obj), "__setattr__")
    return is_instance(obj) and (
        is_users(base) or hasattr(_lookup(cx, obj.kind, name)[1], "__set__")
    )


def set_attribute(cx: Context, instance: Object, name: str, obj: Any) -> None:
    base, setter = _lookup(cx, instance.kind, "__setattr__")
    if _is_generated(base, setter):
        cx.fail(dataclasses.FrozenInstanceError, f"cannot assign to field '{name}'")
    if (method := special(cx, instance, "__setattr__")) is not None:
        cx.call(method, name, obj)
    else:
        store(cx, instance, name, obj)


def store(cx: Context, instance: Object, name: str, obj: Any) -> None:
    """`object.__setattr__`. Storing `UNBOUND` deletes."""
    _, member = _lookup(cx, instance.kind, name)
    if name in ("__class__", "__dict__") or getattr(member, "__objclass__", None) is np.ndarray:
        raise UnsupportedError(f"assigning to `{name}` is not supported", "Set each attribute.")
    if isinstance(member, property):
        if member.fset is None or obj is UNBOUND:
            cx.fail(AttributeError, f"property '{name}' has no setter")
        cx.call(member.fset, instance, obj)
    elif (setter := _descriptor_method(member, "__set__")) is not None:
        cx.call(setter, adopted(cx, member, name), instance, obj)
    else:
        cx.change_entry(instance, name, as_stored(cx, instance, name, obj))


def can_construct(kind: type) -> bool:
    """Whether its instances are made of attributes, and perhaps the items of a list or a dict."""
    bases = (each for each in kind.__mro__[:-1] if each not in subclasses.CONTAINERS)
    is_python = not any(map(is_compiled_class, bases))
    return kind in NAMESPACES or (is_python and kind not in (object, *subclasses.CONTAINERS))


def blank(cx: Context, kind: type) -> Object:
    """`object.__new__`"""
    if not can_construct(kind):
        raise UnsupportedError(f"making a {kind.__name__} is not supported", "Use a plain class.")
    if inspect.isabstract(kind):
        cx.fail(TypeError, f"Can't instantiate abstract class {kind.__name__}")
    return cx.new(kind, subclasses.first_contents(cx, kind))


def construct(cx: Context, kind: type, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    if kind in NAMESPACES:
        return cx.new(kind, dict(keywords))
    maker: Any = kind.__new__
    is_own = isinstance(maker, FunctionType)
    is_own |= issubclass(kind, np.ndarray)
    made = cx.call(maker, kind, *arguments, **keywords) if is_own else blank(cx, kind)

    def initialized(instance: Any) -> Any:
        if issubclass(class_of(instance), kind):
            base, initializer = _lookup(cx, class_of(instance), "__init__")
            if not (is_own and base is object):
                method = _described(cx, instance, base, "__init__", initializer)
                cx.call(method, *arguments, **keywords)
        return instance

    return cx.in_each_case(initialized, cx.definite(made))


class Initializer(Symbolic):
    """The `__init__` of `object` or of a dataclass."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    def run(self, cx: Context, instance: Object, /, *arguments: Any, **keywords: Any) -> None:
        kind = self.kind
        signature = inspect.signature(kind.__init__ if kind is not object else lambda self: None)
        given = bound(cx, kind.__name__, signature, [instance, *arguments], keywords).arguments
        if kind is object:
            return
        fields, extras = dataclasses.fields(kind), []
        assign = store if kind.__dataclass_params__.frozen else set_attribute
        for field in kind.__dataclass_fields__.values():
            if field.name in given:
                value = given[field.name]
            elif field.default_factory is not dataclasses.MISSING:
                value = cx.call(field.default_factory)
            elif field.default is not dataclasses.MISSING:
                value = adopted(cx, field.default, field.name)
            else:
                continue
            if field in fields:
                assign(cx, instance, field.name, value)
            elif field.name in signature.parameters:
                extras.append(value)
        if hasattr(kind, "__post_init__"):
            cx.call(attribute(cx, instance, "__post_init__", {}), *extras)
