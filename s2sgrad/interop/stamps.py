"""A stamp is a checksum of a call's hidden inputs. It shows whether a rerun would see the same."""

import zlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import on_the_host
from s2sgrad.core.records import Held
from s2sgrad.core.static import is_same_static, static_key
from s2sgrad.core.trees import children
from s2sgrad.signature.answers import Answer
from s2sgrad.signature.call import GETTER_ERRORS, Call, Getter
from s2sgrad.signature.captures import Captures
from s2sgrad.signature.placeholders import Output


def stamp_of(captures: Captures, call: Call) -> int:
    """Hashes the current globals, closure variables and helpers to 32 bits."""
    guards = ((_fetched(fetch, call), expected) for fetch, expected in captures.guards.values())
    changed = tuple(None if is_same_static(now, x) else static_key(now) for now, x in guards)
    stamp = hash(changed) & 0xFFFFFFFF
    for fetch, _ in captures.inputs:
        array = np.asarray(on_the_host(_fetched(fetch, call)), order="C")
        stamp = zlib.crc32(repr((array.dtype, array.shape)).encode(), stamp)
        stamp = stamp if array.dtype.hasobject else zlib.crc32(array.data, stamp)
    return stamp


def stamp_of_answers(call: Call) -> int:
    """Hashes what unknown functions returned in `call`, whatever the order and how often."""
    answers = (each for each in call.objects if isinstance(each, Answer))
    return hash(frozenset(_contents(each.form.tree, each.values) for each in answers)) & 0xFFFFFFFF


def _contents(tree: Any, values: list[Any]) -> Hashable:
    if isinstance(tree, Output):
        return values[tree.position].shape, values[tree.position].tobytes()
    if isinstance(tree, Held):
        return tree.kind
    items = children(tree)
    return (
        static_key(tree) if items is None else tuple(_contents(x, values) for x in items.values())
    )


def _fetched(fetch: Getter, call: Call) -> Any:
    try:
        return fetch(call)
    except GETTER_ERRORS as error:
        return type(error)
