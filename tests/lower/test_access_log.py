"""The mode that tests each proof of independence against what the passes really touch."""

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad.core.errors import InternalError
from s2sgrad.lower.loops.dependence import Dependence


def running_products(xs, w):
    state, total = np.zeros(xs.shape[1:]), 0.0
    for t in range(len(xs)):
        state += xs[t] @ w
        total += state[t, 0]
    return total


def recurrence(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] += np.sin(y[i - 1])
    return y.sum()


def rows_so_far(x):
    seen, out = np.zeros((len(x), 5)), np.zeros(len(x))
    for t in range(len(x)):
        seen[t] = x[t]
        out[t] = np.sort(seen, axis=0)[-1, 0]
    return out.sum()


CASES = [
    (running_products, (sample(9, 9, 9), sample(9, 9))),
    (recurrence, (sample(9),)),
    (rows_so_far, (sample(9),)),
]


@pytest.mark.parametrize(("function", "arguments"), CASES)
def test_a_false_proof_is_caught(function, arguments, monkeypatch):
    def gradient(target):
        return sg.differentiate(function, target=target, cache=False).value_and_grad(*arguments)

    monkeypatch.setenv("S2SGRAD_CHECK_LOOPS", "5000")
    assert_close(gradient("cpu"), gradient("numpy"))
    monkeypatch.setattr(Dependence, "_has_disjoint_accesses", lambda self, chain: bool(chain.steps))
    with pytest.raises(InternalError, match="two of its passes meet"):
        gradient("cpu")
