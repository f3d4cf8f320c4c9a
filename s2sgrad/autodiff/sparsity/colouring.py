"""Gives different colours to columns that share a row."""

from typing import Any

import numpy as np

# While searching, a band this much wider than its fullest known row is coloured by position.
_BAND_SLACK = 8


def colour(rows: Any, columns: Any, shape: tuple[int, int], *, is_whole: bool) -> Any:
    """For entries in order by rows and then by columns.

    Unless they are all the entries, the colours are spread evenly, so that probes find the most.
    """
    if not len(rows):
        return np.zeros(shape[1], np.int64)
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    counts = np.diff(firsts, append=len(rows))
    width = int((columns[firsts + counts - 1] - columns[firsts]).max()) + 1
    if width <= counts.max() + _BAND_SLACK * (not is_whole):
        return np.arange(shape[1]) % width
    spread = 1 if is_whole else counts.max()
    return _greedy(rows, columns, shape, np.random.default_rng(0).integers(spread, size=shape[1]))


def _greedy(rows: Any, columns: Any, shape: tuple[int, int], wishes: Any) -> Any:
    """Each column in turn takes the colour that it wishes for, or else the first that is free."""
    by_column = rows[np.argsort(columns, kind="stable")].tolist()
    counts = np.bincount(columns, minlength=shape[1])
    taken, colours, start = [0] * shape[0], [], 0  # A bit for each colour.
    for count, wish in zip(counts.tolist(), wishes.tolist(), strict=True):
        own, start, used = by_column[start : start + count], start + count, 0
        for row in own:
            used |= taken[row]
        free = ~used & 1 << wish or ~used & used + 1
        for row in own:
            taken[row] |= free
        colours.append(free.bit_length() - 1)
    return np.array(colours, np.int64)
