"""Branch cuts, the axes, precision and the options of the transforms."""

import cmath

import numpy as np
import pytest
import scipy.fft
from support.checker import assert_close, check, check_value, sample

import s2sgrad as sg

PARTS = np.array([0.0, -0.0, 0.5, -0.5, 2.5, -2.5])
GRID = np.vectorize(complex)(PARTS[:, None], PARTS)
WITH_CUTS = np.sqrt, np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh


def check_results(function, *arguments):
    results = sg.differentiate(function, target="numpy")(*arguments)
    for got, wanted in zip(results, function(*arguments), strict=True):
        assert type(got) is type(wanted)
        tolerance = 100 * np.finfo(np.result_type(wanted)).eps
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)


def test_the_sign_of_zero_picks_the_side_of_a_cut():
    check_results(lambda z: [function(z) for function in WITH_CUTS], GRID)


def test_arithmetic_keeps_the_signs_of_zeros():
    def angles(z):
        return [np.angle(w) for w in (-2.0 * z, z / -2.0, 1 - z, 1 / z[2:], z * z.T, z**2)]

    check_results(angles, GRID)


@pytest.mark.parametrize(
    ("function", "slope"),
    [(np.sqrt, lambda z: 0.5 / np.sqrt(z)), (np.arctanh, lambda z: 1 / (1 - z * z))],
)
def test_slopes_on_the_axes(function, slope):
    def sum_of_parts(z):
        return np.sum(function(z).real + function(z).imag)

    z = np.array([0.5, 2j, -2j, -0.5 + 0j])
    gradient = sg.differentiate(sum_of_parts, target="numpy").grad(z)
    np.testing.assert_allclose(gradient, (1 + 1j) * np.conj(slope(z)))


def test_large_arguments_do_not_overflow():
    check_results(lambda z: [np.sqrt(1e305 * z), np.tanh(z), np.tan(z)], 400 * GRID)


def test_types():
    def results(x, z):
        singles = np.sqrt(x + 1j), np.tanh(x * 1j), np.fft.rfft(x), np.fft.irfft(x), np.angle(x)
        return *singles, cmath.sqrt(-1), cmath.phase(z), cmath.log(z, 2), z.conjugate()

    check_results(results, sample(5).astype(np.float32), 1 - 2j)


def test_every_cosine_and_sine_transform():
    def transforms(x):
        functions = scipy.fft.dct, scipy.fft.idct, scipy.fft.dst, scipy.fft.idst
        return [function(x, kind) for function in functions for kind in (1, 2, 3, 4)]

    check_results(transforms, sample(5))
    f = sg.differentiate(lambda x: np.concatenate(transforms(x)), target="numpy")
    assert_close(sg.jacobian(f, mode="reverse")(sample(5)).T, np.hstack(transforms(np.eye(5))))


@pytest.mark.parametrize("function", [np.sort, np.max, np.emath.sqrt])
def test_refusals(function):
    z = -np.ones(3) if function is np.emath.sqrt else GRID[0]
    with pytest.raises(sg.UnsupportedError):
        sg.differentiate(lambda z: function(z), target="numpy")(z)


def test_whole_powers_are_products_even_at_zero():
    def response(w, order):
        powers = (1j * w)[:, None] ** np.arange(3) @ [1, 2.0, 3]
        return np.sum((1 / powers).imag) + abs((w[1] + 1j) ** order)

    check(response, np.array([0.0, 0.5]), -2.0, target="numpy", wrt=(0, 1))
    check_value(
        lambda n: (np.isreal(1j ** np.arange(n)), abs(n / np.array([np.inf + 0j]))),
        5,
        target="numpy",
    )


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_an_overflow_spares_the_other_part(dtype, target):
    def results(z):
        return np.exp(z), np.exp2(z), np.sinh(z), np.cosh(z), np.sin(z / 1j), np.cos(z / 1j)

    limit = np.log(np.finfo(dtype).max)
    real, imag = np.outer([1, -1], [limit + 0.2, limit + 9, 1e30]).ravel(), [0, -0.0, 1e-10, 1.5]
    z = np.vectorize(complex)(real[:, None], imag).astype(dtype)
    with np.errstate(all="ignore"):
        pairs = zip(sg.differentiate(results, target=target)(z), results(z), strict=True)
    for got, wanted in pairs:
        assert got.dtype == dtype
        for part in (np.real, np.imag):
            np.testing.assert_allclose(part(got), part(wanted), 1e3 * np.finfo(dtype).eps, 1e-30)


def test_slopes_beside_an_overflow(target):
    f = sg.differentiate(lambda x, y: np.exp(x + 1j * y).imag + x, wrt=(0, 1), target=target)
    for x in (720.0, 1e4):
        assert f.value_and_grad(x, 0.0) == (x, (1, np.inf))


def test_infinite_arguments():
    def results(z, r):
        return np.sign(z), np.arctan(z), np.arctanh(z), cmath.rect(r, 0.0).imag

    check_results(results, np.array([np.inf, complex(1, -np.inf), 1e308j, -1e200 + 1j]), np.inf)


def test_whether_roots_are_real():
    def total(coefficients):
        roots = 2 * np.roots(coefficients)
        return roots.real.sum() * (2.0 if np.isrealobj(roots) else 1.0)

    f = sg.differentiate(total, target="numpy")
    assert f(np.array([1.0, -3.0, 4.0])) == pytest.approx(6)
    with pytest.raises(sg.UnsupportedError, match="depends on the data"):
        f(np.array([1.0, -3.0, 2.0]))
