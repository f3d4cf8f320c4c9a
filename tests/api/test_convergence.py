"""A point that is no root has no derivative, and a root has one, whatever the units."""

import functools
import itertools

import numpy as np
import pytest
from scipy import optimize

import s2sgrad as sg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

interpreted = functools.partial(sg.differentiate, target="numpy")
UNITS = [1e-18, 1.0, 1e18]
no_root = functools.partial(pytest.raises, ValueError, match="has not reached a root")


@functools.cache
def slope_at(residual, target="numpy"):
    """For a solver that gives `answer`, with `unit` for unknowns and `weight` for equations."""
    root = sg.implicit(
        lambda a, answer, unit, weight: answer * unit,
        lambda y, a, answer, unit, weight: weight * residual(y / unit, a),
    )
    return sg.grad(
        sg.differentiate(
            lambda a, answer, unit, weight: np.sum(root(a, answer, unit, weight) / unit),
            target=target,
        )
    )


def in_all_units(answer):
    if np.ndim(answer) == 0:
        return itertools.product(UNITS, repeat=2)
    rows = [np.resize(each, len(answer)) for each in itertools.product(UNITS, repeat=2)]
    return itertools.product(rows, repeat=2)


def square(y, a):
    return y * y - a


def shifted_square(y, a):
    return (y - 1e9) ** 2 - a


def line(y, a):
    return 2 * y - a


def growth(y, a):
    return np.exp(y) - 1 - a


def cubic(y, a):
    return y**3 + y - a


def offset_line(y, a):
    return (y + 300) - 300 - a


def with_a_jump(y, a):
    return y - (1.0 if y < a else 0.0)


def ramp(y, a):
    return (y - 1) + 3 * max(y - 1, 0.0) - a


def pair(y, a):
    return np.array([y[0] - 1, y[1] ** 2 - a * y[0]])


def linear_pair(y, a):
    return np.array([[2.0, 1.0], [1.0, -1.0]]) @ y - np.array([2 * a, a])


def chain(y, a):
    return np.array([y[0] - a, y[1] - y[0] ** 2])


@pytest.mark.parametrize(
    ("residual", "a", "answer"),
    [
        (square, 100.0, 26.2),
        (square, 100.0, 10.1),
        (square, -2.0, 1e-3),
        (square, 2.0, np.nan),
        (shifted_square, -2.0, 1e9 + 0.1),
        (line, 1.0, 0.4),
        (line, 1.0, 0.0),
        (growth, 0.0, 0.1),
        (with_a_jump, 0.3, 0.3 + 1e-12),
        (with_a_jump, 0.3, 0.3 - 1e-12),
        (pair, -2.0, np.array([1.0, 0.01])),
        (pair, 4.0, np.array([1.0, 2.2])),
        (linear_pair, 1.0, np.array([1.2, 0.1])),
        (chain, 1.0, np.array([0.5, 0.25])),
    ],
)
def test_no_root(residual, a, answer):
    errors = (ValueError, np.linalg.LinAlgError) if np.isnan(answer).any() else ValueError
    for unit, weight in in_all_units(answer):
        with pytest.raises(errors, match=r"has not reached a root|not finite"):
            slope_at(residual)(a, answer, unit, weight)


@pytest.mark.parametrize(
    ("residual", "a", "answer", "slope"),
    [
        (square, 4.0, 2.0, 0.25),
        (square, 4.0, 2 + 1e-6, 0.25),
        (shifted_square, 4.0, 1e9 + 2, 0.25),
        (line, 0.0, 0.0, 0.5),
        (line, 0.0, 1e-6, 0.5),
        (line, 1e-30, 1e-15, 0.5),
        (offset_line, 1e-15, 1e-15, 1),
        (growth, 3e-17, 1e-16, 1),
        (growth, 1e-6, 2e-6, 1),
        (cubic, 0.0, -1e-6, 1),
        (ramp, 1e-9, 1 - 1e-9, 1),
        (pair, 4.0, np.array([1 - 1e-6, 2 + 1e-6]), 0.25),
        (linear_pair, 1.0, np.array([1.0, 1e-17]), 1),
        (linear_pair, 1.0, np.array([1 + 1e-6, 1e-6]), 1),
        (chain, 0.0, np.array([1e-9, 0.0]), 1),
        (chain, 0.0, np.array([1e-9, 3e-18]), 1),
    ],
)
def test_a_root(residual, a, answer, slope):
    for unit, weight in in_all_units(answer):
        assert slope_at(residual)(a, answer, unit, weight) == pytest.approx(slope, rel=1e-5)


