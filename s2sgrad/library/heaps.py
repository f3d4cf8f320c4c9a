"""`heapq`, over lists. Items move as CPython's do, so ties come out in the same order."""

import heapq
from typing import Any

from s2sgrad.library.registry import implements


def _rise(heap: Any, place: int, top: int, item: Any) -> None:
    """Store `item` at the vacant `place`, or sift it up from there, at most as far as `top`."""
    while place > top and item < heap[(place - 1) // 2]:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = item


def _fill(heap: Any, top: int, item: Any) -> None:
    """Replace the item at `top`: move lesser children up as far as a leaf, then sift `item` up."""
    place = top
    while (child := 2 * place + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[place] = heap[child]
        place = child
    _rise(heap, place, top, item)


def _check_list(heap: Any) -> None:
    if not isinstance(heap, list):
        raise TypeError("a heap must be a list")


@implements(heapq.heappush)
def heappush(heap: Any, item: Any, /) -> None:
    _check_list(heap)
    heap.append(item)
    _rise(heap, len(heap) - 1, 0, item)


@implements(heapq.heapreplace)
def heapreplace(heap: Any, item: Any, /) -> Any:
    _check_list(heap)
    least = heap[0]
    _fill(heap, 0, item)
    return least


@implements(heapq.heappop)
def heappop(heap: Any, /) -> Any:
    _check_list(heap)
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


@implements(heapq.heapify)
def heapify(heap: Any, /) -> None:
    _check_list(heap)
    for top in range(len(heap) // 2 - 1, -1, -1):
        _fill(heap, top, heap[top])
