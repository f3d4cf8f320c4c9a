"""A `set` that is changed, over the keys of a dict. Any other is a `frozenset` in the frontend."""

from typing import Any

from s2sgrad.library.intrinsics import is_constant
from s2sgrad.library.registry import stands_for


def _on_sets(method: Any) -> Any:
    """An operator, which unlike its method takes nothing but a set."""
    return lambda self, other: method(self, other) if isinstance(other, _SETS) else NotImplemented


def _in_place(method: Any) -> Any:
    def operate(self: Any, other: Any) -> Any:
        method(self, other)
        return self

    return _on_sets(operate)


_SETS: tuple[type, ...] = (set, frozenset, type({}.keys()))


@stands_for(set)
class Set:
    def __init__(self, items: Any = ()) -> None:
        self._items = dict.fromkeys(items)

    def __reduce__(self) -> Any:
        return set, (tuple(self._items),)

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, item: Any) -> bool:
        return item in self._items

    def __iter__(self) -> Any:
        items = tuple(self._items)
        yield from frozenset(items) if is_constant(items) else items

    def copy(self) -> Any:
        return Set(self._items)

    def add(self, item: Any) -> None:
        self._items[item] = None

    def remove(self, item: Any) -> None:
        del self._items[item]

    def discard(self, item: Any) -> None:
        self._items.pop(item, None)

    def pop(self) -> Any:
        if not self._items:
            raise KeyError("pop from an empty set")
        item, *_ = self
        self.remove(item)
        return item

    def clear(self) -> None:
        self._items.clear()

    def update(self, *others: Any) -> None:
        for other in others:
            self._items.update(dict.fromkeys(other))

    def difference_update(self, *others: Any) -> None:
        for other in others:
            for item in tuple(other):
                self.discard(item)

    def intersection_update(self, *others: Any) -> None:
        for other in others:
            self.difference_update(self.difference(other))

    def union(self, *others: Any) -> Any:
        return _changed(self, Set.update, others)

    def difference(self, *others: Any) -> Any:
        return _changed(self, Set.difference_update, others)

    def intersection(self, *others: Any) -> Any:
        return _changed(self, Set.intersection_update, others)

    def symmetric_difference(self, other: Any) -> Any:
        return self.difference(other := Set(other)).union(other.difference(self))

    def issubset(self, other: Any) -> bool:
        return not self.difference(other)

    def issuperset(self, other: Any) -> bool:
        return Set(other).issubset(self)

    def isdisjoint(self, other: Any) -> bool:
        return not self.intersection(other)

    __or__ = __ror__ = _on_sets(union)
    __and__ = __rand__ = _on_sets(intersection)
    __xor__ = __rxor__ = _on_sets(symmetric_difference)
    __sub__, __rsub__ = _on_sets(difference), _on_sets(lambda a, b: Set(b).difference(a))
    __ior__, __iand__ = _in_place(update), _in_place(intersection_update)
    __isub__ = _in_place(difference_update)
    __le__, __ge__ = _on_sets(issubset), _on_sets(issuperset)
    __lt__ = _on_sets(lambda a, b: len(a) < len(b) and a <= b)
    __gt__ = _on_sets(lambda a, b: len(a) > len(b) and a >= b)
    __eq__ = _on_sets(lambda a, b: len(a) == len(b) and a <= b)


def _changed(items: Set, change: Any, others: Any) -> Any:
    result = items.copy()
    change(result, *others)
    return result
