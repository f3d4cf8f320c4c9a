"""Applies a call's changes to the caller's containers.

Only what differs is written, because another thread may be changing the other items.
"""

from numbers import Number
from typing import Any

from s2sgrad.core.trees import children


def edit_list(container: Any, before: list[Any], after: list[Any]) -> None:
    for k, (old, new) in enumerate(zip(before, after, strict=False)):
        if not _is_same(old, new):
            container[k] = new
    del container[min(len(before), len(after)) : len(before)]
    for item in after[len(before) :]:
        container.append(item)


def edit_entries(
    container: Any, before: tuple[Any, ...], kept: tuple[Any, ...], after: Any
) -> None:
    """Edits a dict or an instance that had the keys `before`. The values at `kept` stay."""
    items, unchanged, kind = children(after) or {}, set(kept), type(container)
    is_dict = isinstance(container, dict)
    put = kind.__setitem__ if is_dict else object.__setattr__
    remove = kind.__delitem__ if is_dict else object.__delattr__
    staying = [key for key in before if key in items]
    if is_dict and staying != list(items)[: len(staying)]:
        # A key was removed and put back, which changes the order.
        staying, unchanged = [], set()
    for key in set(before).difference(staying):
        remove(container, key)
    for key, item in items.items():
        if key not in unchanged:
            put(container, key, item)


def _is_same(old: Any, new: Any) -> bool:
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(_is_same, old, new))
    # `repr` tells the two zeros apart, and takes NaN for NaN.
    return isinstance(old, Number | str) and (old == new != 0 or repr(old) == repr(new))
