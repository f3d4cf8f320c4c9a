"""`collections.deque` and `bisect`, over lists."""

import bisect
import collections
from typing import Any

import numpy as np

from s2sgrad.library.registry import implements


class Deque:
    def __init__(self, items: Any, maxlen: Any) -> None:
        self.items, self.maxlen = items, maxlen

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Any:
        yield from self.items

    def __getitem__(self, index: int) -> Any:
        return self.items[index]

    def __setitem__(self, index: int, item: Any) -> None:
        self.items[index] = item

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
    queue = Deque([], maxlen)
    queue.extend(iterable)
    return queue


def _bisected(a: Any, goes_after: Any, lo: int, hi: Any, key: Any) -> int:
    stop: int = len(a) if hi is None else hi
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
