"""Shapes, joining, creation and products: dtypes, sharing of memory, errors and emitted code."""

import numpy as np
import pytest
from support.checker import check_value, sample

import s2sgrad as sg


def test_joining_promotes_as_numpy_does():
    def joined(single, whole):
        return (
            np.concatenate((single, 1.0), axis=None),
            np.concatenate((single, [1.0])),
            np.hstack((single, whole)),
            np.r_[single, 1.0],
            np.r_[whole, 1],
            np.stack((single, single), dtype=float),
            np.append(whole, 0.5),
            np.insert(whole, 1, 2.7),
            np.pad(whole, 1, constant_values=1.5),
        )

    check_value(joined, sample(5).astype(np.float32), np.arange(5, dtype=np.int32), target="numpy")


def test_products_keep_narrow_dtypes():
    def products(single, whole):
        flags = whole > 3
        return (
            np.einsum("ij,ij->i", single, single),
            np.einsum("ij->j", whole),
            np.einsum("ij,kj", flags, flags),
            np.tensordot(whole, whole, (0, 0)),
            np.dot(single, 2.0),
            np.cross(whole[:, :3], whole[:, 2:5]),
            np.tril(flags),
        )

    whole = np.arange(30, dtype=np.int32).reshape(5, 6)
    check_value(products, sample(5, 6).astype(np.float32), whole, target="numpy")


def test_cross_products_in_the_plane():
    """NumPy 2.5 has dropped them, but programs for earlier versions keep working."""
    cross = sg.differentiate(lambda a, b: np.cross(a, b), target="numpy")
    assert cross(np.array([1, 2]), np.array([3, 4])) == -2
    assert cross(np.array([1, 2]), np.array([3, 4, 5])).tolist() == [10, -5, -2]


def test_copies_never_share_memory():
    def overwritten(a):
        for copy in (np.tile(a, 1), np.roll(a, 0), np.pad(a, 0), np.repeat(a, 1, 0), np.stack(a)):
            copy[0] = 0.0
        for copy in (np.take(a, 0, 0), np.meshgrid(a[0])[0], np.einsum("ij,->ij", a, 1.0)):
            copy[0] = 0.0
        a.flat[:3][0] = 0.0
        return a

    check_value(overwritten, sample(5, 6), target="numpy")


def test_views_see_later_writes():
    def seen(a):
        windows = np.lib.stride_tricks.sliding_window_view(a, 2, axis=0)
        wide, band = np.broadcast_to(a[1], (2, 5)), np.diagonal(a, -1)
        np.einsum("ii->i", a)[:] += 1.0
        np.split(np.rot90(a), [2])[1][...] *= 2.0
        return windows * 1, wide * 1, band * 1

    check_value(seen, sample(5, 5), target="numpy")


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_padding_wider_than_the_array(mode):
    check_value(lambda a: np.pad(a, ((2, 3), (13, 7)), mode), sample(1, 5), target="numpy")


def test_einsum_forms():
    def sums(a, b):
        return (
            np.einsum(a, [..., 0], b, [1, 0], [1, ...]),
            np.einsum("jB, aj", a.T, b, optimize="greedy"),
            np.einsum("ij,kj->ik", a, b[:, :1]),
        )

    check_value(sums, sample(5, 6), sample(7, 6), target="numpy")


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda a: np.concatenate((a, a[:, :1])), ValueError),
        (lambda a: np.concatenate((a, a), dtype=int), TypeError),
        (lambda a: np.split(a, 2), ValueError),
        (lambda a: np.moveaxis(a, 2, 0), np.exceptions.AxisError),
        (lambda a: np.diagonal(a).fill(0.0), ValueError),
        (lambda a: np.tensordot(a, a[:1], (0, 0)), ValueError),
        (lambda a: np.einsum("ii", a), ValueError),
        (lambda a: np.take(a, 30), IndexError),
        (lambda a: np.pad(a, 1, "median"), sg.UnsupportedError),
        (lambda a: a.view(np.int64), sg.UnsupportedError),
        (lambda a: np.squeeze(a[0, 5 * (a[0, 0] > 0) :]), sg.UnsupportedError),
    ],
)
def test_errors(call, error):
    with pytest.raises(error):
        sg.differentiate(call, target="numpy")(sample(5, 6, low=0.1))


@pytest.mark.parametrize(
    ("product", "calls"),
    [
        (lambda a: a @ a.mT, 1),
        (lambda a: np.einsum("bti,btj->ij", a, a), 1),
        (lambda a: np.einsum("bij,bj->bi", a, a[:, 0]), 0),
        (lambda a: np.einsum("ij,kj,k->i", a[0], a[1], a[2, :, 0]), 0),
    ],
)
def test_only_products_of_matrices_are_calls(product, calls):
    source = sg.differentiate(product, target="cpu").source(sample(5, 6, 7))
    assert source.count(" multiply_matrices(") == calls
