import re

import numpy as np
import pytest
from support.checker import assert_close, check, module_from, sample

import s2sgrad as sg


def diffuse(kappa, u, steps):
    u, spare = u.copy(), u.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(2, u.shape[1] - 1):
                across = kappa[i, j + 1] * u[i, j + 1] + u[i, j - 2] * u[i + 1, j + 1]
                spare[i, j] = 0.3 * (across + kappa[i - 1, j] * u[i - 1, j]) + 0.1 * u[i, j]
        u, spare = spare, u
    return u[1, 2] * u[-2, -2] + u[2, 3] * u[0, 0]


def weighted_line(u, weight):
    total = 0.0
    for i in range(2, len(u) - 1):
        total += weight * u[i + 1] * u[i - 2] * u[i]
    return total


def cube(u):
    total = 0.0
    for i in range(u.shape[0] - 1):
        for j in range(1, u.shape[1]):
            for k in range(u.shape[2] - 2):
                total += u[i + 1, j, k] * u[i, j - 1, k] * u[i, j, k + 2]
    return total


def test_a_gather_is_right_on_grids_with_and_without_an_interior():
    ours, reference = (sg.differentiate(diffuse, wrt=(0, 1), target=t) for t in ("cpu", "numpy"))
    assert "gap" in ours.grad.source(sample(5, 5), sample(5, 5), 3)
    for shape in [(5, 5), (5, 12), (6, 7), (11, 5), (9, 13)]:
        arguments = sample(*shape), sample(*shape, seed=1), 3
        assert_close(ours.grad(*arguments), reference.grad(*arguments))


def test_gathers_to_second_order_and_in_three_dimensions():
    check(diffuse, sample(8, 11), sample(8, 11, seed=1), 2, target="cpu", wrt=(0, 1))
    check(cube, sample(6, 7, 9), target="cpu")


@pytest.mark.parametrize("n", [3, 4, 5, 12])
def test_carries_are_paid_however_short_the_loop(n):
    check(weighted_line, sample(n), 0.7, target="cpu", wrt=(0, 1))


@pytest.mark.parametrize(
    ("function", "arguments"), [(weighted_line, (sample(40), 0.7)), (cube, (sample(9, 9, 40),))]
)
def test_the_adjoint_vectorises(function, arguments, tmp_path):
    source = sg.differentiate(function, target="cpu").grad.source(*arguments)
    kernel = getattr(module_from(tmp_path / "emitted.py", source), f"{function.__name__}_grad")
    assert np.isfinite(kernel(*arguments)).all()
    assert re.search(r"fmul[a-z ]* <\d+ x double>", kernel.inspect_llvm(kernel.signatures[0]))
