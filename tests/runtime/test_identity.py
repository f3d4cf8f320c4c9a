"""A plain call returns the caller's own rows and objects, and writes only the items it changes."""

import dataclasses
import threading
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
from numba.typed import List

import s2sgrad as sg

interpreted = sg.differentiate(target="numpy")


def first_above(table, level):
    for row in table:
        if row[0] > level:
            return row
    return table[0]


def largest(table, level):
    return max(table, key=lambda row: row[1] * level)


@pytest.mark.parametrize("f", [first_above, largest])
def test_a_row_that_the_data_chose_is_a_view(f, target):
    table = np.arange(24.0).reshape(8, 3)
    expected = table.copy()
    f(expected, 4.0)[2] = -1
    sg.differentiate(f, target=target)(table, 4.0)[2] = -1
    np.testing.assert_array_equal(table, expected)


@dataclasses.dataclass
class Candidate:
    energy: float
    position: np.ndarray


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("f", [lambda xs, k: xs[k], lambda xs, k: min(xs, key=lambda x: x.energy)])
def test_an_object_that_the_data_chose_is_itself(f, count):
    candidates = [Candidate((k - 2.0) ** 2, np.ones(3)) for k in range(count)]
    assert interpreted(f)(candidates, 2) is candidates[2]


def fills(out, key, meet):
    meet()
    out[key] = 1.5


def sets(out, key, meet):
    meet()
    setattr(out, key, 1.5)


def appends(out, key, meet):
    meet()
    out.append(1.5 * key)


@pytest.mark.parametrize(
    ("f", "make", "keys"),
    [
        (fills, lambda: [0.0] * 3, [0, 2]),
        (fills, lambda: [0.0] * 40, [0, 39]),
        (fills, lambda: {"a": 0.0, "b": 0.0}, "ab"),
        (fills, dict, "ab"),
        (sets, lambda: SimpleNamespace(a=0.0), "ab"),
        (appends, lambda: [0.0], [1, 1]),
    ],
)
def test_threads_keep_one_anothers_items(f, make, keys):
    """Both calls have read the container before either writes to it."""
    ours, expected, barrier = make(), make(), threading.Barrier(2, timeout=120)
    for key in keys:
        f(expected, key, int)
    threads = [threading.Thread(target=interpreted(f), args=(ours, k, barrier.wait)) for k in keys]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert ours == expected


def moves_to_the_end(d):
    d["a"] = d.pop("a") + 1
    del d["b"]


def shrinks(xs):
    xs.pop(0)
    xs[0] = -xs[0]


@pytest.mark.parametrize(
    ("f", "make"),
    [
        (moves_to_the_end, lambda: {"a": 1.0, "b": 2.0, "c": 3.0}),
        (moves_to_the_end, lambda: OrderedDict(a=1.0, b=2.0, c=3.0)),
        (shrinks, lambda: [0.0, 0.0, 2.0]),
        (shrinks, lambda: [0.0] * 30),
        (shrinks, lambda: List([0.0, 0.0, 2.0])),
    ],
)
def test_order_and_signs_of_zero_are_written(f, make):
    ours, expected = make(), make()
    interpreted(f)(ours)
    f(expected)
    assert repr(ours) == repr(expected)
