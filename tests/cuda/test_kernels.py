"""Loops of each kind: where their threads go, and that values and derivatives are right."""

import math
import re

import numba
import numpy as np
import pytest
from support.checker import assert_close, check, sample

import s2sgrad as sg
from s2sgrad import nn


def on_device(function, **options):
    return sg.differentiate(function, target="cuda", **options)


def assert_as_on_numpy(function, *args, tolerance=1e-10, **options):
    f = on_device(function, **options)
    expected = f.with_options(target="numpy").value_and_grad(*args)
    assert_close(f.value_and_grad(*args), expected, tolerance)
    return f.value_and_grad.source(*args), f.value_and_grad.explain(*args)


def line_stencil(u):
    out = np.zeros(len(u))
    for i in range(1, len(u) - 2):
        out[i] = math.sin(u[i - 1]) * u[i + 2] - u[i]
    return np.sum(out**2)


def grid_stencil(u):
    for _ in range(3):
        v = u.copy()
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = u[i - 1, j] * u[i, j + 1] + math.cos(u[i + 1, j - 1])
        u = v
    return np.sum(u**2)


def sliced_stencil(u):
    return np.sum((u[2:] - 2 * u[1:-1] + u[:-2]) ** 3)


def shared_scalars(x, p):
    total = 0.0
    for i in numba.prange(len(x)):
        total += math.sin(p[0] * x[i] + p[5])
    return total


def shared_vector(x, w):
    total = 0.0
    for i in numba.prange(x.shape[0]):
        z = 0.0
        for j in range(x.shape[1]):
            z += x[i, j] * w[j]
        total += math.tanh(z)
    return total


def columns(x):
    return np.sum(x.max(0) * x.sum(0)) + np.sum(x.min(1) ** 2)


def halved_until_small(x):
    out = np.empty(len(x))
    for i in numba.prange(len(x)):
        y = x[i]
        while y > 0.01:
            y = 0.5 * math.sin(y)
        out[i] = y
    return np.sum(out**2)


def overwritten_in_place(x):
    u = x.copy()
    for _ in range(int(len(x) > 0) + 1):
        for i in numba.prange(len(u)):
            y = u[i]
            for _ in range(i % 4):
                y = math.sin(y) * x[i]
            u[i] = y
    return np.sum(u**2)


def private_arrays(x):
    total = 0.0
    for i in numba.prange(x.shape[0]):
        old, new = x[i].copy(), np.zeros(x.shape[1])
        for _ in range(i % 3 + 1):
            for j in range(len(old)):
                new[j] = math.sin(old[j - 1] * old[j])
            old, new = new, old
        total += np.sum(old * np.arange(len(old)))
    return total


def relaxed(x):
    while np.sum(x**2) > 1.0:
        x = 0.6 * np.sin(x)
    return np.sum(x**3)


def forced(x, force):
    for t in range(len(force)):
        x = np.sin(x) * force[t]
    return np.sum(x)


WITHOUT_ATOMICS = [
    (line_stencil, sample(40)),
    (grid_stencil, sample(7, 9)),
    (sliced_stencil, sample(40)),
    (shared_scalars, sample(300), sample(6)),
    (shared_vector, sample(40, 6), sample(6)),
    (columns, sample(900, 5)),
    (halved_until_small, sample(40, low=0.1)),
    (overwritten_in_place, sample(40)),
    (private_arrays, sample(12, 6)),
    (forced, sample(40), sample(6)),
]


@pytest.mark.parametrize("case", WITHOUT_ATOMICS, ids=lambda case: case[0].__name__)
def test_an_adjoint_is_parallel_with_no_atomics(device, case):
    function, *args = case
    source, explanation = assert_as_on_numpy(function, *args, wrt=tuple(range(len(args))))
    assert "atomic_add" not in source
    assert "runs in parallel" in explanation
    assert "slow" not in explanation


@pytest.mark.parametrize(
    "case", [*WITHOUT_ATOMICS, (relaxed, sample(40))], ids=lambda case: case[0].__name__
)
def test_second_order(emulated, case):
    function, *args = case
    check(function, *(x[:12] for x in args), target="cuda", wrt=tuple(range(len(args))))


def test_a_true_scatter_is_atomic(device):
    def f(x, places):
        return np.sum(np.sin(x[places]))

    source, explanation = assert_as_on_numpy(f, sample(9), np.arange(600) ** 2 % 9)
    assert "atomic_add(d_x" in source
    assert "with atomic additions" in explanation


def test_the_last_of_several_writes_stays(device):
    def f(x, places):
        out = np.ones(9)
        out[places] = x
        return np.sum(out**2 * np.arange(9))

    _, explanation = assert_as_on_numpy(f, sample(300), np.arange(300) ** 2 % 9)
    assert "slow" not in explanation


