"""Solves with both factors of a matrix are differentiated as one solve with the matrix."""

import numpy as np
import pytest
from scipy import linalg
from support.checker import check, sample

import s2sgrad as sg


def by_cho_solve(a, b):
    return np.sum(np.sin(linalg.cho_solve(linalg.cho_factor(a), b)))


def by_two_substitutions(a, b):
    lower = np.linalg.cholesky(a)
    half = linalg.solve_triangular(lower, b, lower=True)
    return np.sum(np.sin(linalg.solve_triangular(lower.T, half)))


def by_general_solves(a, b):
    lower = np.linalg.cholesky(a)
    return np.sum(np.sin(np.linalg.solve(lower.T, np.linalg.solve(lower, b))))


def by_lu_solve(a, b):
    return np.sum(np.sin(linalg.lu_solve(linalg.lu_factor(a), b)))


def by_transposed_lu_solve(a, b):
    return np.sum(np.sin(linalg.lu_solve(linalg.lu_factor(a), b, trans=1)))


def with_the_same_factor_twice(a, b):
    lower = np.linalg.cholesky(a)
    return np.sum(np.sin(np.linalg.solve(lower, np.linalg.solve(lower, b))))


def with_the_other_triangle(a, b):
    packed, _ = linalg.cho_factor(a, lower=True)
    return np.sum(np.sin(linalg.cho_solve((packed, False), b))) + np.sum(packed**2)


JOINED = by_cho_solve, by_two_substitutions, by_general_solves, by_lu_solve, by_transposed_lu_solve


def system():
    return 0.3 * sample(6, 6) + 3 * np.eye(6), sample(6, seed=1)


@pytest.mark.parametrize("function", [*JOINED, with_the_same_factor_twice, with_the_other_triangle])
def test_derivatives(function, target):
    check(function, *system(), target=target, wrt=(0, 1))


@pytest.mark.parametrize("function", JOINED)
def test_the_adjoint_takes_two_more_substitutions(function):
    source = sg.differentiate(function, target="numpy").grad.source(*system())
    assert source.count("triangular_solve(") == 4
