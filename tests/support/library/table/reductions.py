"""Reductions, scans, sorting and the methods of ufuncs."""

import numpy as np

from support.library.rows import row


def sums(a, b):
    return np.sum(a, axis=0), np.sum(a, -1, keepdims=True, where=b > 0), np.sum(b, initial=2.0)


def extremes(a):
    return np.max(a, axis=1), np.amin(a, keepdims=True), np.ptp(a, 0), np.argmax(a, 0), a.argmin()


def sorted_in_place(a):
    b, c = a.copy(), a.copy()
    b[:, 1:].sort(axis=0)
    c.partition(0)
    return b, c[:, 0]


def applied_at(x, y):
    result, places = x.copy(), np.arange(len(y)) // 2
    np.subtract.at(result, places, y)
    np.multiply.at(result, places, y)
    return result


ROWS = [
    row(np.sum, "mn", "mn", call=sums),
    row(
        (np.max, np.amax, np.min, np.amin, np.ptp, np.argmax, np.argmin),
        "mn",
        call=extremes,
        compiled=True,
    ),
    row(np.min, "mn", "", call=lambda a, low: np.min(a, 0, initial=low, where=a > -0.5)),
    row(np.mean, "mnk", call=lambda a: (np.mean(a, (0, -1)), a.mean(1, where=a > -0.9))),
    row(
        (np.any, np.all, np.count_nonzero),
        "mn",
        call=lambda a: (a * np.any(a > 0.7, 0), np.all(a < 0.9, 1), np.count_nonzero(a > 0)),
    ),
    row(
        (np.prod, np.cumprod, np.cumsum),
        "mn",
        call=lambda a: (np.prod(a), a.prod(0), np.cumprod(a, 1), np.cumsum(a, 0)),
        compiled=True,
    ),
    row(
        (np.cumulative_sum, np.cumulative_prod),
        call=lambda x: (np.cumulative_sum(x, include_initial=True), np.cumulative_prod(x)),
    ),
    row(
        (np.sort, np.argsort, np.searchsorted),
        "mn",
        "k",
        call=lambda a, x: (np.sort(a, 0), np.argsort(a), np.searchsorted(np.sort(x), a, "right")),
        compiled=True,
    ),
    row((".sort", ".partition"), "mn", call=sorted_in_place),
    row(
        (np.partition, np.argpartition),
        "mn",
        call=lambda a: (np.partition(a, -2)[:, -2], np.argpartition(a, 1, axis=0)[1]),
    ),
    row(
        (np.lexsort, np.digitize),
        "n",
        "n",
        call=lambda x, y: x[np.lexsort((x, x > 0))] * np.digitize(y, [0.5, 0.0, -0.5]),
    ),
    row(
        ".reduce",
        "mn",
        call=lambda a: (np.maximum.reduce(a), np.divide.reduce(a, 1), np.hypot.reduce(a, None)),
        low=0.5,
    ),
    row(".accumulate", "mn", call=lambda a: (np.maximum.accumulate(a, 1), np.add.accumulate(a))),
    row(".reduceat", "mn", call=lambda a: np.add.reduceat(a, [0, 3, 1, 4], axis=1)),
    row(".outer", "m", "nk", call=lambda x, a: np.subtract.outer(x, a)),
    row(".at", "n", "n", call=applied_at),
]