def test_threads_whose_tapes_outgrow_their_scratch_run_again_and_print_once(
    device, capsys, monkeypatch
):
    monkeypatch.setattr("s2sgrad.lower.device.kernels.scratch.FIRST_GUESS", 8)

    def f(x):
        print("begun")
        total = 0.0
        for i in numba.prange(len(x)):
            y = x[i]
            while y > 0.01:
                y = 0.995 * math.sin(y)
            total += y * x[i]
        return total

    x = sample(6, low=0.5)
    gradient = on_device(f).grad(x)
    assert capsys.readouterr().out == "begun\n"
    assert_close(gradient, sg.differentiate(f, target="numpy").grad(x))


def test_vmap_gives_each_example_a_thread(device):
    def loss(w, x):
        h = x
        while np.sum(h**2) > 0.1:
            h = 0.3 * np.tanh(w @ h)
        return np.sum(h)

    w, xs = sample(6, 6), sample(20, 6)
    ours, theirs = (
        sg.vmap(sg.differentiate(loss, target=each).grad, (None, 0)) for each in ("cuda", "numpy")
    )
    assert_close(ours(w, xs), theirs(w, xs))
    assert "slow" not in ours.explain(w, xs)


def test_code_with_no_parallelism_is_right_and_explained(device):
    def decay(x):
        level = 1.0
        for i in range(len(x)):
            level = math.sin(level) + x[i]
        return level

    _, explanation = assert_as_on_numpy(decay, sample(50))
    assert "slow: one GPU thread runs this, since a pass may need level from" in explanation
    _, explanation = assert_as_on_numpy(relaxed, sample(40))
    assert "slow: the host waits for the device on each pass" in explanation


def test_products_factorisations_and_transforms_go_to_the_libraries(device):
    def f(a, stack):
        square = a.T @ a + np.eye(6)
        lower = np.linalg.cholesky(square)
        x = np.linalg.solve(lower + 0.1, a[0]) + np.linalg.eigvalsh(square) + np.cumsum(a[1])
        x = x + np.linalg.svd(a, compute_uv=False) + np.sort(a[2])
        return np.sum(np.abs(np.fft.rfft(x)) ** 2) + np.sum(np.sin(stack @ stack))

    source, _ = assert_as_on_numpy(f, sample(8, 6), sample(5, 6, 6), wrt=(0, 1), tolerance=1e-9)
    called = set(re.findall(r"(\w+)_on_device\(", source))
    assert {"cholesky_factor", "lu_solve", "fourier", "stacked_product", "argsort"} <= called
    assert "multiply_matrices(" in source


def test_zero_times_infinity_runs_again_guarded(device):
    def f(x):
        return np.sum(np.where(x > 0, np.sqrt(x), 0.0))

    x = np.array([4.0, 0.0, -1.0, 1.0, 0.25, 16.0])
    assert_close(on_device(f).grad(x), np.array([0.25, 0, 0, 0.5, 1, 0.125]))


def test_long_float32_sums_keep_their_digits(device):
    x = np.full((1000, 100), 0.1, np.float32)
    x[-1, -1] = np.inf
    f = on_device(lambda x: (x.sum(0), x.sum(1), x[:-1].sum()))
    for ours, exact in zip(f(x), f.__wrapped__(x.astype(float)), strict=True):
        np.testing.assert_allclose(ours, exact, 3e-7)


def test_a_float32_sum_carried_through_nested_loops(device):
    def f(x):
        total = np.float32(0)
        for i in range(len(x)):
            for j in range(i):
                total += x[i] * x[j]
        return total

    assert_as_on_numpy(f, sample(40, low=0.5).astype(np.float32), tolerance=1e-5)


def test_a_name_in_a_kernel_leaves_its_bound_alone(device):
    def f(x, k):
        total = 0.0
        for i in range(len(x)):
            count = k[i]
            total += x[i] * count
        return total

    assert_as_on_numpy(f, sample(40), np.full(40, 100))


def test_float32_kernels_hold_no_float64(device):
    rng = np.random.default_rng(0)
    model = nn.Sequential(
        [
            nn.Conv.init(rng, (3, 3), 2, 5, activation=nn.gelu),
            nn.MaxPool(2),
            nn.BatchNorm.init(rng, 5),
            nn.Flatten(),
            nn.Dense.init(rng, 20, 6),
        ]
    )

    def loss(model, x):
        return -nn.log_softmax(model(x, True))[:, 0].mean()

    x = sample(5, 6, 6, 2).astype(np.float32)
    source, _ = assert_as_on_numpy(loss, model, x, tolerance=1e-4)
    assert "float64" not in source[source.index("@device_kernel") : source.index("FAILURES")]


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1)])
def test_empty_and_single_arrays(device, shape):
    assert_as_on_numpy(lambda x: np.sum(np.sin(x @ x.T)) + np.sum(x.sum(0) ** 2), sample(*shape))
