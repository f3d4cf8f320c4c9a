"""Shapes, views, joining and rearranging."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support.library.rows import row


def write_through_flat(a, v):
    b = a.copy()
    b.T.flat[1::4] = v
    return b, b.flat[::2], sum(x * x for x in a.flat)


def filled(a, x):
    b, c = np.empty(a.shape), np.full(a.shape, x)
    b.view().fill(x * x)
    np.copyto(c, a, where=a > 0)
    return b, c


def with_diagonal(a, v):
    b = a.copy()
    seen = np.diagonal(b)
    np.fill_diagonal(b, v)
    return b, seen


ROWS = [
    row(
        (np.shape, np.ndim, np.size, np.result_type, ".shape", ".ndim", ".size", ".nbytes"),
        "mn",
        call=lambda a: (
            a * (np.shape(a)[0] + np.ndim(a) + np.size(a, 1) + a.shape[1] + a.ndim + a.size),
            np.result_type(a, np.float32).itemsize + a.nbytes,
        ),
    ),
    row(
        (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray),
        "mn",
        call=lambda a: (
            np.array([a, np.asarray(a) * np.asanyarray(a)]),
            np.ascontiguousarray(a.T),
            np.asfortranarray(a),
        ),
    ),
    row(
        (np.astype, np.copy, ".astype", ".copy", ".itemsize"),
        call=lambda v: (np.astype(v, float), np.copy(v), v.astype(bool), v.copy() * v.itemsize),
    ),
    row((".item", ".tolist"), "m2", call=lambda a: (a.item(-1), np.array(a.tolist()))),
    row(".flat", "mn", "3", call=write_through_flat),
    row((".fill", ".view", np.empty, np.full, np.copyto), "mn", "", call=filled),
    row(
        (np.reshape, np.ravel, ".reshape", ".ravel", ".flatten"),
        "m4",
        call=lambda a: (np.reshape(a, (2, -1), "F"), np.ravel(a), a.reshape(-1, 2), a.flatten("F")),
    ),
    row(
        (np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, ".transpose", ".T"),
        "mn2",
        call=lambda a: (
            np.transpose(np.swapaxes(a, 0, -1), (1, 0, 2)).T,
            np.rollaxis(np.moveaxis(a, (0, 1), (-1, 0)), 2).transpose(1, 0, 2),
        ),
    ),
    row(
        (np.matrix_transpose, np.linalg.matrix_transpose, ".mT", np.squeeze, np.expand_dims),
        "m1n",
        call=lambda a: (
            np.squeeze(np.matrix_transpose(a)),
            np.expand_dims(np.linalg.matrix_transpose(a), (3, 0)).mT,
        ),
    ),
    row(
        (np.atleast_1d, np.atleast_2d, np.atleast_3d),
        "n",
        "",
        call=lambda v, x: (np.atleast_1d(x), np.atleast_2d(v, x), np.atleast_3d(v)),
    ),
    row(
        (np.flip, np.flipud, np.fliplr, np.rot90),
        "mn",
        call=lambda a: (np.flip(a) * np.flipud(a) + np.fliplr(a), np.rot90(a, -1)),
    ),
    row(
        (np.array_split, np.split, np.unstack),
        "2n",
        call=lambda a: (np.array_split(a[0], 4), np.split(a, [1, -2], 1), np.unstack(a)),
    ),
    row(
        (np.hsplit, np.vsplit, np.dsplit),
        "2n2",
        call=lambda a: (np.hsplit(a, 2), np.vsplit(a, 2), np.dsplit(a, [1])),
    ),
    row(
        (np.broadcast_to, np.broadcast_arrays, np.broadcast_shapes),
        "m1",
        "n",
        call=lambda a, v: (
            np.broadcast_to(v, np.broadcast_shapes(a.shape, v.shape)),
            np.broadcast_arrays(a, v),
        ),
    ),
    row(sliding_window_view, "mn", window_shape=(2, 3)),
    row(
        (np.concatenate, np.append),
        "mn",
        "kn",
        call=lambda a, b: (np.concatenate((a, b, a)), np.append(np.concatenate(a), b)),
    ),
    row(
        (np.stack, np.dstack, np.column_stack),
        "n",
        "n",
        call=lambda v, w: (np.stack([v, w], -1), np.dstack((v, w)), np.column_stack([w, v])),
    ),
    row(
        (np.vstack, np.hstack),
        "mn",
        call=lambda a: (np.vstack([r * r for r in a]), np.hstack([r[:k] for k, r in enumerate(a)])),
    ),
    row(np.block, "mn", "", call=lambda a, x: np.block([[a, a[:, :1]], [a[0], x]])),
    row(
        (np.r_, np.c_),
        "n",
        "",
        call=lambda v, x: (np.r_[x, v, 0:x:3j, 1], np.c_[v, v * x], np.r_["0,2", v, v]),
    ),
    row(
        (np.tile, np.repeat, np.resize),
        "m3",
        call=lambda a: (
            np.tile(a, 2),
            a.repeat(2, 0),
            np.repeat(a, [2, 0, 1], 1),
            np.resize(a, 20),
        ),
    ),
    row(np.roll, "mn", call=lambda a: (np.roll(a, 8), np.roll(a, (1, -2), (0, 1)))),
    row(
        np.pad,
        "m2",
        "",
        call=lambda a, x: (np.pad(a, (1, 2), constant_values=x), np.pad(a, (3, 7), "reflect")),
    ),
    row(
        (np.insert, np.delete),
        "n",
        "2",
        call=lambda v, w: (np.insert(v, [3, 1], w), np.insert(v, 1, w), np.delete(v, [0, -2])),
    ),
    row(
        (np.diag, np.diagflat, np.trace, np.linalg.trace, np.linalg.diagonal),
        "mn",
        call=lambda a: (
            np.diag(np.diag(a, 1), -1),
            np.diagflat(np.linalg.diagonal(a)) * np.trace(a, -1) + np.linalg.trace(a),
        ),
    ),
    row((np.fill_diagonal, np.diagonal), "mn", "3", call=with_diagonal),
    row(
        (np.tril, np.triu, np.tri),
        "mn",
        call=lambda a: (np.tril(a, 1), np.triu(a) + np.tri(*a.shape, -1)),
    ),
]
