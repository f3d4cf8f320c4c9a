"""Sizes, modes and dtypes that the table leaves out."""

import itertools

import numpy as np
import pytest
from checker import assert_close, sample
from scipy import integrate, signal

import s2sgrad as sg


def agree(function, cases):
    f = sg.differentiate(function, target="numpy")
    for arguments in cases:
        try:
            expected = function(*arguments)
        except ValueError:
            with pytest.raises(ValueError, match="at least as large"):
                f(*arguments)
            continue
        found = f(*arguments)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        is_single = any(each.dtype == np.float32 for each in arguments)
        for part in (np.real, np.imag):
            assert_close(part(found), part(expected), 1e-5 if is_single else 1e-10, floor=1)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("function", [signal.convolve, signal.correlate, signal.fftconvolve])
def test_convolutions_of_all_sizes(function, mode):
    shapes = itertools.product([(5, 6), (1, 7), (6, 5), (11, 12), (12, 12)], repeat=2)
    agree(lambda a, b: function(a, b, mode), [(sample(*m), sample(*n, seed=1)) for m, n in shapes])


@pytest.mark.parametrize("function", [signal.convolve, signal.correlate, signal.fftconvolve])
def test_convolutions_of_other_dtypes(function):
    single, whole, waves = sample(7).astype(np.float32), np.arange(6), np.exp(1j * sample(5))
    cases = [(single, single), (whole, whole), (single, whole), (single, waves)]
    agree(lambda a, b: function(a, b), cases)


def test_filters():
    b, a, x = sample(5), np.r_[2, sample(5, seed=1)], sample(7, 9)
    singles = [each.astype(np.float32) for each in (b, a, x)]
    cases = [(b, a, x), (b, a, x[:2]), singles, (b * 1j, a, x), (b, a, np.eye(6, dtype=int))]
    agree(lambda b, a, x: signal.lfilter(b, a, x, axis=0), cases)


def test_simpsons_rule_on_uneven_points():
    cases = [(sample(5, n), np.sort(sample(5, n, seed=1))) for n in range(1, 9)]
    agree(lambda y, x: integrate.simpson(y, x), cases)
    with pytest.raises(sg.UnsupportedError, match="distinct points"):
        sg.differentiate(lambda y: integrate.simpson(y, 0 * y), target="numpy")(sample(5))
