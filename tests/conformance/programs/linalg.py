"""Dense linear algebra and special functions, from NumPy and SciPy.

Results never depend on the sign that a library gives to an eigenvector or a singular vector.
"""

import numpy as np
import scipy.linalg
import scipy.special as sc
from numpy.linalg import inv, norm
from scipy import linalg, stats
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.special import erf, expit, gammaln, logsumexp, ndtr, xlogy
from support.conformance.casekit import case


def sample(seed, *shape, low=-1.0, high=1.0):
    return np.random.RandomState(seed).uniform(low, high, shape)


def checksum(a):
    flat = np.ravel(a)
    return np.sum(np.sin(flat + 0.37 * np.arange(1, flat.size + 1)))


def positive_definite(a):
    return a @ a.T + np.diag(1.0 + np.arange(len(a)))


@case(sample(1, 3, 3) + 2 * np.eye(3), sample(2, 3), sample(3, 3, 2), wrt=(0, 1, 2))
def solve_with_vector_and_matrix_right_sides(a, b, c):
    symmetric = scipy.linalg.solve(positive_definite(a), b, assume_a="pos")
    return checksum(np.linalg.solve(a, b)) + checksum(np.linalg.solve(a.T, c)) + checksum(symmetric)


@case(sample(4, 3, 3) + 2 * np.eye(3)[::-1])
def inverse_determinant_and_signed_log_determinant(a):
    sign, logdet = np.linalg.slogdet(a)
    return (
        checksum(inv(a) + linalg.inv(a @ a).T)
        + np.linalg.det(a[:2, 1:]) * linalg.det(a) / 10
        + sign * logdet
    )


@case(sample(5, 3, 2, 2) + 2 * np.eye(2), sample(6, 3, 2), wrt=(0, 1))
def stacks_of_matrices(a, b):
    x = np.linalg.solve(a, b[..., None])[..., 0]
    factor = np.linalg.cholesky(a @ a.swapaxes(-1, -2))
    return (
        checksum(x)
        + checksum(np.linalg.det(a))
        + checksum(inv(a) @ factor)
        + checksum(np.linalg.slogdet(a)[1])
    )


@case(sample(7, 4, 4), sample(8, 4), wrt=(0, 1))
def cholesky_and_triangular_solves(a, y):
    lower = np.linalg.cholesky(positive_definite(a))
    upper = linalg.cholesky(positive_definite(a.T))
    white = solve_triangular(lower, y, lower=True)
    back = solve_triangular(upper, white, trans="T", check_finite=False)
    unit = solve_triangular(a, y, unit_diagonal=True)
    return checksum(back) + checksum(unit) + np.log(np.diag(lower)).sum()


@case(sample(9, 3, 3), sample(10, 3, 2), wrt=(0, 1))
def factor_once_and_solve_repeatedly(a, b):
    factor = cho_factor(positive_definite(a), lower=True)
    lu_and_pivots = linalg.lu_factor(a + 2 * np.eye(3)[::-1])
    for _ in range(3):
        b = cho_solve(factor, np.sin(b)) + linalg.lu_solve(lu_and_pivots, b)
    return checksum(b)


@case(sample(11, 4, 4))
def symmetric_eigenvalues_and_vectors(a):
    w, v = np.linalg.eigh(positive_definite(a))
    matrix_log = (v * np.log(w)) @ v.T
    return checksum(matrix_log) + checksum(v[:, 0] ** 2) + checksum(np.linalg.eigvalsh(a + a.T))


@case(sample(12, 3, 3) + np.diag([0.0, 2.0, 4.0]))
def eigh_and_cholesky_read_one_triangle(a):
    upper_only = np.linalg.eigvalsh(a, UPLO="U")
    return checksum(np.linalg.eigh(a)[0]) * checksum(upper_only) + checksum(
        np.linalg.cholesky(a + 3 * np.eye(3))
    )


@case(sample(13, 4, 3))
def thin_svd_and_singular_values(a):
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    rank_two = u[:, :2] @ np.diag(s[:2]) @ vt[:2]
    return checksum(rank_two) + checksum(u @ vt) + checksum(np.linalg.svd(a[:2], compute_uv=False))


@case(sample(14, 4, 3))
def qr_with_signs_fixed(a):
    q, r = np.linalg.qr(a)
    signs = np.sign(np.diag(r))
    return (
        checksum(q * signs)
        + checksum(signs[:, None] * r)
        + checksum(np.linalg.qr(a.T, mode="r") ** 2)
    )


@case(sample(15, 6, 3), sample(16, 6), wrt=(0, 1))
def least_squares_and_polyfit(a, y):
    beta, residual, _rank, _ = np.linalg.lstsq(a, y, rcond=None)
    slope, intercept = np.polyfit(a[:, 0], y, 1)
    return checksum(beta) + residual[0] + slope * np.exp(intercept)


