"""New arrays, grids, indices, and what indices choose."""

import numpy as np

from support.library.rows import row


def constant_arrays(a, x):
    size = len(a)
    square = np.zeros((size, size), order="F") + np.ones(size) + np.eye(size, k=1)
    blank = np.empty_like(a)
    blank[:] = np.zeros_like(a) + np.ones_like(a) * a
    return (square + np.identity(size)) @ blank, np.full_like(a, x, order="F")


def windowed(v):
    size = len(v)
    return v * np.hanning(size) + np.hamming(size), v * np.blackman(size) + np.bartlett(size)


def triangles(a):
    size = len(a)
    return (
        a[np.tril_indices(size, -1)] * a[np.triu_indices(size, 1)],
        a[np.tril_indices_from(a)] * a[np.triu_indices_from(a)],
        a[np.diag_indices(size)] * a[np.diag_indices_from(a)],
    )


def round_trip(a):
    rows, columns = np.unravel_index(np.flatnonzero(a > 0), a.shape)
    return a[rows, columns], np.ravel_multi_index((rows, columns), a.shape, order="F")


def after_puts(a, v):
    b = a.copy()
    np.put(b, [1, -2, 1, 4], v)
    b.put(40, v[0] ** 2, mode="wrap")
    np.put_along_axis(b, (a[:, :1] > 0) * 2, a[:, -1:] ** 2, 1)
    return b


def after_masks(a, v):
    b = a.copy()
    np.putmask(b, a > 0.3, v)
    np.place(b, a < -0.3, v)
    return b


ROWS = [
    row(
        (
            np.zeros,
            np.ones,
            np.eye,
            np.identity,
            np.empty_like,
            np.zeros_like,
            np.ones_like,
            np.full_like,
        ),
        "mn",
        "",
        call=constant_arrays,
    ),
    row(
        (np.linspace, np.arange),
        "n",
        "",
        call=lambda v, x: (np.linspace(v, x, 4, retstep=True, axis=1), np.arange(x, x + 2.2, 0.5)),
    ),
    row(
        (np.logspace, np.geomspace),
        "n",
        "",
        call=lambda v, x: (np.logspace(0, v, 3, base=x), np.geomspace(-v, -x, 4)),
        low=0.5,
        high=2.0,
    ),
    row(np.meshgrid, "m", "n", "2"),
    row(
        (np.mgrid, np.ogrid),
        "",
        call=lambda x: (np.mgrid[0:x:3j, :2], np.ogrid[:3, x : x + 0.9 : 0.5]),
    ),
    row(
        (np.fromfunction, np.indices, np.fromiter),
        "mn",
        call=lambda a: (
            np.fromfunction(lambda i, j: a * i + j, a.shape) * np.indices(a.shape),
            np.fromiter((r @ r for r in a), float),
        ),
    ),
    row(np.vander, N=4),
    row((np.hanning, np.hamming, np.blackman, np.bartlett), call=windowed),
    row(
        (
            np.tril_indices,
            np.triu_indices,
            np.diag_indices,
            np.tril_indices_from,
            np.triu_indices_from,
            np.diag_indices_from,
        ),
        "nn",
        call=triangles,
    ),
    row((np.unravel_index, np.ravel_multi_index, np.flatnonzero), "mn", call=round_trip),
    row(
        (np.nonzero, np.argwhere, np.where, np.ix_),
        "mn",
        call=lambda a: (
            np.where(a > 0, a, a * a)[np.nonzero(a < 0.5)],
            np.argwhere(a > 0),
            a[np.ix_([0, -1], a[0] > 0)],
        ),
    ),
    row(
        (np.take, np.take_along_axis),
        "mn",
        call=lambda a: (
            np.take(a, [[1, 90]], mode="clip"),
            np.take_along_axis(a, (a > 0) * 2, 0),
        ),
    ),
    row((np.put, np.put_along_axis, ".put"), "mn", "3", call=after_puts),
    row((np.putmask, np.place), "mn", "3", call=after_masks),
    row(
        (np.choose, ".choose"),
        "3n",
        call=lambda a: (np.choose((a[0] > 0) * 2, a), (a > 0).choose(a[1], 0.5)),
    ),
    row(
        (np.compress, np.extract, ".compress"),
        "mn",
        call=lambda a: (np.compress(a[0] > 0, a, 1), np.extract(a > 0, a), a.compress([0, 1])),
    ),
    row(
        np.apply_along_axis,
        "mn2",
        call=lambda a: np.apply_along_axis(lambda line, k: line[:k] * line.sum(), 1, a, 2),
    ),
]
