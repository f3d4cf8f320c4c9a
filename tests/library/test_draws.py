"""Generators advance as in one plain call, and draws have NumPy's types and errors."""

import numpy as np
import pytest
from support.checker import assert_close, check_value, sample

import s2sgrad as sg


def walk(x, rng):
    position = x
    for _ in range(len(x)):
        position = np.sin(rng.normal(position, 0.5 + x * x))
    return np.sum(position * rng.permutation(x))


CALLS = {
    "value": lambda f, x, rng: f(x, rng),
    "grad": lambda f, x, rng: f.grad(x, rng),
    "vjp": lambda f, x, rng: f.vjp(x, rng)[1](1.0),
    "hvp": lambda f, x, rng: f.hvp(x, x, rng),
    "jacobian": lambda f, x, rng: sg.jacobian(f, mode="forward")(x, rng),
}


@pytest.mark.parametrize(
    ("name", "target"), [*((name, "numpy") for name in CALLS), ("grad", "cpu")]
)
def test_a_generator_advances_as_in_one_plain_call(name, target):
    x, ours, theirs = sample(5), np.random.default_rng(1), np.random.default_rng(1)
    result = CALLS[name](sg.differentiate(walk, target=target), x, ours)
    value = walk(x, theirs)
    assert ours.bit_generator.state == theirs.bit_generator.state

    def repeatable(x, _):
        return walk(x, np.random.default_rng(1))

    same = sg.differentiate(repeatable, target="numpy")
    assert_close(result, value if name == "value" else CALLS[name](same, x, None))


def test_types_and_out():
    def draws(x):
        rng = np.random.default_rng(0)
        rng.standard_normal(out=x[1:])
        singles = rng.normal(), rng.poisson(), rng.integers(5), rng.choice(5), rng.choice(x)
        return *singles, rng.random(2, np.float32), rng.integers(1, [4, 9], dtype=np.int32)

    check_value(draws, sample(5), target="numpy")
    ours = sg.differentiate(draws, target="numpy")(sample(5))
    assert list(map(type, ours)) == list(map(type, draws(sample(5))))


@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda x, rng: rng.normal(0, -x), ValueError),
        (lambda x, rng: rng.normal([x, x], 1, 3), ValueError),
        (lambda x, rng: rng.uniform(x, 0), ValueError),
        (lambda x, rng: rng.uniform(x, np.inf), OverflowError),
        (lambda x, rng: x * rng.beta(-1, 1), ValueError),
        (lambda x, rng: rng.beta(x, 1), sg.UnsupportedError),
        (lambda x, rng: rng.gamma(x), sg.UnsupportedError),
    ],
)
def test_errors(draw, error):
    with pytest.raises(error):
        sg.differentiate(draw, target="numpy").grad(1.5, np.random.default_rng(0))