def test_a_root_below_the_solvers_absolute_tolerance():
    for a in (1e-13, 1e-7):
        assert slope_at(cubic)(a, 5 * a, 1.0, 1.0) == pytest.approx(1)


def test_compiled_and_in_single_precision(target):
    single, ones = np.float32, np.ones(2, np.float32)
    slope = slope_at(pair, target)
    assert slope(single(2), np.sqrt([1, 2], dtype=single), ones, ones) == pytest.approx(8**-0.5)
    assert slope(single(2), np.array([1, 1.41422], single), ones, ones) == pytest.approx(
        0.5 / 1.41422
    )
    with no_root():
        slope(single(2), np.array([1, 1.5], single), ones, ones)


def screened(u, source):
    padded = np.concatenate([[0.0], u, [0.0]])
    return 3 * u - padded[:-2] - padded[2:] - source


def relax(source, sweeps):
    u = np.zeros(len(source))
    for _ in range(sweeps):
        u = u - screened(u, source) / 3
    return u


@pytest.mark.parametrize("size", [120, 500])
def test_an_iteration_leaves_the_tail_of_a_field_unresolved(size):
    field = sg.implicit(relax, lambda u, source, sweeps: screened(u, source))
    gradient = interpreted(lambda source, sweeps: field(source, sweeps)[0]).grad
    for unit in UNITS:
        source = unit * np.eye(size)[0]
        assert gradient(source, 30)[0] == pytest.approx((3 - 5**0.5) / 2)
        with no_root():
            gradient(source, 5)


def test_a_problem_that_is_straight_along_its_error():
    def bellman(values, discount):
        return np.logaddexp(1 + discount * values, discount * values[::-1]) - values

    def iterate(discount, sweeps):
        values = np.zeros(2)
        for _ in range(sweeps):
            values = values + bellman(values, discount)
        return values

    solve = sg.implicit(iterate, lambda values, discount, sweeps: bellman(values, discount))
    gradient = interpreted(lambda discount, sweeps: solve(discount, sweeps)[0]).grad
    assert gradient(0.9, 150) == pytest.approx(100 * np.logaddexp(1, 0))
    with no_root():
        gradient(0.9, 20)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: optimize.fsolve(lambda x: [x[0] - 1e9, x[1] ** 2 + a], [1e9, 1.0])[1],
        lambda a: optimize.fsolve(lambda x: [x[0] - 1e9, growth(x[1], a - 2)], [1e9, 0.1])[1],
        lambda a: optimize.fsolve(lambda x: x**2 + a * 1e-18, 1e-9)[0],
        lambda a: optimize.newton(lambda x: x**2 + a * 1e-36, 1e-18, lambda x: 2 * x),
        lambda a: optimize.brentq(lambda x: x - a * 1e-18, 0, 1e-17),
        lambda a: optimize.brentq(lambda x: with_a_jump(x, 1 / a), 0, 1),
        lambda a: optimize.bisect(lambda x: np.tan(a * x), 0.5, 1),
    ],
)
def test_scipy_gives_no_root(f):
    with no_root():
        interpreted(f).grad(2.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: optimize.bisect(lambda x: x - a, -1, 2, xtol=1e-6),
        lambda a: optimize.brentq(cubic, -1, 2, args=(a,), xtol=1e-6),
        lambda a: optimize.bisect(lambda x: (x - a - 1) ** 3, -1, 2),
        lambda a: 1e18 * optimize.brentq(lambda x: cubic(1e18 * x, a), -1e-18, 2e-18, xtol=1e-30),
        lambda a: optimize.newton(cubic, 0.5, args=(a,), tol=1e-6),
        lambda a: optimize.newton(growth, np.full((2, 3), 0.5), args=(a,), tol=1e-6).mean(),
        lambda a: optimize.fsolve(chain, [0.5, 0.5], args=(a,), xtol=1e-6)[0],
        lambda a: optimize.fsolve(lambda x: [x[0] - 1e9, line(x[1], 2 * a)], [1e9, 0.1])[1],
    ],
)
def test_scipy_gives_a_root_at_or_near_zero(f):
    gradient = interpreted(f).grad
    for a in (0.0, 1e-20, 1e-13, 1e-7):
        assert gradient(a) == pytest.approx(1, rel=1e-5)
