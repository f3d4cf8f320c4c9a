"""Sparse matrices that come from outside the function."""

import numpy as np
import pytest
from scipy import sparse
from support.checker import assert_close, check_value, sample

import s2sgrad as sg

DENSE = sample(5, 6) * (sample(5, 6, seed=1) > 0)
SPARSE = sparse.csc_array(DENSE)


@pytest.mark.parametrize(
    ("kind", "dtype", "index_dtype"),
    [(sparse.csr_matrix, np.float64, np.int32), (sparse.csc_array, np.float32, np.int64)],
)
def test_products(kind, dtype, index_dtype):
    a = kind(DENSE.astype(dtype))
    a.indices, a.indptr = a.indices.astype(index_dtype), a.indptr.astype(index_dtype)

    def products(x, y):
        return a @ x, y @ a, a.T.dot(y.T), (2 * a).toarray()

    check_value(products, sample(6).astype(dtype), sample(7, 5), target="numpy")


def test_conversions():
    def conversions(factor):
        a = factor * SPARSE
        return a.toarray(), a.tocsr().data, a.T.tocsc().indptr, a.diagonal(-2), a.shape

    check_value(conversions, 1.5, target="numpy")


def test_the_rest_is_left_to_scipy():
    def energy(x, a):
        stiffness = a.T @ a + sparse.eye(6, format="csr") * a.sum()
        return x @ (stiffness @ x) + np.sum(sparse.diags([2.0] * 6) @ x)

    x, matrix = sample(6), DENSE.T @ DENSE + np.eye(6) * DENSE.sum()
    gradient = sg.differentiate(energy, target="numpy").grad(x, sparse.csr_array(DENSE))
    assert_close(gradient, 2 * matrix @ x + 2)


def test_an_infinite_element_that_is_not_used_adds_nothing():
    a = sparse.csr_array([[1.0, 2.0], [np.inf, 0.0]])
    assert_close(sg.differentiate(lambda x: (a @ x)[0], target="numpy").grad(sample(2)), [1, 2])


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda x, a: a @ x[1:], ValueError),
        (lambda x, a: a.setdiag(x[0]), sg.UnsupportedError),
        (lambda x, a: (x[0] * a + a).sum(), sg.UnsupportedError),
        (lambda x, a: sparse.csr_array((x[:1], [9], [0, 1]), (1, 6)).data[0], sg.UnsupportedError),
    ],
)
def test_errors(use, error):
    with pytest.raises(error):
        sg.differentiate(use, target="numpy").grad(sample(6), sparse.csr_array(DENSE))
