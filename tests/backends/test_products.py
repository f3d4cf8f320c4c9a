import itertools

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg


def layouts(a, b, total):
    """Plain, transposed and inner factors, and a product that adds."""
    total = total + a @ b
    return total, (b.T @ a.T), a[1:, 1:] @ b[1:, :-1], a.T @ total, total @ b.T


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_every_edge_of_a_tile(dtype, tolerance):
    compiled = sg.differentiate(layouts, target="cpu", threads=3)
    sizes = itertools.product([530, 6, 7, 13], [5, 129, 270], [5, 8, 17, 33, 49, 64, 70, 200])
    for rows, depth, columns in sizes:
        shapes = (rows, depth), (depth, columns), (rows, columns)
        arguments = [sample(*shape, seed=k).astype(dtype) for k, shape in enumerate(shapes)]
        for actual, wanted in zip(compiled(*arguments), layouts(*arguments), strict=True):
            assert actual.dtype == dtype
            assert_close(actual, wanted, tolerance)


def test_an_empty_product_is_zero():
    compiled = sg.differentiate(lambda a, b, k: a[:, :k] @ b[:k], target="cpu")
    assert np.array_equal(compiled(sample(7, 5), sample(5, 9), 0), np.zeros((7, 9)))


def test_very_large_products_go_to_blas():
    def products(a, b):
        return a @ b + a.T @ b, a[:, 2:] @ b[:, 2:].T

    a, b = (sample(1030, 1030, seed=k).astype(np.float32) for k in range(2))
    assert_close(sg.differentiate(products, target="cpu", threads=2)(a, b), products(a, b), 1e-5)
