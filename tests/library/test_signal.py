"""Sizes, modes and dtypes that the table leaves out."""

import itertools

import numpy as np
import pytest
from scipy import integrate, signal
from support.checker import assert_close, sample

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


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("function", [np.convolve, np.correlate])
def test_numpys_convolutions_with_either_operand_longer(function, mode):
    vectors = [sample(6), sample(9).astype(np.float32), np.arange(8), np.exp(1j * sample(11))]
    agree(lambda a, b: function(a, b, mode), itertools.product(vectors, repeat=2))


@pytest.mark.parametrize("mode", ["full", "valid"])
def test_a_direct_convolution_tests_no_broadcasting_at_each_tap(mode):
    f = sg.differentiate(lambda a, b: signal.convolve(a, b, mode, "direct").sum(), target="cpu")
    assert "broadcast" not in f.grad.source(sample(20, 20), sample(7, 7))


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


def test_a_convolution_keeps_small_values(target):
    def f(a, kernel):
        return np.log(signal.convolve(a * kernel, kernel)[-1])

    found = sg.differentiate(f, target=target).value_and_grad(1.0, np.exp(-np.arange(101.0)))
    assert found == pytest.approx((-200, 1))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_sums_or_transforms_are_chosen_as_scipy_does(mode):
    f = sg.differentiate(lambda a, b, method: signal.convolve(a, b, mode, method), target="numpy")
    vectors, squares = [(n,) for n in (7, 300, 2500, 9000)], [(n, n) for n in (5, 7, 12, 60)]
    chosen = set()
    for shapes in (vectors, squares):
        for m, n in itertools.product(shapes, repeat=2):
            a, b = sample(*m), sample(*n, seed=1)
            chosen.add(method := signal.choose_conv_method(a, b, mode))
            assert np.array_equal(f(a, b, "auto"), f(a, b, method))
    assert chosen == {"direct", "fft"}


def test_rows_that_a_kernel_does_not_mix_keep_their_scales():
    a, b = sample(5, 9, low=0.5) * np.logspace(-80, 0, 5)[:, None], sample(1, 6, low=0.5)
    found = sg.differentiate(lambda a, b: signal.fftconvolve(a, b), target="numpy")(a, b)
    np.testing.assert_allclose(found, signal.fftconvolve(a, b), 1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.int8, bool])
def test_hilbert_of_each_dtype_cut_and_padded(dtype):
    x = (9 * sample(7)).astype(dtype)
    f = sg.differentiate(lambda x, n: signal.hilbert(x, n), target="numpy")
    for n in 1, 2, 6, 7, 10:
        found, expected = f(x, n), signal.hilbert(x, n)
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, atol=1e-5 if dtype is np.float32 else 1e-12)


def test_hilbert_rejects_what_scipy_does():
    f = sg.differentiate(lambda x, n: signal.hilbert(x, n), target="numpy")
    with pytest.raises(ValueError, match="must be real"):
        f(1j * sample(7), 7)
    with pytest.raises(ValueError, match="must be positive"):
        f(sample(7), 0)
