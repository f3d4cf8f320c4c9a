"""Arguments, results and errors."""

import re

import numba
import numpy as np
import pytest
from scipy import linalg, special
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad.backends.cuda import gpu
from s2sgrad.backends.cuda.emulator.device import Buffer
from s2sgrad.core.device_arrays import is_on_device


def energy(x, w):
    return np.sum(np.sin(x) * w)


def test_device_arguments_choose_the_target_and_results_stay(device):
    x, w = sample(9), sample(9, seed=1)
    f = sg.differentiate(energy)
    value, gradient = f.value_and_grad(device.upload(x), w)
    assert "@device_kernel" in f.value_and_grad.source()
    assert is_on_device(value)
    assert_close((value.get(), gradient.get()), (energy(x, w), np.cos(x) * w))
    _, tangent = f.jvp(device.upload(x), device.upload(w.astype(np.float32)), w)
    assert_close(tangent.get(), np.sum(np.cos(x) * w * w), 1e-6)


def test_numpy_arguments_give_numpy_results(device):
    value, gradient = sg.differentiate(energy, target="cuda").value_and_grad(sample(9), 2.0)
    assert (type(value), type(gradient)) == (np.float64, np.ndarray)


def test_device_arguments_are_not_copied(emulated):
    x = emulated.upload(sample(9))
    f = sg.differentiate(lambda x: 2 * x)
    emulated.counts.clear()
    f(x)
    # The status, and the result.
    assert emulated.counts == {"allocations": 2, "writes": 1, "launches": 1, "waits": 1, "calls": 5}


def test_containers_views_integers_and_globals_on_the_device(device):
    table = sample(6, 5)
    data = device.upload(table)

    def f(p):
        return np.sum(p["scale"] * p["rows"] ** 2 * data)

    given = {"rows": device.upload(table.T.copy()).T, "scale": device.upload(np.array(3.0))}
    gradient = sg.grad(f)(given)
    assert_close(gradient["rows"].get(), 6 * table**2)
    assert_close(gradient["scale"].get(), np.sum(table**3))
    doubled = sg.tree_map(lambda each: each.shape, gradient)
    assert doubled == {"rows": (6, 5), "scale": ()}
    assert_close(sg.grad(energy)(device.upload(np.arange(6)), 1.0).get(), np.cos(np.arange(6)))


def test_a_pullback_keeps_its_residuals_on_the_device(device):
    x = sample(9)
    f = sg.differentiate(lambda x: np.exp(np.sin(x)), target="cuda")
    expected = np.exp(np.sin(x)) * np.cos(x) * x
    assert_close(f.vjp(x)[1](x), expected)
    assert_close(f.vjp(device.upload(x))[1](x).get(), expected)
    assert_close(f.vjp(x)[1](device.upload(x)).get(), expected)


def test_writes_reach_the_callers_arrays(device):
    def step(u, v):
        u[1:] += v[:-1]
        return u

    f, u = sg.differentiate(step, target="cuda"), sample(9)
    ours, on_host = device.upload(u), u.copy()
    f(ours, u)
    f(on_host, u)
    assert_close([ours.get(), on_host], [step(u.copy(), u)] * 2)
    with pytest.raises(sg.UnsupportedError, match="u is written to, and overlaps v"):
        f(ours[1:], ours[:-1])


def test_an_index_error_in_a_kernel_is_raised_on_the_host(device):
    def f(x, places):
        total = 0.0
        for i in numba.prange(len(places)):
            total += x[places[i]]
        return total * np.sum(x[places])

    places, gradient = np.arange(700) % 9, sg.differentiate(f, target="cuda").grad
    with pytest.raises(IndexError, match="index 11 is out of bounds for an axis of size 9") as info:
        gradient(sample(9), np.where(np.arange(700) == 533, 11, places))
    assert "total += x[places[i]]" in info.value.__notes__[0]
    assert np.isfinite(gradient(sample(9), places)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_message_keeps_the_numbers_of_its_thread(device, dtype):
    def f(x):
        for i in range(len(x)):
            if x[i] < 0:
                raise ValueError(f"item {i} is {x[i]:.2f}")
        return x

    with pytest.raises(ValueError, match=r"item 4 is -1\.25"):
        sg.differentiate(f, target="cuda")(np.array([1, 2, 3, 4, -1.25, 6], dtype))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: special.jv(2.5, x), "jv of float64 is not supported in a CUDA kernel"),
        (lambda x: linalg.solve_banded((0, 0), x[None], x), "no band factor routine"),
    ],
)
def test_what_no_device_can_run_is_refused_at_its_line(function, reason):
    with pytest.raises(sg.UnsupportedError, match=reason) as info:
        sg.differentiate(function, target="cuda").source(sample(9))
    assert info.value.location.line == function.__code__.co_firstlineno


def test_nothing_falls_back_to_the_cpu(emulated):
    x = emulated.upload(sample(9))
    with pytest.raises(TypeError, match="an array is on a GPU, but the target is 'cpu'"):
        sg.differentiate(energy, target="cpu")(x, 1.0)
    with pytest.raises(ValueError, match=r"^the arguments are on different GPUs, 0 and 1$"):
        sg.differentiate(energy)(x, Buffer(sample(9), number=1))


def test_source_needs_no_gpu_and_a_call_says_what_is_missing(monkeypatch):
    monkeypatch.delenv("S2SGRAD_CUDA_EMULATE", raising=False)
    monkeypatch.setattr(gpu, "real_device", gpu.real_device.__wrapped__)
    monkeypatch.setattr(gpu, "find_spec", lambda name: None)
    f = sg.differentiate(energy, target="cuda").grad
    assert "launch(" in f.source(sample(9), 1.0)
    with pytest.raises(sg.S2SGradError, match=re.escape("pip install 's2sgrad[cuda]'")):
        f(sample(9), 1.0)


def test_names_stay_inert(emulated):
    def f(status, launch, cuda):
        int64 = thread_index = status * launch
        return np.sum(int64 * cuda + thread_index)

    x = sample(9)
    assert_close(sg.differentiate(f, target="cuda").grad(x, x, x), x * x + x)
