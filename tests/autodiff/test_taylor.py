"""Series against mpmath, and against Cauchy's integral of the plain function."""

import math

import mpmath
import numpy as np
import pytest
from scipy import linalg, sparse, special
from support.checker import assert_close, sample

import s2sgrad as sg


def exact(function, x, order):
    with mpmath.workdps(60):
        return np.array(mpmath.taylor(function, mpmath.mpf(x), order), float)


def by_cauchy(function, x, dx, order, radius=0.1, points=64):
    circle = radius * np.exp(2j * np.pi * np.arange(points) / points)
    spectrum = np.fft.fft([function(x + t * dx) for t in circle], axis=0)[: order + 1] / points
    return (spectrum.real.T / radius ** np.arange(order + 1)).T


def recurrence(x, lib=math):
    level = x
    for i in range(30):
        if i % 3:
            level = lib.sin(level) + 0.3 * x / (2 + level * level)
        else:
            level = lib.log(2 + lib.exp(-level)) * lib.sqrt(1 + x**2)
    return level


def test_order_20_through_a_loop(target):
    expected = exact(lambda x: recurrence(x, mpmath), 0.4, 20)
    f = sg.differentiate(recurrence, target=target)
    np.testing.assert_allclose(sg.taylor(f, 20)(0.4, 1.0), expected, rtol=1e-9)
    highest = sg.derivative(f.with_options(target="numpy"), 20)(0.4)
    assert highest == pytest.approx(expected[20] * math.factorial(20), rel=1e-9)


def test_the_source_does_not_grow_with_the_order():
    lengths = [len(sg.taylor(recurrence, n).source(0.4, 1.0).splitlines()) for n in (20, 60)]
    assert lengths[0] == lengths[1]


SAME_NAMES = "exp log sin cos tan sinh cosh tanh sqrt cbrt expm1 log1p erf erfc erfi erfinv gamma"
UNARY = {
    **{name: name for name in SAME_NAMES.split()},
    **{f"arc{name}": f"a{name}" for name in ["sin", "cos", "tan", "sinh", "tanh"]},
    **{name: name for name in ["erf", "erfc", "erfi", "erfinv", "gamma", "rgamma"]},
    "gammaln": "loggamma",
    "psi": "digamma",
    "ndtr": "ncdf",
    "expit": "sigmoid",
    "exp1": "e1",
    "expi": "ei",
    "ellipk": "ellipk",
}


@pytest.mark.parametrize("name", UNARY)
def test_elementary_and_special_functions(name):
    ours, theirs = getattr(np, name, None) or getattr(special, name), getattr(mpmath, UNARY[name])
    f = sg.differentiate(lambda x: ours(x + 0.5 * x * x), target="numpy")
    expected = exact(lambda x: theirs(x + x * x / 2), 0.3, 7)
    np.testing.assert_allclose(sg.taylor(f, 7)(0.3, 1.0), expected, rtol=1e-9)


def test_a_ladder_of_bessel_functions_whose_order_is_an_argument():
    f = sg.differentiate(lambda x, v: special.jv(v, x * x), target="numpy")
    expected = exact(lambda x: mpmath.besselj(1.25, x * x), 1.3, 8)
    np.testing.assert_allclose(sg.taylor(f, 8)(1.3, 1.0, 1.25), expected, rtol=1e-9)


@pytest.mark.parametrize("x", [0.0, 1e-3, -0.7])
def test_whole_powers_keep_their_digits_near_zero(x):
    f = sg.differentiate(lambda x, p: np.sin(x) ** 3 + np.sin(x) ** p, target="numpy")
    expected = exact(lambda x: mpmath.sin(x) ** 3 + mpmath.sin(x) ** 2, x, 12)
    np.testing.assert_allclose(sg.taylor(f, 12)(x, 1.0, 2.0), expected, rtol=1e-10, atol=1e-18)


def test_other_powers():
    f = sg.differentiate(lambda x: x**x + x**-1.5 + 2**x + x**0.3 + x**-2, target="numpy")
    np.testing.assert_allclose(sg.taylor(f, 9)(2.0, 1.0), exact(f.__wrapped__, 2.0, 9), rtol=1e-10)
    root = sg.differentiate(lambda x: x**2.5, target="numpy")
    assert sg.taylor(root, 3)(0.0, 1.0).tolist() == [0, 0, 0, math.inf]


WEIGHTS, PLACES = sample(6, 6, seed=3), np.array([4, 1, 1, 0])
THIN = sparse.csr_array(np.triu(WEIGHTS, 3))


def in_place(x):
    u = x.copy()
    for step in range(3):
        for i in range(1, len(u)):
            u[i] = u[i] * np.cos(u[i - 1]) + step
        u[::2] /= 2 + u[1::2] ** 2
        np.add.at(u, PLACES, x[:4] * u[2:])
    return u


def matrices(x):
    a = WEIGHTS * np.tanh(x) + 3 * np.eye(6)
    y = np.linalg.solve(a, np.exp(x)) @ a.T + THIN @ (x * x) + WEIGHTS @ x
    return y * np.linalg.det(a) + np.cumprod(x) + np.prod(x) + linalg.expm(a / 9)[0]