@case(sample(17, 2, 4), sample(18, 4, 3), wrt=(0, 1))
def pseudo_inverse_wide_and_tall(wide, tall):
    return checksum(np.linalg.pinv(wide)) + checksum(linalg.pinv(tall))


@case(sample(19, 3, 4))
def vector_and_matrix_norms(a):
    vectors = norm(a[0]) * norm(a[1], 1) + norm(a[2], np.inf) * norm(a[:, 0], ord=3)
    matrices = (
        norm(a) * norm(a, 2) + norm(a, "nuc") * norm(a, 1) + norm(a[:2], "fro") * norm(a, np.inf)
    )
    return (
        vectors
        + matrices
        + checksum(a / norm(a, axis=1, keepdims=True))
        + checksum(norm(a, ord=1, axis=0))
    )


@case(sample(20, 3, 3) * 0.5 + np.eye(3), sample(21, 3), wrt=(0, 1))
def matrix_powers_and_chains(a, v):
    chain = np.linalg.multi_dot([a, np.linalg.matrix_power(a, -2), a.T, v])
    return checksum(np.linalg.matrix_power(a, 5) @ v / 5) + checksum(chain)


@case(sample(22, 3, 3), sample(23, 2), 0.8, wrt=(0, 1, 2))
def matrix_exponential_of_a_block_diagonal(a, v, t):
    generator = linalg.block_diag(a, linalg.toeplitz(v))
    return checksum(scipy.linalg.expm(generator * t))


@case(sample(24, 3, 5) + np.array([[0.0], [3.0], [0.0]]), sample(25, 5), wrt=(0, 1))
def banded_solve(bands, rhs):
    return checksum(linalg.solve_banded((1, 1), bands, rhs))


@case(sample(26, 3, 3), may_refuse=True)
def spectral_radius_of_a_general_matrix(a):
    return np.max(np.abs(np.linalg.eigvals(a + 1.0))) ** 2


@case(sample(27, 6, low=-1.5, high=1.5))
def error_functions_and_normal_quantiles(x):
    p = ndtr(x)
    return checksum(erf(x) * sc.erfc(x / 2) + sc.log_ndtr(2 * x)) + checksum(
        sc.ndtri(p**2) + sc.erfinv(p - 0.5)
    )


@case(sample(28, 5, low=0.6, high=3.5), np.array([0.0, 2.0, 1.0, 0.0, 4.0]))
def gamma_family_and_xlogy(x, counts):
    poisson = xlogy(counts, x) - x - gammaln(counts + 1)
    others = gammaln(x + counts) - sc.gamma(x / 2) + sc.digamma(x) + sc.betaln(x, x[::-1] + 1)
    return checksum(poisson) + checksum(others) + checksum(xlogy(x, x[::-1]))


@case(sample(29, 3, 4, low=-2.0, high=2.0), sample(30, 4, low=0.2), wrt=(0, 1))
def logsumexp_softmax_and_expit(a, w):
    normalised = a - logsumexp(a, axis=1, keepdims=True)
    return (
        checksum(normalised * sc.softmax(a, axis=0))
        + checksum(sc.logit(expit(a) * w))
        + logsumexp(a[0], b=w) * logsumexp(a)
    )


@case(sample(31, 5), 0.2, 0.9, wrt=(0, 1, 2))
def normal_distribution_from_scipy_stats(x, mean, scale):
    censored = stats.norm.cdf(x, loc=mean, scale=scale) * stats.norm.pdf(x / scale)
    return checksum(censored) + stats.norm.logpdf(x, mean, scale).sum()


@case(sample(32, 5, low=0.4, high=3.0))
def bessel_functions_and_stable_logarithms(x):
    waves = sc.j0(x) + x * sc.j1(2 * x) + sc.i0(x / 2) * sc.beta(x, 1.5)
    logs = sc.log_softmax(x) * sc.log_expit(-x) + sc.entr(x / 4) + sc.xlog1py(x, x[::-1])
    return checksum(waves) + checksum(logs)


@case(sample(33, 3, 3), sample(34, 3, 3), wrt=(0, 1))
def matrix_pencil_condition_number_and_complex_matrices(a, b):
    frequencies = linalg.eigh(a + a.T, positive_definite(b), eigvals_only=True)
    response = np.linalg.solve(a + 2j * np.eye(3), linalg.expm(1j * b)[:, 0])
    return (
        checksum(frequencies)
        + np.log(np.linalg.cond(positive_definite(a)))
        + checksum(np.abs(response))
    )
