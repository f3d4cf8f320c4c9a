"""Linear algebra where it is singular, degenerate or rejected."""

import numpy as np
import pytest
import scipy.linalg as sl
from numpy import linalg as la
from support.checker import assert_close, check, check_value, sample

import s2sgrad as sg


def of_rank(order, rank):
    """With small integers, so that elimination finds it exactly singular now and then."""
    return np.rint(3 * sample(order, rank)) @ np.rint(3 * sample(rank, order, seed=1))


def on_numpy(function):
    return sg.differentiate(function, target="numpy")


def determinant(a):
    return la.det(a)


@pytest.mark.parametrize(("order", "rank"), [(3, 1), (4, 3), (5, 3), (5, 4)])
def test_determinant_of_a_singular_matrix(order, rank):
    a = of_rank(order, rank) / 8
    check(determinant, a, target="numpy")
    a[0] = 0
    check(determinant, a, target="numpy")


def test_third_derivative_of_a_singular_determinant():
    def along(t, a, direction):
        return la.det(a + t * direction)

    a, direction = of_rank(5, 2) / 8, sample(5, 5, seed=2)
    points = np.arange(-3.0, 3.0)
    polynomial = np.polyfit(points, [along(t, a, direction) for t in points], 5)
    assert_close(on_numpy(along).grad.grad.grad(0.0, a, direction), 6 * polynomial[2], 1e-9)


def test_repeated_values_have_a_gradient():
    def invariants(a):
        return np.sum(np.log(la.eigh(a)[0])) + np.sum(la.svd(a)[1] ** 2)

    assert_close(on_numpy(invariants).grad(2 * np.eye(5)), 4.5 * np.eye(5))


def test_repeated_values_spare_the_other_vectors():
    def leading(a):
        w, v = la.eigh(a)
        return np.sum(np.sin(w[-1] * v[:, -1] ** 2 + la.svd(a)[0][:, 0] ** 2))

    check(leading, np.eye(5) + np.outer(sample(5), sample(5)), target="numpy", order=1)


def test_what_needs_the_vectors_of_repeated_values_is_refused(target):
    def logarithm(a):
        w, v = la.eigh(a)
        return ((v * np.log(w)) @ v.T)[1, 0]

    def strain(a):
        return np.sum((la.eigvalsh(a) - 1) ** 2)

    with pytest.raises(sg.UnsupportedError, match="repeated"):
        sg.differentiate(logarithm, target=target).grad(np.eye(3))
    with pytest.raises(sg.UnsupportedError, match="repeated"):
        on_numpy(strain).hvp(np.eye(3), 1 - np.eye(3))


def by_slices(a):
    w, v = la.eigh(a)
    return ((v[:, :2] * w[:2]) @ v[:, :2].T)[1, 0]


def by_pairs(a):
    w, v = la.eigh(a)
    total = 0.0
    for k in range(len(w)):
        total += np.sin(w[k]) * v[0, k] * v[1, k]
    return total


def by_singular_slices(a):
    u, s, vt = la.svd(a + np.eye(len(a)))
    return ((u[:, -2:] * (s[-2:] - 1)) @ vt[-2:])[1, 0]


@pytest.mark.parametrize("f", [by_slices, by_pairs, by_singular_slices])
def test_a_zero_factor_does_not_hide_a_repeated_value(f):
    a = np.diag([0.0, 0.0, 1.0, 2.0, 3.0])
    with pytest.raises(sg.UnsupportedError, match="repeated"):
        on_numpy(f).grad(a)
    with pytest.raises(sg.UnsupportedError, match="repeated"):
        on_numpy(f).jvp(a, np.ones_like(a))
    check(f, a + 0.1 * sample(5, 5), target="numpy")


def test_functions_of_a_matrix_with_repeated_values():
    def functions(a):
        return np.sum(np.sin(sl.sqrtm(a) + sl.expm(3 * a - 3 * np.eye(3)) + la.pinv(a)))

    check(functions, np.eye(3), target="numpy")


def test_several_extra_vectors_have_no_derivative():
    def column(a, k):
        return np.sum(la.svd(a)[0][:, k] ** 4)

    check(column, sample(7, 3), 2, target="numpy", order=1)
    assert np.isnan(on_numpy(column).grad(sample(7, 3), 3)).all()


def test_a_matrix_that_is_not_selected_contributes_nothing():
    def masked(a, keep):
        return np.sum(np.where(keep, la.slogdet(a)[1] + la.inv(a + np.eye(2))[:, 0, 0], 0.0))

    a = np.array([np.eye(2), np.zeros((2, 2)), np.full((2, 2), np.nan)])
    assert not on_numpy(masked).grad(a, np.array([True, False, False]))[1:].any()


def test_lyapunov_equation_by_doubling():
    def covariance(a):
        return np.sum(np.sin(sl.solve_discrete_lyapunov(a, np.eye(10))))

    check(covariance, sample(10, 10) / 4, target="numpy")
    check_value(covariance, sample(10, 10), target="numpy")


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_dtypes(dtype):
    def several(a):
        factors = la.cholesky(a), la.qr(a).R, la.eigh(a).eigenvalues, la.svd(a).S
        return *factors, la.solve(a, a[0]), la.matrix_power(a, 2), la.norm(a, 1), sl.det(a)

    check_value(several, (9 * np.eye(5) + np.tri(5)).astype(dtype), target="numpy")


@pytest.mark.parametrize("order", [2, 5])
def test_errors_are_raised_though_the_result_is_unused(order, target):
    def factor(a, b):
        la.inv(a)
        la.cholesky(b)
        return a[0, 0]

    f, identity = sg.differentiate(factor, target=target), np.eye(order)
    with pytest.raises(la.LinAlgError, match="Singular"):
        f(np.ones((order, order)), identity)
    with pytest.raises(la.LinAlgError, match="positive definite"):
        f(identity, -identity)


def test_scipy_checks_that_elements_are_finite():
    def solution(a, checks):
        return sl.solve_triangular(a, a[0], check_finite=checks)

    a = np.array([[1.0, 2.0], [np.nan, 1.0]])
    check_value(solution, a, False, target="numpy")
    with pytest.raises(ValueError, match="infs or NaNs"):
        on_numpy(solution)(a, True)


def fit(a, b):
    return b @ la.solve(a, b) + la.slogdet(a)[1]


def test_a_matrix_is_factored_once():
    f = on_numpy(fit).value_and_grad
    assert f.source(sample(6, 6), sample(6)).count("lu_factor(") == 1


def test_small_systems_are_solved_in_registers():
    f = sg.differentiate(fit, target="cpu").value_and_grad
    assert "lu_" not in f.source(sample(3, 3), sample(3))


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_lu_has_a_derivative_where_the_last_pivot_is_zero(target):
    singular = np.array([[4.0, 2.0, 1.0], [2.0, 3.0, 1.5], [1.0, 1.5, 0.75]])
    assert sl.lu_factor(singular)[0][-1, -1] == 0
    check(lambda a: np.sum(np.sin(sl.lu_factor(a)[0])), singular, target=target)
