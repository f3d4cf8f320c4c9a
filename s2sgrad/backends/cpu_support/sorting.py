"""A stable merge sort."""

from typing import Any

import numpy as np

from s2sgrad.backends.cpu_support.basics import kernel
from s2sgrad.backends.cpu_support.scans import lanes

__all__ = ["stable_argsort"]


@kernel()
def stable_argsort(array: Any, axis: int) -> Any:
    result = np.empty(array.shape, np.int64)
    x, y = lanes(array, axis), lanes(result, axis)
    outer, length, inner = x.shape
    keys, order = np.empty((2, length), array.dtype), np.empty((2, length), np.int64)
    for i in range(outer):
        for k in range(inner):
            # NaNs are set aside first, so that the merges need one comparison for each element.
            count = 0
            for j in range(length):
                keys[0, count], order[0, count] = x[i, j, k], j
                count += x[i, j, k] == x[i, j, k]
            side = _merge_sort(keys, order, count)
            for j in range(count):
                y[i, j, k] = order[side, j]
            for j in range(length if count < length else 0):
                if x[i, j, k] != x[i, j, k]:
                    y[i, count, k] = j
                    count += 1
    return result


@kernel()
def _merge_sort(keys: Any, order: Any, count: int) -> int:
    """Sorts the start of row 0, merging from one row to the other. Gives the row it ends in."""
    side, width = 0, 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for place in range(start, stop):
                if left < middle and right < stop:
                    takes_right = keys[side, right] < keys[side, left]
                else:
                    takes_right = right < stop
                # Arithmetic, since a branch here would be mispredicted half of the time.
                taken = left + takes_right * (right - left)
                keys[1 - side, place] = keys[side, taken]
                order[1 - side, place] = order[side, taken]
                right += takes_right
                left += 1 - takes_right
        side, width = 1 - side, 2 * width
    return side
