"""`collections.deque` and `bisect`, over lists."""

import bisect
import collections
import operator
from typing import Any

import numpy as np

from s2sgrad.library.registry import implements, stands_for


def _comparison(holds: Any) -> Any:
    def compare(self: Any, other: Any) -> Any:
        return holds(self.items, other.items) if isinstance(other, Deque) else NotImplemented

    return compare


@stands_for(collections.deque)
class Deque:
    def __init__(self, items: Any, maxlen: Any) -> None:
        self.items, self.maxlen = items, maxlen

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Any:
        yield from self.items

    def __getitem__(self, index: int) -> Any:
        return self.items[operator.index(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self.items[operator.index(index)] = item

    def __delitem__(self, index: int) -> None:
        del self.items[operator.index(index)]

    __eq__ = _comparison(operator.eq)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Deque):
            return NotImplemented
        return deque(self.items + other.items, self.maxlen)

    def __iadd__(self, iterable: Any) -> Any:
        # Python asks an array for the sum before it extends a sequence.
        if isinstance(iterable, (np.ndarray, np.generic)):
            return NotImplemented
        self.extend(iterable)
        return self

    def __mul__(self, count: int) -> Any:
        return deque(self.items * count, self.maxlen)

    __rmul__ = __mul__

    def __imul__(self, count: int) -> Any:
        self.items[:] = (self * count).items
        return self

    def __copy__(self) -> Any:
        return Deque(list(self.items), self.maxlen)

    def __array__(self) -> Any:
        return np.array(self.items)

    def append(self, item: Any) -> None:
        self.items.append(item)
        if self.maxlen is not None and len(self.items) > self.maxlen:
            del self.items[0]

    def appendleft(self, item: Any) -> None:
        self.items.insert(0, item)
        if self.maxlen is not None and len(self.items) > self.maxlen:
            del self.items[-1]

    def extend(self, iterable: Any) -> None:
        for item in list(iterable):
            self.append(item)

    def pop(self) -> Any:
        return self.items.pop()

    def popleft(self) -> Any:
        return self.items.pop(0)


@implements(collections.deque)
def deque(iterable: Any = (), maxlen: Any = None) -> Deque:
    if maxlen is not None and maxlen < 0:
        raise ValueError("maxlen must not be negative")
    queue = Deque([], maxlen)
    queue.extend(iterable)
    return queue


def _bisected(a: Any, goes_after: Any, lo: int, hi: Any, key: Any) -> int:
    if lo < 0:
        raise ValueError("lo must not be negative")
    stop: int = len(a) if hi is None or hi == -1 else hi
    while lo < stop:
        middle = (lo + stop) // 2
        if goes_after(a[middle] if key is None else key(a[middle])):
            lo = middle + 1
        else:
            stop = middle
    return lo


@implements(bisect.bisect_left)
def bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _bisected(a, lambda item: item < x, lo, hi, key)


@implements(bisect.bisect_right)
def bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _bisected(a, lambda item: not x < item, lo, hi, key)
