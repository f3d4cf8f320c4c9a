"""After two like calls, the next skips the general route. It must notice every difference."""

from dataclasses import dataclass

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg

SCALE, POWER, TABLE = 2.0, 2, sample(6)


@dataclass
class Weights:
    w: np.ndarray
    kind: str


def helper(x):
    return x


def model(weights, rest, k, shift=0.5):
    inner = helper(weights.w) * rest["x"] * TABLE + shift
    return SCALE * np.sum(inner**POWER) + (weights.w[k] if weights.kind == "indexed" else rest["y"])


def warmed(function, *arguments):
    for _ in range(2):
        function(*arguments)
    assert function._fast_path(arguments) is not NotImplemented
    return function


W, X = sample(6, seed=1), sample(6, seed=2)
USUAL = Weights(W, "indexed"), {"x": X, "y": 1.0}, 2


def test_other_arguments():
    f = sg.differentiate(model, target="cpu")
    others = [
        sample(12)[::2],
        X.astype(np.float32),
        X.astype(">f8"),
        X[:1],
        np.arange(6),
        3.0,
        list(X),
    ]
    for arguments in [
        *((USUAL[0], {"x": each, "y": 1.0}, 2) for each in others),
        (Weights(W, "plain"), *USUAL[1:]),
        (USUAL[0], {"y": 1.0, "x": 2 * X}, 2),
        (*USUAL[:2], -1),
        (*USUAL, 1.5),
    ]:
        assert_close(warmed(f, *USUAL)(*arguments), model(*arguments), 1e-7)
    with pytest.raises(IndexError, match="index 6"):
        warmed(f, *USUAL)(*USUAL[:2], 6)
    masked = Weights(np.ma.array(W, mask=W.max() == W), "plain"), *USUAL[1:]
    assert_close(warmed(f, *USUAL)(*masked), model(*masked), 1e-7)


@pytest.mark.parametrize(
    ("name", "value"),
    [("SCALE", 3.0), ("SCALE", 3), ("POWER", 3), ("TABLE", X), ("helper", np.sin)],
)
def test_other_globals(name, value, monkeypatch):
    f = warmed(sg.differentiate(model, target="cpu"), *USUAL)
    monkeypatch.setitem(globals(), name, value)
    assert_close(f(*USUAL), model(*USUAL))


def test_another_target(monkeypatch):
    monkeypatch.setenv("S2SGRAD_TARGET", "cpu")
    f = warmed(sg.grad(model), *USUAL)
    monkeypatch.setenv("S2SGRAD_TARGET", "numpy")
    f(*USUAL)
    assert "@kernel" not in f.source()


def test_a_tangent_of_another_shape():
    f = warmed(sg.differentiate(lambda x: np.sum(x**3), target="cpu").hvp, W, X)
    assert_close(f(X, W), 6 * X * W)
    with pytest.raises(ValueError, match="shape"):
        f(W, sample(7))


def test_zero_times_infinity_and_a_large_call():
    f = warmed(
        sg.differentiate(lambda x: np.where(x > 0, np.sqrt(x), 0).sum(), target="cpu").grad, W**2
    )
    assert_close(f(np.arange(6.0)), [0, *0.5 / np.sqrt(np.arange(1, 6))])
    warmed(f, W**2)(np.ones(100_000))
    assert "prange(" in f.with_options(threads=2).source(np.ones(100_000))
    assert_close(f(W**2), 0.5 / abs(W))


def test_keys_and_strings_stay_inert_and_are_told_apart():
    odd = '\'\\\n"""{}) or print('

    def f(table, note, nothing):
        first = next(iter(table))
        return table[first] * (2 if note == odd else 3) + isinstance(first, int) + (nothing is None)

    compiled = sg.differentiate(f, target="cpu")
    for usual in ({odd: 1.0}, {1: 1.0}):
        for arguments in [
            (usual, odd, None),
            (usual, odd + " ", None),
            (usual, odd.encode(), None),
            (usual, odd, ()),
            ({1.0: 5.0}, odd, None),
            ({"other": 5.0} | usual, odd, None),
        ]:
            assert warmed(compiled, usual, odd, None)(*arguments) == f(*arguments)


def test_a_sequence_of_another_length_or_class():
    def f(numbers):
        return sum(numbers) + isinstance(numbers, list)

    compiled = sg.differentiate(f, target="cpu")
    for numbers in [(1.0,), (1.0, 2.0, 3.0), [1.0, 2.0], (1.0, 2)]:
        assert warmed(compiled, (1.0, 2.0))(numbers) == f(numbers)


def test_a_complex_array_can_be_passed_again():
    gradient, z = sg.grad(lambda z: np.sum(np.abs(z) ** 2)), np.arange(8) + 1j
    for _ in range(4):
        np.testing.assert_allclose(gradient(z), 2 * z)
