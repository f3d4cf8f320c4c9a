"""Finds the entry of a dict for a key that is no constant: an instance, or a run-time number.

The key is compared with each entry's in turn, and the outcomes are compiled in behind exits. A new
one is stored as a `ComputedKey`.
"""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.static import is_static, static_key
from s2sgrad.core.trees import leaves, outline
from s2sgrad.frontend.arrays.operands import truth
from s2sgrad.frontend.boundary.inputs import adopted
from s2sgrad.frontend.calling.activity import may_move
from s2sgrad.frontend.constants import constant, frozen
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.objects.instances import is_instance
from s2sgrad.frontend.paths.exits import as_constant
from s2sgrad.frontend.values.symbolic import ComputedKey, Number, Object

_WHAT = "the key of a dict"


def is_computed(cx: Context, entries: dict[Any, Any], key: Any) -> bool:
    """Whether Python's own lookup cannot find `key` among the `entries`."""
    parts = leaves(frozen(cx, key))
    return ComputedKey in map(type, entries) or any(
        is_instance(x) or (isinstance(x, Number) and x.value.is_float) for x in parts
    )


def resolved(cx: Context, mapping: Object, key: Any) -> Any:
    """The key under which `mapping` has that entry, or else one that it does not have."""
    entries = cx.contents(mapping)
    key = key.obj if isinstance(key, ComputedKey) else key
    if not is_computed(cx, entries, key):
        return constant(cx, key, _WHAT)
    cx.outlines.forbid()
    if any(is_instance(x) and x.kind.__hash__ is None for x in leaves(key)):
        cx.fail(TypeError, "unhashable type")
    for other in entries:
        if _matches(cx, other.obj if isinstance(other, ComputedKey) else other, key):
            return other
    return key if is_static(key) else ComputedKey(key)


def filled(cx: Context, pairs: Iterable[Sequence[Any]]) -> Object:
    """A new dict with these keys and values."""
    mapping = cx.new(dict, {})
    for key, obj in pairs:
        cx.contents(mapping)[resolved(cx, mapping, key)] = obj
    return mapping


def _matches(cx: Context, stored: Any, key: Any) -> bool:
    if outline(stored, _identity) == outline(key, _identity):
        return True
    holds = truth(cx, cx.call(operator.eq, adopted(cx, stored, "key"), key))
    known = cx.b.facts.truth(holds)
    outcome = as_constant(cx, holds) if known is None else known
    # An entry that was computed from an equal number has none of this one's derivative.
    if outcome is None or (outcome and cx.settings.order and may_move(cx, key)):
        raise UnsupportedError(
            f"{_WHAT} depends on the data here, or is a number that carries a derivative",
            "Keep the data in a NumPy array. If the dict is a cache, clear it first.",
        )
    return bool(outcome)


def _identity(obj: Any) -> Any:
    return obj.value if isinstance(obj, Number) else static_key(obj)
