"""Sparse Jacobians against finite differences of the plain function."""

import numpy as np
import pytest
from scipy import sparse
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad.autodiff.sparsity import patterns


def differences(function, x, *args, step=1e-6):
    units = np.eye(x.size).reshape(-1, *x.shape) * step
    return np.array(
        [np.ravel(function(x + h, *args) - function(x - h, *args)) for h in units]
    ).T / (2 * step)


def sparse_jacobian(function, target="numpy", **options):
    return sg.jacobian(sg.differentiate(function, target=target), sparse=True, **options)


def stencil(u):
    r = np.exp(u)
    for i in range(1, len(u) - 1):
        r[i] += u[i - 1] - 2 * u[i] + u[i + 1] ** 2
    return r


def periodic(u):
    return np.roll(u, 1) * u - np.sin(np.roll(u, -1))


def plate(u):
    u = u.reshape(5, -1)
    return u[2:, 1:-1] * u[:-2, 1:-1] + u[1:-1, 2:] - u[1:-1, :-2] + u[1:-1, 1:-1]


EDGES = np.random.default_rng(0).integers(0, 30, (2, 40))
BAND = np.eye(30) + 2 * np.eye(30, k=3)
THIN = sparse.csr_array(BAND)


def graph(u):
    flows = np.zeros(len(u))
    np.add.at(flows, EDGES[0], np.tanh(u[EDGES[1]]))
    return flows


def products(u):
    return np.concatenate(
        [BAND @ u**2, THIN @ u, u @ THIN, (BAND[:5, :5] @ u.reshape(5, 6)).ravel()]
    )


def blocks(u):
    rows = u.reshape(10, 3)
    return np.stack([rows.sum(1), np.cumsum(rows, 1)[:, 1], np.linalg.norm(rows, axis=1)])


def convolved(u):
    return sg.nn.conv(u.reshape(1, -1, 2), np.ones((3, 2, 1)))


def arrow(u):
    return np.append(u * u[0], u @ u)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(
    "function", [stencil, periodic, plate, graph, products, blocks, convolved, arrow]
)
def test_the_pattern_is_exact(function, mode):
    x = sample(30)
    found, expected = sparse_jacobian(function, mode=mode)(x), differences(function, x)
    assert_close(found.toarray(), expected, 1e-8)
    assert found.format == "csr" and found.has_canonical_format
    assert found.nnz == np.count_nonzero(expected)


def test_entries_that_happen_to_be_zero_are_kept():
    jacobian = sparse_jacobian(lambda u: u[1:] * u[:-1] + np.where(u[1:] > 0, u[0], 0))
    assert jacobian(np.zeros(9)).nnz == 23
    assert jacobian(np.ones(9)).sum() == 24


def upwind(u, picks):
    r = u[picks] ** 2
    for i in range(1, len(u) - 1):
        r[i] += u[i] * (u[i - 1] if u[i] > 0 else u[i + 1])
    return r + np.sort(u)


def test_branches_indices_and_sizes_may_change(target):
    jacobian, random = sparse_jacobian(upwind, target), np.random.default_rng(0)
    for size in (12, 12, 12, 40, 40, 12):
        x, picks = random.normal(size=size), random.integers(0, size, size)
        assert_close(jacobian(x, picks).toarray(), differences(upwind, x, picks), 1e-8)
        picks[:] = picks[::-1].copy()
        assert_close(jacobian(x, picks).toarray(), differences(upwind, x, picks), 1e-8)


def test_a_large_band_is_probed_once(monkeypatch):
    jacobian, x = sparse_jacobian(stencil, "cpu"), sample(200_000)
    first = jacobian(x)
    first.indices[:] = 0
    monkeypatch.delattr(patterns.Detector, "_search")
    found = jacobian(2 * x)
    assert found.nnz == 3 * len(x) - 4
    assert_close(found.diagonal(1)[1:], 4 * x[2:])


def energy(x):
    total = 0.0
    for i in range(len(x) - 1):
        total += 100 * (x[i + 1] - x[i] ** 2) ** 2 + np.cos(x[i] * x[(3 * i) % len(x)])
    return total


def test_hessian(target):
    f, x = sg.differentiate(energy, target=target), sample(25)
    found = sg.hessian(f, sparse=True)(x)
    assert_close(found.toarray(), differences(f.with_options(target="numpy").grad, x), 1e-8)
    assert found.nnz < 5 * 25


def test_structures_and_edges():
    f = sg.differentiate(lambda x, p: (x * p["a"], x.sum()), wrt=(0, 1), target="numpy")
    (by_x, by_p), (row, none) = sg.jacobian(f, sparse=True)(np.arange(6), {"a": 2.0})
    assert_close(by_x.toarray(), 2 * np.eye(6))
    assert_close(by_p["a"].toarray(), np.arange(6.0)[:, None])
    assert (row.shape, row.nnz, none["a"].shape, none["a"].nnz) == ((1, 6), 6, (1, 1), 0)
    assert sparse_jacobian(np.sin)(np.zeros(0)).shape == (0, 0)
    assert sparse_jacobian(np.sin)(np.zeros(7, np.float32)).dtype == np.float32


def test_the_outputs_option_and_one_print(capsys):
    @sg.differentiate(outputs="out", target="numpy")
    def fill(u, out):
        print("filling")
        out[:] = periodic(u)

    out, x = np.zeros(8), sample(8)
    assert_close(sg.jacobian(fill, sparse=True)(x, out).toarray(), differences(periodic, x), 1e-8)
    assert capsys.readouterr().out == "filling\n" and not out.any()


def test_inside_differentiated_code():
    def loss(x, a, is_sparse):
        return np.sum((sg.jacobian(lambda u: a @ periodic(u), sparse=is_sparse)(x) @ x) ** 2)

    f = sg.differentiate(loss, wrt=(0, 1), static="is_sparse", target="numpy")
    assert_close(f.grad(sample(8), np.eye(8), True), f.grad(sample(8), np.eye(8), False))


def test_refusals():
    with pytest.raises(sg.UnsupportedError, match="any number of times"):
        sparse_jacobian(lambda u: u[np.random.permutation(len(u))])(sample(6))
    with pytest.raises(TypeError, match="must be real"):
        sparse_jacobian(np.fft.fft)(sample(6))
