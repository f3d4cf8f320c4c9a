"""Guards that shorten a loop, with limits at the ends of the integers."""

import sys

import numpy as np
import pytest

import s2sgrad as sg


def up_to(x, limits):
    total, last = 0.0, limits[0]
    for i in range(len(x)):
        if i <= last:
            total += x[i]
    return total


def after(x, limits):
    total, last = 0.0, limits[0]
    for i in range(len(x)):
        if i > last:
            total += x[i]
    return total


def before(x, limits):
    total, last = 0.0, limits[0]
    for i in range(len(x)):
        if i + 2 < last:
            total += x[i]
    return total


@pytest.mark.parametrize("function", [up_to, after, before])
def test_no_limit_wraps_around(function):
    ours, x = sg.differentiate(function), np.arange(1.0, 10)
    for limit in (4, sys.maxsize, -sys.maxsize - 1):
        assert ours(x, np.array([limit])) == function(x, [limit])
