"""A call whose code does not fit runs again, and the retries come to an end."""

import numpy as np
import pytest
from support.checker import assert_close

import s2sgrad as sg
from s2sgrad.core.errors import (
    NearTieError,
    NotFiniteError,
    OtherLengthsError,
    OtherSizesError,
    OutgrownError,
    TapeTooLargeError,
)
from s2sgrad.runtime.retries import Plan, with_retries

SIGNALS = [NearTieError, NotFiniteError, OtherLengthsError, OtherSizesError, OutgrownError]


def recurrent(w, h):
    for _ in range(50):
        h = np.tanh(w * h.sum())
    return h.sum()


def test_an_array_that_kept_its_size_in_the_first_call_need_not_in_the_next(target):
    f, h = sg.differentiate(recurrent, target=target), np.ones(6)
    for w in np.full(6, 0.3), np.full(9, 0.3):
        value, gradient = f.value_and_grad(w, h)
        assert_close(value, recurrent(w, h), 1e-12)
        assert_close(2e-6 * gradient.sum(), recurrent(w + 1e-6, h) - recurrent(w - 1e-6, h), 1e-6)


def test_each_signal_adds_to_the_plan():
    signals = [TapeTooLargeError, TapeTooLargeError, *SIGNALS]

    def run(plan):
        if signals:
            raise signals.pop(0)
        return plan

    assert with_retries(run, pytest.fail) == Plan(2, True, True, True, True, True)


@pytest.mark.parametrize("signal", SIGNALS)
def test_a_signal_that_a_plan_did_not_stop_is_not_retried_for_ever(signal):
    def run(plan):
        raise signal

    with pytest.raises(signal):
        with_retries(run)
