"""Each routine of the `cpu` target against that of the `numpy` target."""

from importlib import import_module

import numpy as np
import pytest
from support.checker import assert_close, sample

from s2sgrad.backends.source.names import support_modules


def agreed(name, *arguments):
    ours, theirs = (
        getattr(import_module(support_modules(target)[name]), name)(*arguments)
        for target in ("cpu", "numpy")
    )
    assert ours.shape == theirs.shape
    assert_close(ours, theirs, 1e-9)
    return ours


@pytest.mark.parametrize("order", [0, 1, 7, 70])
@pytest.mark.parametrize("flag", [False, True])
def test_square_matrices(order, flag):
    a, b = sample(order, order), sample(order, 2, seed=1)
    positive = a @ a.T + np.eye(order)
    agreed("lu_solve", b, agreed("lu_factor", a), flag)
    agreed("triangular_solve", b, agreed("cholesky_factor", positive), True, False, flag)
    agreed("triangular_solve", b, a, False, True, flag)
    agreed("keep_zero_columns", b, b * [flag, 0])
    agreed("symmetric_values", positive)
    agreed("symmetric_system", positive, flag, False)
    bands = sample(4, order)
    agreed("band_cholesky_diagonal", bands + 9 * flag * np.eye(4, 1))


@pytest.mark.parametrize("order", [0, 1, 2, 7, 70])
@pytest.mark.parametrize(("below", "above"), [(0, 0), (1, 1), (2, 1), (0, 3), (3, 0), (9, 8)])
def test_bands(order, below, above):
    bands, b = sample(below + above + 1, order), sample(order, 2, seed=1)
    bands[above] += np.sign(bands[above]) * (0.2 if below and above else 2)
    factors = agreed("band_factor", bands, above)
    for transposed in (False, True):
        agreed("band_solve", b, factors, above, transposed)


def test_relatively_robust_representations():
    a = sample(7, 7)
    agreed("symmetric_system", a + a.T, True, True)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (6, 5), (5, 6), (40, 3)])
def test_rectangular_matrices(shape):
    a = sample(*shape)
    agreed("svd_values", a)
    agreed("thin_svd", a)
    agreed("full_svd", a, shape[0] > shape[1])
    tall = np.ascontiguousarray(a[:, : shape[0]])
    for columns in tall.shape:
        agreed("householder_basis", tall, columns)


def test_failures():
    assert (np.diag(agreed("cholesky_factor", -np.eye(5))) < 0).all()
    assert np.isnan(agreed("thin_svd", np.full((5, 5), np.inf))).all()
    assert np.isnan(agreed("symmetric_values", np.full((5, 5), np.nan))).all()
