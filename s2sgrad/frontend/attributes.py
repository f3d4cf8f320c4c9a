"""`thing.name`"""

import inspect
from types import FunctionType
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.trees import children
from s2sgrad.frontend import names
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.operands import type_of
from s2sgrad.frontend.values import Array, Method, Symbolic, describe, number_type
from s2sgrad.library.registry import METHODS, PROPERTIES

_READING_METHODS = {"get", "items", "keys", "values"}


def get_attribute(cx: Context, thing: Any, name: str) -> Any:
    if isinstance(thing, Array) or number_type(thing):
        if name == "dtype":
            return type_of(cx, thing)[0]
        if name in PROPERTIES:
            return cx.call(PROPERTIES[name], thing)
        if name in METHODS:
            return Method(METHODS[name], thing)
    elif (items := children(thing)) is not None:
        fields = dict(zip(getattr(thing, "_fields", items), items.values(), strict=True))
        member = inspect.getattr_static(type(thing), name, None)
        if not isinstance(thing, dict) and name in fields:
            return fields[name]
        if isinstance(thing, dict) and name in _READING_METHODS:
            return Method(member, thing)
        if isinstance(member, FunctionType):
            return Method(member, thing)
        if isinstance(member, property):
            return cx.call(member.fget, thing)
        if type(thing) not in (tuple, list, dict):
            return names.attribute_of_static(cx, type(thing), name)
    elif not isinstance(thing, Symbolic):
        return names.attribute_of_static(cx, thing, name)
    remedy = (
        "Keep the values in a NumPy array."
        if isinstance(thing, list | dict)
        else "Write it as a loop over the elements."
    )
    raise UnsupportedError(f"the attribute `{name}` of {describe(thing)} is not supported", remedy)
