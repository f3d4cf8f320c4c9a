"""Roots and integrals, against closed forms and finite differences of the plain solver."""

import functools
import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, optimize, sparse
from scipy.sparse.linalg import spsolve
from support.checker import assert_close, check, sample

import s2sgrad as sg

interpreted = functools.partial(sg.differentiate, target="numpy")


def bisect(a):
    low, high = 0.0, 10.0
    while high - low > 1e-15:
        middle = (low + high) / 2
        low, high = (middle, high) if middle * math.exp(middle) < a else (low, middle)
    return low


lambert = sg.implicit(bisect, lambda w, a: w * np.exp(w) - a)


def test_a_scalar_root_to_any_order(target):
    f = sg.differentiate(lambert, target=target)
    expected = np.array(mpmath.taylor(mpmath.lambertw, 1.5, 8), float)
    assert lambert(1.5) == pytest.approx(expected[0])
    assert f.grad.grad.grad(1.5) == pytest.approx(6 * expected[3])
    assert sg.taylor(f, 8)(1.5, 1.0) == pytest.approx(expected)
    assert "tape" not in f.grad.source(1.5)


def iterate(a, shift):
    y, total = np.zeros(len(a)), 0.0
    for _ in range(200):
        y, total = np.tanh(0.3 * a @ y + shift + total), 0.1 * np.sum(y * y)
    return {"y": y, "total": total}


def misfit(found, a, shift):
    y, total = found["y"], found["total"]
    return np.tanh(0.3 * a @ y + shift + total) - y, 0.1 * y @ y - total


fixed_point = sg.implicit(iterate, misfit)


def loss(a, shift):
    for _ in range(2):
        shift = fixed_point(a, shift)["y"]
    return np.sum(shift**3)


def test_a_structure_of_unknowns(target):
    order = 2 if target == "numpy" else 1
    check(loss, sample(5, 5), sample(5, seed=1), wrt=(0, 1), target=target, order=order)


def rod(u, source, speed):
    padded = np.concatenate([[0.0], u, [0.0]])
    return (2 + speed) * u - (1 + speed) * padded[:-2] - padded[2:] + u**3 - source


def solve_rod(source, speed):
    u, n = np.zeros(len(source)), len(source)
    for _ in range(30):
        bands = [np.full(n - 1, -1 - speed), 2 + speed + 3 * u * u, -np.ones(n - 1)]
        u -= spsolve(sparse.diags_array(bands, offsets=[-1, 0, 1]).tocsc(), rod(u, source, speed))
    return u


temperature = sg.implicit(solve_rod, rod)


def test_a_large_system_with_a_solver_that_runs_in_python(target):
    def heat(source, speed):
        return np.sum(np.sin(temperature(source, speed)))

    source, order = sample(3000, low=0.5), 2 if target == "numpy" else 1
    check(heat, source, 0.4, wrt=(0, 1), target=target, order=order)


@pytest.mark.parametrize("size", [None, 6, 300])
def test_a_singular_system(size):
    root = sg.implicit(lambda a: a * 0, lambda y, a: (y - np.mean(y) if size else y * y) - a)
    f = interpreted(lambda a, b: np.sum(root(a) ** 2) + b)
    a = np.zeros(size) if size else 0.0
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        f.grad(a, 1.0)
    assert sg.grad(f, wrt=1)(a, 1.0) == 1


def test_bad_scaling_is_not_singular():
    scales = np.logspace(-30, 30, 7)
    root = sg.implicit(lambda a: a / scales, lambda y, a: scales * y - a)
    assert interpreted(lambda a: root(a).sum()).grad(scales) == pytest.approx(1 / scales)


def test_a_residual_of_the_wrong_size():
    root = sg.implicit(lambda a: a + 0, lambda y, a: (y - a)[1:])
    with pytest.raises(ValueError, match="5 elements, for 6 unknowns"):
        interpreted(lambda a: root(a).sum()).grad(sample(6))


def kepler(anomaly, mean, eccentricity):
    return anomaly - eccentricity * np.sin(anomaly) - mean


def by_brentq(p):
    return sum(optimize.brentq(kepler, 0, 7, args=(p[0] + k, p[1]), xtol=1e-14) for k in range(2))


