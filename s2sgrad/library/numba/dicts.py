"""Items of a typed dict, for an integer key, or a tuple of them, that depends on the data."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse


def _position(mapping: Any, key: Any) -> int:
    """Where `key` is among the keys, or else -1."""
    wanted, found = key if isinstance(key, tuple) else (key,), -1
    keys = np.array([each if isinstance(each, tuple) else (each,) for each in tuple(mapping)])
    for k in range(len(mapping)):
        is_same = True
        for axis, part in enumerate(wanted):
            is_same &= keys[k, axis] == part
        found = k if is_same else found
    return found


def item(mapping: Any, key: Any) -> Any:
    position = _position(mapping, key)
    if position < 0:
        raise KeyError(key)
    return tuple(mapping.values())[position]


def replace(mapping: Any, key: Any, value: Any) -> None:
    position = _position(mapping, key)
    if position < 0:
        refuse("adding a key that depends on the data is not supported", "Use an array.")
    for k, each in enumerate(tuple(mapping)):
        if k == position:
            mapping[each] = value
