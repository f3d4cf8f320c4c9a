"""Small programs with a wrong value or derivative under default settings.

Most may be refused instead: a located `UnsupportedError` passes, a wrong number never does.
"""

import math

import numpy as np
import scipy.linalg
from scipy import integrate
from support.conformance.casekit import case

ZEROS = np.zeros(3)
DESIGN = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 7.0]])
SOLUTION = np.array([1.0, 2.0])


# Fused multiply-adds and reordered sums


@case(2.0, np.linspace(-0.7, 0.7, 11), 0.7)
def semicircle(scale, x, radius):
    """At each end the two squares are equal, so their difference is exactly zero."""
    return scale * np.sum(np.sqrt(radius**2 - x**2))


@case(1.0, np.full(100, 0.01))
def whole_part_of_a_running_total(x, steps):
    total = 0.0
    for step in steps:
        total += step
    return x * int(total)


# An integer, a boolean and a float where paths meet


@case(
    0.5,
    np.array([1_700_000_000_000_000_100, 1_700_000_000_000_000_003, 1_700_000_000_000_000_050]),
    may_refuse=True,
)
def time_since_the_earliest_stamp(rate, nanoseconds):
    first = math.inf
    for stamp in nanoseconds:
        first = min(first, stamp)
    return rate * (nanoseconds[0] - first)


@case(0.5, may_refuse=True)
def array_filled_with_an_integer_or_a_float(x):
    values = np.full(3, 0 if x > 0 else 0.5)
    values[0] = 3.7 * x
    return values.sum() + x


# Python's own floats


@case(-4.0, may_refuse=True)
def size_of_a_complex_root(discriminant):
    return max(0.0, abs((-1 + discriminant**0.5) / 2))


# Integrals


@case(0.4, grad=-math.atan(1 / 0.6) - math.atan(1 / 0.4), second=False, may_refuse=True)
def integrand_with_an_unmarked_jump(p):
    return integrate.quad(lambda t: np.arctan(1 / (t - p)), 0, 1)[0]


# The library


@case(720.0, grad=1.0, second=False)
def complex_exponential_that_overflows(x):
    return np.exp(x + 0j).imag + x


@case(np.array([1.0, -3.0, 2.0]), may_refuse=True)
def branch_on_whether_roots_are_real(coefficients):
    roots = np.roots(coefficients)
    return roots.real.sum() * (2.0 if np.isrealobj(roots) else 1.0)


@case(np.array([[1.0, 2.0], [3.0, 5.0]]), may_refuse=True)
def empty_residual_of_least_squares(a):
    x, residual, _, _ = scipy.linalg.lstsq(a, np.array([1.0, 2.0]))
    return x.sum() + np.sum(residual) + a[0, 0]


@case(np.ones(4), raises=ValueError, may_refuse=True)
def write_to_an_array_made_read_only(x):
    y = x.copy()
    y.setflags(write=False)
    y[0] = 1.0
    return y.sum()


# Memory for a branch that is never taken


@case(np.ones(9), 10**6)
def huge_array_in_an_untaken_branch(x, n):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 100.0:
            table = np.zeros((n, n))
            for j in range(n):
                table[j, j] = x[i]
            total += np.sum(table * table)
        total += x[i] ** 2
    return total


@case(1.0, 110_000, grad=109_999.0 / 2, second=False)
def recurrence_that_rescales_rarely(rate, n):
    """The whole of `y` goes on the tape for every pass, though no pass rescales it."""
    y = np.ones(n)
    for i in range(1, n):
        y[i] = rate * y[i - 1]
        if abs(y[i]) > 1e100:
            y /= abs(y[i])
    return np.mean(y)
