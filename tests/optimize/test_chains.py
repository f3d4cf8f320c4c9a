"""Loops that look as if their order were free, and are not."""

import numpy as np
import pytest
from support.checker import check, sample


def total_read_a_pass_later(x):
    running = result = 0.0
    for i in range(len(x) - 1, -1, -1):
        previous = 0.0
        for j in range(len(x)):
            result += previous**2
            previous = running
            running += x[i] * x[j - 1]
    return result


def one_array_in_two_channels(x):
    a = x.copy()
    for i in range(len(x) - 1, -1, -1):
        b = a.copy()
        for j in range(len(x)):
            a[i] += 0.3 * b[j]
            b[j] = 0.0
    return np.sum(np.arange(len(a)) * a**2)


def additions_that_are_discarded(x):
    a = np.zeros(len(x) + 1)
    for i in range(len(x)):
        b = a.copy()
        b[i] += x[i]
        b[i + 1] -= x[i]
        if x[i] > 0:
            a = b
    return np.sum(np.arange(len(a)) * a**2)


@pytest.mark.parametrize(
    "function", [total_read_a_pass_later, one_array_in_two_channels, additions_that_are_discarded]
)
def test_the_order_is_kept(function, target):
    check(function, sample(7), target=target, order=1)
