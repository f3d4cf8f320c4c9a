"""Builtins over iterables."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import is_constant, refuse, run_when_compiling
from s2sgrad.library.registry import implements


@implements(sum)
def total(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


@implements(any)
def any_of(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110 - this is what `any` means
        if item:
            return True
    return False


@implements(all)
def all_of(iterable: Any, /) -> bool:
    return not any(not item for item in iterable)


@implements(divmod)
def quotient_and_remainder(x: Any, y: Any, /) -> tuple[Any, Any]:
    return x // y, x % y


def extreme_of(choose: Any, beats: Any, iterable: Any, key: Any, defaults: Any) -> Any:
    """`max` or `min`. Of equal candidates the first is taken."""
    best = score = None
    for item in iterable:
        rank = item if key is None else key(item)
        if score is None:
            best, score = item, rank
        elif key is None and np.isscalar(item) and not isinstance(item, str):
            best = score = choose(best, item)
        elif beats(rank, score):
            best, score = item, rank
    if score is None:
        if not defaults:
            raise ValueError("the sequence is empty")
        return defaults[0]
    return best


@implements(sorted)
def sorted_(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(iterable)
    keys = items if key is None else [key(item) for item in items]
    if is_constant(keys):
        return [items[k] for k in _order_of(keys, reverse)]
    if not items:
        return items
    is_compound = isinstance(keys[0], (tuple, list))
    if is_compound and is_constant(len(keys)):
        leaders = [each[0] for each in keys]
        if is_constant(leaders) and len(frozenset(leaders)) == len(leaders):
            return [items[k] for k in _order_of(leaders, reverse)]
    # A stable sort by each part of the key, the last part first.
    width = len(keys[0]) if is_compound else 0
    if is_compound and any(len(each) != width for each in keys):
        refuse("sorting by keys of different lengths is not supported", "Give them one length.")
    order = np.arange(len(items))
    for part in tuple(range(width))[::-1] or (None,):
        column = _as_numbers([each if part is None else each[part] for each in keys])[order]
        if reverse:
            order = order[::-1][np.argsort(column[::-1], kind="stable")][::-1].copy()
        else:
            order = order[np.argsort(column, kind="stable")]
    return [items[k] for k in order]


def _as_numbers(keys: Any) -> Any:
    """An array that sorts as the keys do."""
    if not isinstance(keys[0], (str, tuple, list)):
        return np.array(keys)
    if not is_constant(keys):
        refuse(
            "sorting by strings or nested keys that depend on the data is not supported",
            "Use a number or a tuple of numbers as the key.",
        )
    return np.array(_ranks_of(keys))


@run_when_compiling
def _ranks_of(keys: Any) -> tuple[int, ...]:
    return tuple(map(sorted(keys).index, keys))


@run_when_compiling
def _order_of(keys: Any, reverse: bool) -> tuple[int, ...]:
    return tuple(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse))
