"""`numpy.linalg` and `scipy.linalg`."""

import numpy as np
import scipy.linalg as sl
from numpy import linalg as la

from support.library.rows import row


def regular(a):
    """Far from singular, and in need of pivoting."""
    return a + 4 * np.eye(a.shape[-1])[::-1]


def positive(a):
    """Positive definite from either triangle, though it is not symmetric."""
    return a + 8 * np.eye(a.shape[-1])


def systems(a, b):
    return la.solve(regular(a), b), la.inv(regular(a)), la.det(a), la.slogdet(a)


def small_systems(a, b):
    return la.solve(regular(a), b), la.det(a), la.det(a[1:, 1:]), la.cholesky(positive(a))


def tensor_systems(a, b):
    tensor = regular(a).reshape(2, 3, 6)
    return la.tensorsolve(tensor, b), la.tensorinv(tensor)


def orthogonal_decompositions(a):
    return la.svd(a), la.qr(a, "complete"), la.eigh(a[:5]), la.svdvals(a.T @ a)


def vector_norms(x):
    by_axis = la.norm(x, 1, 0), la.norm(x, np.inf, -1, True), la.norm(x, 3, axis=1)
    return la.norm(x), *by_axis, la.vector_norm(x, ord=-1.5)


def structured_systems(a, b):
    factored = sl.cho_solve(sl.cho_factor(positive(a)), b)
    banded = sl.solve_banded((1, 2), a[:4] + 5 * np.eye(4)[:, 2:3], b)
    return factored, banded, sl.solveh_banded(a[:3] + 5 * np.eye(3)[:, 2:], b), sl.eigh(a)[1] ** 2


def lu_solves(a, b):
    factors = sl.lu_factor(regular(a))
    return factors, sl.lu_solve(factors, b), sl.lu_solve(factors, b, trans=1)


def complex_systems(a, b):
    z = regular(a) + 1j * b
    return la.solve(z, b[0]), la.det(z), sl.solve_banded((1, 1), z[:3], b[0]), sl.expm(1j * b)


ROWS = [
    row((la.solve, la.inv, la.det, la.slogdet), "nn", "nm", call=systems),
    row(la.solve, "33", "3", call=small_systems, compiled=True),
    row(la.solve, "m144", "k42", call=lambda a, b: la.solve(regular(a), b)),
    row(la.solve, "55", "55", call=complex_systems),
    row(la.det, "k44"),
    row((la.tensorsolve, la.tensorinv), "66", "23", call=tensor_systems),
    row(la.cholesky, "mnn", call=lambda a: la.cholesky(positive(a), upper=True)),
    row(la.qr, "65", call=orthogonal_decompositions),
    row(la.qr, "mn", call=lambda a: (la.qr(a), la.qr(a.T, mode="r"))),
    row(la.eigh, "mnn", UPLO="U"),
    row(la.eigvalsh, "nn", compiled=True),
    row(la.svd, "2km", full_matrices=False),
    row(la.svd, "56"),
    row((la.svdvals, la.matrix_rank), "mk", call=lambda a: (la.svdvals(a), la.matrix_rank(a))),
    row(la.pinv, "mk", call=lambda a: (la.pinv(a), la.pinv(a.T, 0.4))),
    row(la.lstsq, "km", "k2"),
    row(np.polyfit, "k", "k", "k", call=lambda x, y, w: np.polyfit(x, y, 2, w=w, full=True)[:3]),
    row(la.matrix_power, "nn", call=lambda a: (la.matrix_power(a, 6), la.matrix_power(a, -1))),
    row(la.multi_dot, "mn", "nk", "k", call=lambda a, b, c: la.multi_dot([a, b, b.T, b, c])),
    row((la.norm, la.vector_norm), "mn", call=vector_norms),
    row(la.matrix_norm, "kmn", call=lambda a: (la.matrix_norm(a, ord=2), la.norm(a, 1, (2, 0)))),
    row(la.cond, "66", call=lambda a: (la.cond(regular(a)), la.cond(regular(a), "nuc"))),
    row(
        (sl.cho_solve, sl.cho_factor, sl.cholesky, sl.solve_banded, sl.solveh_banded, sl.eigh),
        "66",
        "6",
        call=structured_systems,
    ),
    row(sl.solve, "nn", "n", call=lambda a, b: sl.solve(positive(a), b, True, assume_a="pos")),
    row((sl.inv, sl.det, sl.norm), "nn", call=lambda a: (sl.inv(a), sl.det(a), sl.norm(a))),
    row(sl.solve_triangular, "nn", "nm", trans="T", lower=True, unit_diagonal=True),
    row((sl.lu_factor, sl.lu_solve), "nn", "nm", call=lu_solves),
    row(sl.eigh, "nn", "nn", call=lambda a, b: sl.eigh(a, positive(b), lower=False)),
    row(sl.eigvalsh, "55", subset_by_index=(1, 2)),
    row((sl.svd, sl.svdvals), "66", call=lambda a: (sl.svd(a), sl.svdvals(a))),
    row(sl.qr, "km", call=lambda a: (sl.qr(a, mode="economic"), sl.qr(a, mode="r"))),
    row((sl.lstsq, sl.pinv), "75", "7", call=lambda a, b: (sl.lstsq(a, b), sl.pinv(a))),
    row(sl.expm, "nn", low=-1.5, high=1.5),
    row(sl.sqrtm, "55", call=lambda a: sl.sqrtm(positive(a))),
    row(sl.solve_discrete_lyapunov, "55", "55", low=-0.4, high=0.4),
    row(sl.block_diag, "mn", "k", ""),
    row(
        (sl.toeplitz, sl.hankel, sl.circulant),
        "m",
        "n",
        call=lambda c, r: (sl.toeplitz(c, r), sl.hankel(c, r), sl.hankel(c), sl.circulant(c)),
    ),
]
