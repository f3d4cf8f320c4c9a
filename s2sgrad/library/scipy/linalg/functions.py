"""Functions of matrices. They need no eigenvectors, so repeated eigenvalues do no harm."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.intrinsics import refuse
from s2sgrad.library.numpy.dimensions import with_rank
from s2sgrad.library.numpy.linalg.embedding import embedded, extracted
from s2sgrad.library.numpy.linalg.operations import determinants, solves
from s2sgrad.library.numpy.linalg.stacks import (
    check_square,
    each_matrix,
    identity_like,
    real_doubles,
    rounded,
    stacked_alike,
)
from s2sgrad.library.registry import implements

PADE_DEGREE = 13
# Up to this norm, the approximant and its derivative are exact to rounding.
PADE_REACH = 4.0

MOST_STEPS = 64
# An iteration that converges quadratically goes on for so many steps once it is `CLOSE`. Each
# doubles the order up to which the derivatives are right, even if the value was right at once.
LAST_STEPS, CLOSE = 3, 1e-6

# From this order on, doubling is cheaper than one system for all the elements.
SMALLEST_DOUBLED = 10


def _apply(function: Callable[[Any], Any], a: Any) -> Any:
    check_square(a)
    if np.iscomplexobj(a):
        return rounded(extracted(_apply(function, embedded(a))), a)
    return rounded(each_matrix(function, a.shape[-2:], real_doubles(a)), a)


def _norm(a: Any) -> Any:
    return np.linalg.norm(stop_gradient(a), 1)


def _quotient(denominator: Any, numerator: Any) -> Any:
    return solves.solve(numerator, denominator, transposed=False, guarded=False)


def _exponential(a: Any) -> Any:
    """A Pade approximant of a fraction of `a`, squared back up."""
    excess = _norm(a) / PADE_REACH
    halvings = math.ceil(math.log2(excess)) if 1 < excess < np.inf else 0
    a = a * 0.5**halvings
    square, power, coefficient = a @ a, identity_like(a), 0.5
    even, odd = power.copy(), coefficient * power
    for k in range(2, PADE_DEGREE, 2):
        power = power @ square
        coefficient *= (PADE_DEGREE + 1 - k) / (k * (2 * PADE_DEGREE + 1 - k))
        even += coefficient * power
        coefficient *= (PADE_DEGREE - k) / ((k + 1) * (2 * PADE_DEGREE - k))
        odd += coefficient * power
    odd = a @ odd
    result = _quotient(even - odd, even + odd)
    for _ in range(halvings):
        result = result @ result
    return result


@implements(scipy.linalg.expm)
def expm(A: Any) -> Any:  # noqa: N803
    return _apply(_exponential, with_rank(A, 2))


def _square_root(a: Any) -> Any:
    """The Denman-Beavers iteration, whose pair tends to the root and its inverse."""
    size, identity = _norm(a), identity_like(a)
    root, inverse, steps, remaining = a / size, identity.copy(), 0, LAST_STEPS
    while remaining:
        if steps == MOST_STEPS or determinants.is_singular(root):
            refuse(
                "sqrtm is not supported where an eigenvalue is zero or negative",
                "Add a small multiple of the identity to a matrix that is semidefinite.",
            )
        following = 0.5 * (root + _quotient(inverse, identity))
        inverse = 0.5 * (inverse + _quotient(root, identity))
        root, steps = following, steps + 1
        if remaining < LAST_STEPS or _norm(root @ inverse - identity) < CLOSE:
            remaining -= 1
    return np.sqrt(size) * root


@implements(scipy.linalg.sqrtm)
def sqrtm(A: Any) -> Any:  # noqa: N803
    return _apply(_square_root, with_rank(A, 2))


def _stationary(a: Any, q: Any) -> Any:
    """x = a x a' + q. If `a` is stable it is a series, and each step doubles its terms."""
    x, power, steps, remaining = q.copy(), a.copy(), 0, LAST_STEPS
    while len(a) >= SMALLEST_DOUBLED and remaining > 0 and steps < MOST_STEPS:
        x, power, steps = x + power @ x @ power.T, power @ power, steps + 1
        remaining -= int(_norm(power) < CLOSE)
    if remaining == 0:
        return x
    pairs = (a[:, None, :, None] * a[:, None]).reshape(q.size, q.size)
    return np.linalg.solve(identity_like(pairs) - pairs, q.flatten()).reshape(q.shape)


@implements(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    if method not in (None, "direct", "bilinear"):
        raise ValueError(f"unknown method {method}")
    check_square(a, ValueError)
    check_square(q, ValueError)
    if np.shape(a)[-1] != np.shape(q)[-1]:
        raise ValueError("`a` and `q` must have the same shape")
    stacks = stacked_alike(real_doubles(a), real_doubles(q))
    return each_matrix(_stationary, np.shape(q)[-2:], *stacks)
