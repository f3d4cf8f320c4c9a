"""What a loop reads of the array that it fills is taped only if it may be overwritten."""

import random
import re

import numpy as np
import pytest
from support.checker import assert_close, check, sample

import s2sgrad as sg


def substitution(a, b):
    x = np.zeros(len(b))
    for i in range(len(b)):
        x[i] = (b[i] - a[i, :i] @ x[:i]) / (3 + a[i, i])
    return np.sum(x**2)


def cholesky(a, b):
    lower = np.zeros(a.shape)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j] - lower[i, :j] @ lower[j, :j]
            lower[i, j] = np.sqrt(rest + 30) if i == j else rest * b[j]
    return np.sum(np.sin(lower))


def by_diagonals(a, b):
    table = np.diag(b)
    for span in range(1, len(b)):
        for i in range(len(b) - span):
            j = i + span
            table[i, j] = a[i, j] * (table[i, i:j] @ table[i + 1 : j + 1, j])
    return np.sum(table)


@pytest.mark.parametrize("function", [substitution, cholesky, by_diagonals])
def test_slices_that_stay_are_not_taped(function, target):
    check(function, sample(7, 7), sample(7), target=target, wrt=(0, 1))
    source = sg.differentiate(function, target="numpy").grad.source(sample(7, 7), sample(7))
    assert not re.search(r"tape\w*\[[^\]]*:", source)


PROGRAM = """
def f(x, n):
    a, total = np.sin(x), 0.0
    for i in {outer}:
        {before}
        for j in {inner}:
            {first}
            if {test}:
                {second}
        {after}
    return total + np.sum(a * x)
"""


def program(seed):
    """Loops that read and write an 8 by 8 array at positions near their counters."""
    draw = random.Random(seed)
    pick = draw.choice

    def place(*counters):
        return pick([*counters, *counters, *(f"{x} {y} 1" for x in counters for y in "+-"), "3"])

    def read(*counters):
        line = pick([place(*counters), f":{place(*counters)}", f"{place(*counters)}:"])
        return f"np.sum(a[{', '.join(draw.sample([line, place(*counters)], 2))}] ** 2)"

    usual = pick(["i, j", "j, i", "i, j + 1", "i + 1, j", "i, i", "i, j:", "i, 7 - j"])

    def statement(*counters):
        other = f"{place(*counters)}, {place(*counters)}"
        target = pick([usual, usual, usual, other]) if "j" in counters else other
        write = f"a[{target}] {pick(['=', '=', '+='])} np.sin({read(*counters)})"
        return pick([write, write, f"total += np.cos({read(*counters)})"])

    ranges = ["range(1, n)", "range(n - 1, 0, -1)", "range(1, n, 2)"]
    return PROGRAM.format(
        outer=pick(ranges),
        inner=pick([*ranges, "range(1, i)", "range(i, n)", "range(i, 0, -1)"]),
        test=pick(["i == j", "i > j", "x[i, j] > 0", "j < 3"]),
        first=statement("i", "j"),
        second=pick([statement("i", "j"), f"{statement('i', 'j')}; {statement('i', 'j')}"]),
        before=pick(["pass", "pass", statement("i")]),
        after=pick(["pass", "pass", statement("i")]),
    )


@pytest.mark.parametrize("seed", range(40))
def test_reverse_mode_agrees_with_forward_mode(seed):
    f = sg.differentiate(sg.from_source(program(seed), {"np": np}), target="numpy", cache=False)
    x, direction = sample(8, 8), sample(8, 8, seed=1)
    assert_close(np.sum(f.grad(x, 7) * direction), f.jvp(x, direction, 7)[1], 1e-9, floor=1)
