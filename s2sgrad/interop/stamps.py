"""A checksum that shows whether a second run of a function would see what the first one did."""

import zlib
from typing import Any

import numpy as np

from s2sgrad.core.device_arrays import on_the_host
from s2sgrad.core.sameness import is_same_static, static_key
from s2sgrad.frontend.outside.boundary import Call
from s2sgrad.frontend.outside.needs import Captures, Getter


def stamp_of(captures: Captures, call: Call) -> int:
    """32 bits, from the globals, closure variables and helpers as they are now."""
    guards = ((_fetched(fetch, call), expected) for fetch, expected in captures.guards.values())
    changed = tuple(None if is_same_static(now, x) else static_key(now) for now, x in guards)
    stamp = hash(changed) & 0xFFFFFFFF
    for fetch, _ in captures.inputs:
        array = np.asarray(on_the_host(_fetched(fetch, call)), order="C")
        stamp = zlib.crc32(repr((array.dtype, array.shape)).encode(), stamp)
        stamp = stamp if array.dtype.hasobject else zlib.crc32(array.data, stamp)
    return stamp


def _fetched(fetch: Getter, call: Call) -> Any:
    try:
        return fetch(call)
    except (LookupError, AttributeError, ValueError, TypeError) as error:
        return type(error)
