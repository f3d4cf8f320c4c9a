"""Gives abstract values the types that Numba would, so that its own rules can choose code."""

from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.numba_classes import instance_type_of
from s2sgrad.core.records import Complex, Structured
from s2sgrad.frontend.arrays.operands import type_of
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects.dynamic_lists import Numbers, kinds_in
from s2sgrad.frontend.values.classify import class_of, describe, is_dict, is_list, number_type
from s2sgrad.frontend.values.symbolic import Array, Object, Range
from s2sgrad.signature.placeholders import Symbolic

# The memory order of an array is not known when compiling. Code for any order is preferred.
LAYOUTS = "ACF"


class UntypedError(UnsupportedError):
    """The type that Numba would give to a value is not known."""


def typing_context() -> Any:
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()
    return cpu_target.typing_context


def numba_type(cx: Context, obj: Any, layout: str = "A", *, literal: bool = False) -> Any:
    """With `literal`, a constant integer, boolean or string has a type that holds its value."""
    import numba
    from numba import types

    obj = cx.definite(obj)
    if literal and type(obj) in (int, bool, str):
        return types.literal(obj)
    if isinstance(obj, Array | Complex | Structured) or number_type(obj):
        item = numba.from_dtype(obj.dtype if isinstance(obj, Structured) else type_of(cx, obj)[0])
        if not issubclass(class_of(obj), np.ndarray):
            return item
        return types.Array(item, cx.call(np.ndim, obj), layout)
    if isinstance(obj, tuple):
        items = [numba_type(cx, each, layout, literal=literal) for each in obj]
        return types.BaseTuple.from_types(items, type(obj))
    if isinstance(obj, Range | slice):
        return numba.typeof(range(0) if isinstance(obj, Range) else slice(0, 0, obj.step))
    if isinstance(obj, Object) and (found := _of_container(cx, obj, layout)) is not None:
        return found
    try:
        if not isinstance(obj, Symbolic):
            return typing_context().resolve_value_type(obj)
    except ValueError:
        pass
    raise UntypedError(
        f"Numba chooses its code by the type of {describe(obj)}, which is not known here",
        "Pass numbers, arrays and tuples, or call the implementation itself.",
    )


def _of_container(cx: Context, container: Object, layout: str) -> Any:
    import numba

    if container.fetch is not None and (is_list(container) or is_dict(container)):
        # Only the object itself can tell a typed list from Python's own.
        fetch = container.fetch
        found = numba.typeof(fetch(cx.settings.call))
        cx.captures.guards[fetch, "numba"] = (
            (lambda call: str(numba.typeof(fetch(call)))),
            str(found),
        )
        return found
    if not is_list(container):
        return instance_type_of(container.kind)
    contents = cx.contents(container)
    if isinstance(contents, list):
        items = {numba_type(cx, each, layout) for each in contents}
    else:
        kinds = kinds_in(cx, contents)
        items = {numba.from_dtype(each.dtype) for each in kinds if isinstance(each, Numbers)}
    return numba.types.List(items.pop()) if len(items) == 1 else None
