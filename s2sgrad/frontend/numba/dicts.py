"""Subscripts of a typed dict with keys that are known only at run time."""

from typing import Any

from s2sgrad.core.numba_classes import is_typed_dict
from s2sgrad.core.trees import leaves, leaves_of
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.values.classify import is_dict, number_type
from s2sgrad.frontend.values.symbolic import UNBOUND, Number
from s2sgrad.library.numba import dicts


def is_searched(cx: Context, container: Any, key: Any, obj: Any = None) -> bool:
    """Whether `key` has to be looked for at run time. `obj` is what a store would put there."""
    if not (is_dict(container) and is_typed_dict(container.kind) and leaves_of(Number, key)):
        return False
    keys = tuple(cx.contents(container))
    kinds = map(number_type, leaves((key, keys)))
    return bool(keys) and obj is not UNBOUND and all(x and x[0].kind in "iu" for x in kinds)


def get_item(cx: Context, container: Any, key: Any) -> Any:
    return cx.call(dicts.item, container, key)


def set_item(cx: Context, container: Any, key: Any, obj: Any) -> None:
    # Only a constant can be a new key.
    cx.specializer.insist([each.value for each in leaves_of(Number, key)])
    cx.call(dicts.replace, container, key, obj)
