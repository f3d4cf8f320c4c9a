"""A seeded slice of the composed programs."""

import pytest
from support.fuzzing.comparison import Comparison
from support.fuzzing.composer import Trial, compose
from support.fuzzing.families import FAMILIES
from support.fuzzing.inputs import Call
from support.fuzzing.reducer import reduced


@pytest.mark.parametrize("family", FAMILIES)
def test_on_numpy(family):
    outcomes = [Comparison(compose(family, seed), "numpy").outcome() for seed in range(3)]
    assert "passed" in outcomes


# The first is the one that catches the planted bug of its family.
@pytest.mark.parametrize(("family", "seed"), [("products", 32), ("repeated calls", 0)])
def test_on_cpu(family, seed):
    assert Comparison(compose(family, seed), "cpu").outcome() == "passed"


def test_a_trial_is_reduced_to_what_fails():
    body = "a += 1", "if a > 0:", "    x[0] = b", "    x[1] = a", "return a + b"
    trial = Trial(body, (Call("plain", 5, 0), Call("plain", 9, 1)), is_large=True)
    small = reduced(trial, lambda each: "x[1] = a" in each.source())
    assert small == Trial(("x[1] = a", "return a"), (Call("plain", 9, 1),))
