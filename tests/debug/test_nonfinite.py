import math

import numpy as np
import pytest

import s2sgrad as sg
from s2sgrad import nn


def masked_then_divided(x):
    safe = np.where(x > 0, np.log(x), 0.0)
    ratio = safe / (x - 2)  # value: divide
    return ratio.sum()


def overwritten_then_rooted(x):
    table = np.empty(len(x))
    for i in range(len(x)):
        table[i] = 1 / x[i]
    table[1] = 0.0
    table[2] += math.sqrt(x[0])  # value: sqrt
    return table.sum()


def steep(x):
    best = -np.inf
    for each in x:
        best = max(best, each)
    return best + np.sqrt(np.abs(x) + x[1]).sum()  # gradient: sqrt


def helper(v):
    return np.exp(v)  # value: exp


def overflowing(x):
    h = x[2]
    for step in range(9):
        late = np.log(6.0 - step + 0 * h)
        h = helper(h) + late
    return h


def through_a_product(x):
    scaled = np.arccos(x)  # value: arccos
    return np.outer(scaled, x) @ x


def scattered(x):
    bins = np.zeros(2)
    logs = np.log(x + 1)  # value: log
    np.add.at(bins, np.array([0, 0, 1, 1, 0]), logs)
    return bins[0]


def with_a_constant(x):
    return np.where(x > 3, np.nan, x).sum()  # value: constant


def descend(v, depth):
    if depth == 0:
        return np.log(v)  # value: log
    return 2 * descend(v - 1, depth - 1)


def recursive(x):
    return descend(x[4], int(x[4]))


def beside_a_mask(x):
    mask = np.where(x > 2, -np.inf, 0.0)
    return nn.softmax(mask + np.sqrt(x))[2]  # value: sqrt


def in_one_row(x):
    unused = np.log(x)
    rows = np.stack([unused, np.arccos(x)])  # value: arccos
    return rows.sum(1)[1] + (rows @ np.outer(x, x))[1, 0]


def times_a_constant(x):
    return (x * np.nan).sum()  # value: constant


def steep_power(x):
    return np.sum((x + 1) ** 0.3)  # gradient: power


X = np.array([-1.0, 0.0, 2.0, 3.0, 4.0])


@pytest.mark.parametrize(
    "function",
    [
        masked_then_divided,
        overwritten_then_rooted,
        steep,
        overflowing,
        through_a_product,
        scattered,
        with_a_constant,
        recursive,
        beside_a_mask,
        in_one_row,
        times_a_constant,
        steep_power,
    ],
)
def test_the_line_with_the_comment_is_blamed(function, target):
    found = sg.find_nonfinite(sg.differentiate(function, target=target))(X)
    assert found.text.endswith(f"# {found.reaches}: {found.operation}")
    assert found.in_derivative == (found.reaches == "gradient")
    assert found.file == __file__
    assert f"line {found.line}" in str(found)


def test_what_never_reaches_the_result_is_not_blamed(target):
    def harmless(x):
        return np.where(x > 0, np.sqrt(x), 0.0).sum() + nn.softmax(np.where(x > 0, x, -np.inf))[2]

    assert sg.find_nonfinite(sg.differentiate(harmless, target=target))(X) is None


def test_an_argument_is_named(target):
    def f(x, data):
        return x * data[0]

    search = sg.find_nonfinite(sg.differentiate(f, target=target, fastmath=True))
    assert search(1.0, np.array([1.0, np.nan])) is None
    found = search(1.0, np.array([np.nan, 1.0]))
    assert (found.operation, found.line) == ("argument data", f.__code__.co_firstlineno)


def test_the_gradient_is_the_one_that_wrt_names():
    def f(a, b):
        return a + math.sqrt(b)

    assert sg.find_nonfinite(f)(1.0, 0.0) is None
    assert "gradient at the derivative of sqrt" in str(sg.find_nonfinite(f, "b")(1.0, 0.0))
