"""A function comes back from its record as it was, and its fingerprint ignores only its lines."""

import numpy as np
from support.checker import sample

import s2sgrad as sg
from s2sgrad.ir.fingerprint import Anchors, Fingerprints
from s2sgrad.ir.printer import show
from s2sgrad.ir.records import flattened, unflattened
from s2sgrad.ir.verifier import verify

SOURCE = """
def f(x, n):
    y = np.concatenate([x[1:], x[:2]])
    while y[0] < n:
        y = np.exp(y)
    for i in range(len(x) - 1):
        y[i] += x[i + 1] * -0.0 if y[i] > 0 else 1
    return y.sum()
"""


def gradient_of(source):
    f = sg.differentiate(sg.from_source(source, {"np": np}), target="numpy").grad
    return f._find((sample(7), 2), {})[1].in_full().function


def fingerprint(function):
    return Fingerprints(Anchors())(function)


def test_a_round_trip():
    function = gradient_of(SOURCE)
    again = unflattened(*flattened(function))
    verify(again)
    assert show(again) == show(function)
    assert fingerprint(again) == fingerprint(function)


def test_what_a_fingerprint_tells_apart():
    first = fingerprint(gradient_of(SOURCE))
    assert (
        fingerprint(gradient_of("\n# Above.\n" + SOURCE.replace("exp(y)", "exp(y)  # On.")))
        == first
    )
    for old, new in (
        ("-0.0", "0.0"),
        ("exp", "expm1"),
        ("x[1:]", "x[2:]"),
        ("else 1", "else '#'.count('#')"),
    ):
        assert fingerprint(gradient_of(SOURCE.replace(old, new))) != first