def by_newton(p):
    slope = lambda x: 1 - p[1] * np.cos(x)  # noqa: E731
    return optimize.newton(lambda x: kepler(x, p[0], p[1]), p[0], slope, tol=1e-14)


def by_newton_on_arrays(p):
    return optimize.newton(kepler, np.ones(2), args=(p, p[1]), tol=1e-13).sum()


def by_fsolve(p):
    def equations(v):
        x, y = v
        return [x * x + y * y - 4 * p[0], np.exp(x * p[1]) - y]

    return optimize.fsolve(equations, [1, 1], xtol=1e-13)[0] ** 2


def by_quad(p):
    return integrate.quad(lambda x, k: np.exp(-k * x * x), -p[1], p[0] ** 2, args=(p[1],))[0] ** 2


@pytest.mark.parametrize(
    "function", [by_brentq, by_newton, by_newton_on_arrays, by_fsolve, by_quad]
)
def test_scipy(function):
    check(function, np.array([1.1, 0.4]), target="numpy")


def test_scipy_when_compiled():
    def both(p):
        return by_brentq(p) * by_quad(p)

    p = np.array([1.1, 0.4])
    assert_close(sg.value_and_grad(both)(p), interpreted(both).value_and_grad(p))


def test_scipys_own_errors_arrive():
    with pytest.raises(ValueError, match="different signs"):
        interpreted(by_brentq).grad(np.array([20.0, 0.1]))


def test_an_improper_integral_to_high_order():
    f = interpreted(lambda s: integrate.quad(lambda x: x ** (s - 1) * np.exp(-x), 0, np.inf)[0])
    expected = np.array(mpmath.taylor(mpmath.gamma, 0.6, 5), float)
    assert sg.taylor(f, 5)(0.6, 1.0) == pytest.approx(expected, rel=1e-7)


def test_an_integrand_that_is_zero_but_has_a_sharp_derivative():
    f = interpreted(lambda a: integrate.quad(lambda x: a / (1e-4 + x * x), 1, -np.inf)[0])
    assert f.grad(0.0) == pytest.approx(-100 * (math.atan(100) + math.pi / 2), rel=1e-9)


def test_jumps():
    def area(place, height, end):
        return integrate.quad(lambda x: height if x < place else x, 0, end)[0]

    gradient = interpreted(area, wrt=(1, 2)).grad(0.3, 2.0, 1.5)
    assert gradient == pytest.approx((0.3, 1.5))
    with pytest.raises(sg.UnsupportedError, match="jumps"):
        interpreted(area).grad(0.3, 2.0, 1.5)


def step(t, place):
    return 1.0 if t < place else 2.0


def unmarked_step(t, place):
    return np.arctan(1 / np.float64(t - place))


def integral(integrand, low, high, *args, **options):
    return integrate.quad(integrand, low, high, args, **options)[0]


def test_a_limit_at_a_jump_or_a_kink_counts_from_the_inside(target):
    split = sg.differentiate(
        lambda p: integral(step, 0, p, p) - integral(step, 1, p, p), target=target
    )
    assert split.grad(0.3) == pytest.approx(-1)
    tail = interpreted(lambda b: integral(lambda t: max(t - b, 0.0) * math.exp(-t), b, np.inf))
    assert tail.hessian(0.7) == pytest.approx(math.exp(-0.7))
    assert interpreted(lambda b: integral(lambda t: abs(b - t), 0, b)).grad.grad(
        0.7
    ) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize(
    "area",
    [
        lambda p: integral(step, 0, 1, p),
        lambda p: integral(step, 0, 1, p, points=[p]),
        lambda p: integral(step, 0, 1, 1e-9 * p),
        lambda p: integral(lambda t: 1e7 + step(t, p), 0, 1),
        lambda p: integral(lambda t: (t + p) % 1.0, 0, 1),
        lambda p: integral(lambda t: np.arange(9.0)[int(4 * (t + p))], 0, 1),
        lambda p: integral(unmarked_step, 0, 1, p),
        lambda p: integral(unmarked_step, 0, 1, p, points=[p]),
        lambda p: integral(unmarked_step, 0, 1, 1e-4 * p),
        lambda p: integral(unmarked_step, 0, 1e-18, 1e-18 * p),
        lambda p: integral(lambda t: 1e5 + np.sin(9 * t) + unmarked_step(t, p), 0, 1),
        lambda p: integral(lambda t: np.exp(-t) * unmarked_step(t, 9 * p), 0, np.inf),
        lambda p: integral(lambda t: np.arctan(np.tan(np.pi * (t - p + 0.5))), 0, 1),
        lambda p: integral(lambda t: 1 / (1 + np.exp((t - p) ** -1.0)), 0, 1),
    ],
)
def test_a_moving_jump_is_refused_wherever_it_lies(area):
    gradient = interpreted(area).grad
    for place in [0.5, 0.2503, *sample(5, low=0)]:
        with pytest.raises(sg.UnsupportedError, match="jumps"):
            gradient(place)


