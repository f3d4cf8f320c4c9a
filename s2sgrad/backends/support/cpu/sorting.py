"""A quicksort that goes only as far as the ranks asked for.

Elements compare by value and then by position, so it is stable and repeats cost nothing extra.
"""

from typing import Any

import numpy as np

from s2sgrad.backends.support.cpu.basics import kernel
from s2sgrad.backends.support.cpu.scans import around_axis

__all__ = ["ranked", "stable_argsort"]


@kernel()
def stable_argsort(array: Any, axis: int) -> Any:
    result = np.empty(array.shape, np.int64)
    _rank(around_axis(array, axis), around_axis(result, axis), False)
    return result


@kernel()
def ranked(array: Any, ranks: Any, axis: int) -> Any:
    result = ranks.copy()
    _rank(around_axis(array, axis), around_axis(result, axis), True)
    return result


@kernel()
def _rank(x: Any, y: Any, holds_ranks: bool) -> None:
    """Fills `y` with positions in `x`: for the ranks that it holds, or else for all in order."""
    outer, length, inner = x.shape
    keys, places = np.empty(length, x.dtype), np.empty(length, np.int64)
    is_final = np.empty(length, np.bool_)
    for i in range(outer):
        for k in range(inner):
            is_sorted = True
            for j in range(length):
                keys[j], places[j], is_final[j] = x[i, j, k], j, False
                is_sorted &= x[i, max(j - 1, 0), k] <= keys[j]
                if keys[j] != keys[j]:
                    # As an infinity beyond the end, NaN needs no comparison of its own.
                    keys[j], places[j] = np.inf, j + length
            for j in range(y.shape[1]):
                rank = y[i, j, k] if holds_ranks else j
                if not (is_sorted or is_final[rank]):
                    _select(keys, places, is_final, rank)
                y[i, j, k] = places[rank] - length * (places[rank] >= length)


@kernel()
def _select(keys: Any, places: Any, is_final: Any, rank: int) -> None:
    """Partitions the unsorted stretch around `rank` until that element is a pivot."""
    low = high = rank
    while low > 0 and not is_final[low - 1]:
        low -= 1
    while high + 1 < len(keys) and not is_final[high + 1]:
        high += 1
    while not is_final[rank]:
        # A pivot chosen by a hash, so that no common pattern takes quadratic time.
        chosen = low + ((low + high + 1) * 0x9E3779B1 >> 8) % (high - low + 1)
        pivot, pivot_place = keys[chosen], places[chosen]
        keys[chosen], places[chosen] = keys[high], places[high]
        split = low
        for j in range(low, high):
            # Every element is swapped, since a branch would be mispredicted half of the time.
            key, place = keys[j], places[j]
            keys[j], places[j] = keys[split], places[split]
            keys[split], places[split] = key, place
            split += (key < pivot) | ((key == pivot) & (place < pivot_place))
        keys[high], places[high] = keys[split], places[split]
        keys[split], places[split], is_final[split] = pivot, pivot_place, True
        if split < rank:
            low = split + 1
        else:
            high = split - 1