def scattered(x):
    table = np.multiply.outer(np.outer(x, x), x)
    table[PLACES[:2], :, PLACES[2:]] = np.sin(x)
    return (table * table).sum(axis=(0, 1))


def grown(x):
    items = [x[0]]
    while len(items) < len(x) + 14:
        items.append(np.sin(items[-1]) * x[len(items) % 6])
    return np.array(items)


def recursive(x, depth=5):
    return x if depth == 0 else np.sin(recursive(x, depth - 1)) * x


@pytest.mark.parametrize("function", [in_place, matrices, scattered, grown, recursive])
def test_array_programs(function):
    x, dx = sample(6), sample(6, seed=1)
    found = sg.taylor(sg.differentiate(function, target="numpy"), 5)(x, dx)
    assert_close(found, by_cauchy(function, x, dx, 5), 1e-8)


def test_writes_in_place_when_compiled():
    x, dx = sample(6), sample(6, seed=1)

    def both(x):
        return np.tanh(np.outer(in_place(x), x))

    assert_close(sg.taylor(both, 5)(x, dx), by_cauchy(both, x, dx, 5), 1e-8)


@pytest.mark.parametrize("rank", [3, 5])
def test_a_singular_determinant_is_a_polynomial(rank):
    a, da = sample(5, rank) @ sample(rank, 5, seed=2), sample(5, 5, seed=1)
    det = sg.differentiate(np.linalg.det, target="numpy")
    expected = by_cauchy(np.linalg.det, a, da, 8, radius=1.0)
    assert_close(sg.taylor(det, 8)(a, da), expected, 1e-12)
    slopes = np.sum(sg.taylor(det.grad, 4)(a, da) * da, axis=(1, 2))
    assert_close(slopes, expected[1:6] * np.arange(1, 6), 1e-12)


def test_repeated_eigenvalues_are_refused():
    f = sg.differentiate(lambda a: np.sum(np.linalg.eigvalsh(a) ** 3), target="numpy")
    a, da = np.diag([1.0, 2.0, 4.0]), np.ones((3, 3))
    expected = by_cauchy(lambda a: np.trace(a @ a @ a), a, da, 4, radius=1.0)
    assert_close(sg.taylor(f, 4)(a, da), expected)
    with pytest.raises(sg.UnsupportedError, match="repeated"):
        sg.taylor(f, 4)(np.eye(3), da)


def test_it_composes(target):
    f = sg.differentiate(recurrence, target=target)
    expected = exact(lambda x: recurrence(x, mpmath), 0.4, 7) * special.factorial(range(8))
    assert sg.grad(sg.derivative(f, 6))(0.4) == pytest.approx(expected[7])
    if target == "numpy":
        assert sg.derivative(f.grad, 6)(0.4) == pytest.approx(expected[7])
        assert sg.derivative(sg.derivative(f, 3), 2)(0.4) == pytest.approx(expected[5])
        assert sg.vmap(sg.derivative(f, 4))(np.full(7, 0.4)) == pytest.approx(expected[4])


def test_inside_differentiated_code_no_perturbation_is_confused():
    def outer(a):
        return a * sg.derivative(lambda x: np.exp(a * x), 3)(0.0)

    assert sg.derivative(sg.differentiate(outer, target="numpy"), 2)(2.0) == pytest.approx(48)


def test_structures_low_orders_and_float32():
    f = sg.differentiate(lambda p: {"y": p[0] * p[1] ** 2, "n": 3}, target="numpy")
    for order in (0, 1, 3):
        found = sg.taylor(f, order)((2.0, 1.0), (1.0, 1.0))
        assert found["y"].tolist() == [2, 5, 4, 1][: order + 1]
        assert found["n"].tolist() == [3, 0, 0, 0][: order + 1]
    exp = sg.differentiate(np.exp, target="numpy")
    for order in (0, 1, 40):
        found = sg.derivative(lambda x: exp(x), order).with_options(target="numpy")
        assert found(0.0) == pytest.approx(1)
    assert sg.derivative(exp, 5)(np.float32(0)).dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.taylor(recurrence, -1), "negative"),
        (lambda: sg.taylor(recurrence, 2.0), "integer"),
        (lambda: sg.derivative(recurrence, 171), "overflows"),
        (lambda: sg.derivative(recurrence, wrt=(0, 1)), "one parameter"),
        (lambda: sg.derivative(in_place, 2)(sample(6)), "one real number"),
        (lambda: sg.taylor(in_place, 2)(sample(6), sample(5)), "shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_six_nested_gradients_stay_small():
    f = sg.differentiate(lambda x: np.exp(np.sin(x)) * np.tanh(x) / (1 + x * x), target="numpy")
    sixth = f.grad.grad.grad.grad.grad.grad
    expected = exact(lambda x: mpmath.exp(mpmath.sin(x)) * mpmath.tanh(x) / (1 + x * x), 0.3, 6)
    assert sixth(0.3) == pytest.approx(720 * expected[6])
    assert len(sixth.ir().splitlines()) < 2000
