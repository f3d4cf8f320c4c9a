"""The methods of lists and dicts, and what `match` asks of containers."""

import operator
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.core.tree_map import tree_map
from s2sgrad.library.intrinsics import is_constant, refuse
from s2sgrad.library.queues import Deque
from s2sgrad.library.registry import F, implements


class _Nothing:
    """Stands for an argument that is left out."""


# A longer list of constant length is filled by a loop.
_MOST_REPEATS = 16


def listed(iterable: Any) -> Any:
    items = []
    for item in iterable:
        items.append(item)
    return items


def extend(target: Any, items: Any) -> None:
    for item in items:
        target.append(item)


@implements(list.extend)
def extend_by_any(target: Any, items: Any, /) -> None:
    extend(target, list(items))


def joined(first: Any, second: Any) -> Any:
    items = list(first)
    extend(items, second)
    return items


def repeated(items: Any, count: int) -> Any:
    is_short = is_constant((count, len(items))) and count * len(items) <= _MOST_REPEATS
    if is_short:
        return list(tuple(items) * count)
    result: list[Any] = []
    for _ in range(count):
        extend(result, items)
    return result


def taken(items: Any, positions: Any) -> Any:
    return [items[k] for k in positions]


def mapped_items(function: Any, *lists: Any, statistics: bool) -> Any:
    return [tree_map(function, *x, statistics=statistics) for x in zip(*lists, strict=True)]


def spliced(items: Any, positions: Any, new: Any) -> Any:
    """A copy with `new` at the range `positions`. If `new` is None, those items are deleted."""
    if positions.step == 1:
        return items[: positions.start] + (new or []) + items[positions.stop :]
    if new is None:
        return [item for k, item in enumerate(items) if k not in positions]
    if len(new) != len(positions):
        raise ValueError("a slice with a step takes exactly as many items as it has")
    result = list(items)
    for k, item in zip(positions, new, strict=True):
        result[k] = item
    return result


def stacked_rows(rows: Any) -> Any:
    """`np.array` of a list whose length is known only at run time."""
    if not rows:
        refuse("an empty list of arrays has no shape", "Test whether it is empty first.")
    first = np.asarray(rows[0])
    stacked = np.empty((len(rows), *first.shape), first.dtype)
    for k in range(len(rows)):
        row = np.asarray(rows[k])
        if row.shape != first.shape:
            raise ValueError("the items of the list differ in shape")
        stacked[k] = row
    return stacked


def compared(holds: Any, first: Any, second: Any) -> Any:
    """Sequences compare as their first items that differ do, or else as their lengths."""
    if holds in (operator.eq, operator.ne) and len(first) != len(second):
        return holds is operator.ne
    is_shape = isinstance(first, tuple) and all(type(each) is int for each in (*first, *second))
    if is_shape and holds in (operator.eq, operator.ne):
        # Without a branch, a check on shapes stays a plain check, which proves sizes equal.
        is_same = True
        for a, b in zip(first, second, strict=False):
            is_same &= a == b
        return is_same if holds is operator.eq else not is_same
    for a, b in zip(first, second, strict=False):
        if a != b:
            return bool(holds(a, b))
    return holds(len(first), len(second))


def has_item(items: Any, wanted: Any) -> bool:
    if isinstance(items, range) and isinstance(wanted, int):
        steps = (wanted - items.start) // items.step
        return 0 <= steps < len(items) and items[steps] == wanted
    return any(item == wanted for item in items)


@implements(list.insert)
def insert(items: Any, index: int, item: Any, /) -> None:
    items[index:index] = [item]


@implements(list.pop)
def pop(items: Any, index: int = -1, /) -> Any:
    item = items[index]
    del items[index]
    return item


@implements(list.index, tuple.index)
def index(items: Any, wanted: Any, /) -> int:
    for k, item in enumerate(items):
        if item == wanted:
            return k
    raise ValueError("the item is not in the sequence")


@implements(list.count, tuple.count)
def count(items: Any, wanted: Any, /) -> int:
    return sum(int(item == wanted) for item in items)


@implements(list.remove)
def remove(items: Any, wanted: Any, /) -> None:
    del items[index(items, wanted)]


@implements(list.reverse)
def reverse(items: Any, /) -> None:
    items[:] = items[::-1]


@implements(list.sort)
def sort(items: Any, /, *, key: Any = None, reverse: bool = False) -> None:
    items[:] = sorted(items, key=key, reverse=reverse)


@implements(list.clear)
def clear(items: Any, /) -> None:
    del items[:]


@implements(list.copy)
def copy_list(items: Any, /) -> Any:
    return list(items)


def _of_dicts(name: str) -> Callable[[F], F]:
    return implements(*(getattr(kind, name) for kind in (dict, OrderedDict, defaultdict)))


@_of_dicts("get")
def get(mapping: Any, key: Any, default: Any = None, /) -> Any:
    return mapping[key] if key in mapping else default  # noqa: SIM401


@_of_dicts("setdefault")
def set_default(mapping: Any, key: Any, default: Any = None, /) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


@_of_dicts("pop")
def pop_key(mapping: Any, key: Any, default: Any = _Nothing, /) -> Any:
    # Indexing would have a defaultdict make the item.
    if key not in mapping:
        if default is _Nothing:
            raise KeyError(key)
        return default
    return pop(mapping, key)


@_of_dicts("update")
def update(mapping: Any, items: Any = (), /, **keywords: Any) -> None:
    for key, value in dict(items, **keywords).items():
        mapping[key] = value


@_of_dicts("clear")
def clear_dict(mapping: Any, /) -> None:
    for key in tuple(mapping):
        del mapping[key]


@_of_dicts("copy")
def copy_dict(mapping: Any, /) -> Any:
    return mapping | {}


@implements(dict.fromkeys)
def from_keys(keys: Any, value: Any = None, /) -> Any:
    return {key: value for key in keys}  # noqa: C420


def itself(obj: Any) -> Any:
    return obj


def fill(items: Any, source: Any = (), /, **keywords: Any) -> None:
    """`list.__init__` or `dict.__init__`"""
    if isinstance(items, list):
        items[:] = source
    else:
        items.update(source, **keywords)


def extended(owner: Any, items: Any, more: Any) -> Any:
    items.extend(more)
    return owner


def item_or_missing(owner: Any, items: Any, key: Any) -> Any:
    return items[key] if key in items else owner.__missing__(key)


def pairs_of(mapping: Any) -> Any:
    return [(key, mapping[key]) for key in mapping.keys()]  # noqa: SIM118


def matches_anything(subject: Any) -> bool:
    return True


def matches_length(subject: Any, count: int, has_star: bool) -> bool:
    if not isinstance(subject, (tuple, list, range, Deque)):
        return False
    return len(subject) >= count - 1 if has_star else len(subject) == count


def matched_field(subject: Any, kind: Any, position: int) -> Any:
    is_builtin = kind in (bool, int, float, str, tuple, list, dict)
    return subject if is_builtin else getattr(subject, kind.__match_args__[position])


def without(mapping: Any, keys: Any) -> Any:
    return {key: value for key, value in mapping.items() if key not in keys}