def test_a_jump_that_is_undefined_at_its_place():
    def signed(t, p):
        return np.cos(5 * t) * (t - p) / np.sqrt((t - p) ** 2)

    gradient = sg.grad(lambda p: integral(signed, 0, 1, p))
    for place in sample(30, low=0.05):
        with pytest.raises(sg.UnsupportedError, match="jumps"):
            gradient(place)


def test_an_unmarked_jump_that_stays_or_is_a_limit(target):
    def area(p):
        return integral(unmarked_step, 0, p, p) + integral(unmarked_step, p, 1, p)

    fixed = sg.differentiate(
        lambda p: integral(lambda t: p * p * unmarked_step(t, 0.3), 0, 1), target=target
    )
    assert fixed.grad(1.5) == pytest.approx(3 * area(0.3))
    assert interpreted(area).grad(0.4) == pytest.approx(-math.atan(1 / 0.6) - math.atan(1 / 0.4))


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
def test_steep_and_noisy_integrands_do_not_jump():
    steep = interpreted(lambda p: integral(lambda t: np.tanh(1e4 * (t - p)), 0, 1))
    assert steep.grad(0.37) == pytest.approx(-2)
    noisy = sg.differentiate(lambda p: integral(lambda t: (1e7 + t * p) - 1e7, 0, 1))
    cancelling = sg.grad(lambda p: integral(lambda t: (1 - np.cos(p * t)) / t**2, 0, 1))
    for p in sample(12, low=0.05):
        assert noisy.grad(p) == pytest.approx(0.5)
        assert cancelling(p) == pytest.approx(float(mpmath.si(p)))


@pytest.mark.parametrize("size", [abs, lambda x: (x * x) ** 0.5])
def test_a_moving_kink_has_one_derivative(size):
    f = interpreted(lambda p: integral(lambda t: size(t - p), 0, 1))
    for place in (0.2503, 0.5, 1e-7):
        assert f.grad(place) == pytest.approx(2 * place - 1, abs=1e-12)
    with pytest.raises(sg.UnsupportedError, match="jumps"):
        f.grad.grad(0.3)


def test_an_integrand_is_not_taken_at_a_fixed_limit():
    f = interpreted(lambda heights: integral(lambda t: heights[int(5 * t)], 0, 1))
    assert f.grad(np.ones(5)) == pytest.approx(0.2)


def test_a_tiny_parameter_is_resolved():
    f = interpreted(lambda p: integral(lambda t: p[0] + p[1] * np.sin(300 * t), 0, 1))
    assert f.grad(np.array([1, 1e-14])) == pytest.approx([1, (1 - math.cos(300)) / 300])


@pytest.mark.filterwarnings("ignore:The iteration is not making good progress")
def test_an_answer_that_is_no_root_has_no_derivative():
    at_a_jump = interpreted(lambda p: optimize.brentq(lambda x: x + step(x, p) - 1.7, 0, 1))
    hopeless = interpreted(lambda p: optimize.fsolve(lambda x: np.cosh(x - 1) + p, [0.3])[0])
    for f in (at_a_jump, hopeless):
        with pytest.raises(ValueError, match="has not reached a root"):
            f.grad(0.3)


def test_a_complex_start_is_refused():
    with pytest.raises(sg.UnsupportedError, match="complex"):
        interpreted(lambda p: abs(optimize.newton(lambda z: z * z + p, 1j))).grad(2.0)


def test_watching_passes_over_solvers():
    def both(p):
        root = by_brentq(p) * lambert(p[0])
        return root * by_quad(p)

    report = sg.watch(interpreted(both), ".*")(np.array([1.1, 0.4]))
    assert report["root"] == pytest.approx(by_quad([1.1, 0.4]))
