"""Functions that call Python, or return views, as PyTorch and JAX use them."""

import json
import os
import queue
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from scipy.interpolate import CubicSpline
from support.checker import assert_close

import s2sgrad as sg

jax.config.update("jax_enable_x64", True)

X = np.array([1.5, 0.2, 0.3])
TABLE = np.arange(3.0)


class Recorded(CubicSpline):
    """Notes each point at which it is evaluated."""

    def __call__(self, x, nu=0):
        POINTS.update(np.ravel(x).tolist())
        return super().__call__(x, nu)


POINTS, SPLINE = set(), Recorded(np.arange(5.0), np.arange(5.0) ** 3)
SLOPE = CubicSpline(np.arange(5.0), 3 * np.arange(5.0) ** 2)


@sg.custom_jvp
def cube(x):
    return SPLINE(x)


@cube.defjvp
def cube_rule(primals, tangents):
    return cube(primals[0]), SLOPE(primals[0]) * tangents[0]


@sg.custom_vjp
def volume(x):
    return SPLINE(x).sum()


volume.defvjp(lambda x: (volume(x), x), lambda x, g: (g * SLOPE(x),))


def from_a_branch(x):
    return x**3 * np.load("ones.npy") if x[0] > 1 else x**3


CUBES = {
    "environment": lambda x: x**3 * float(os.environ.get("GAIN", "7")),
    "json": lambda x: x**3 * json.load(open("settings.json"))["gain"],  # noqa: SIM115
    "branch": from_a_branch,
    "rule": lambda x: cube(x),
}


def in_jax(transform):
    return lambda f: transform(sg.interop.to_jax(f))(jnp.array(X))


def in_torch(transform):
    return lambda f: transform(sg.interop.to_torch(f))(torch.tensor(X))


def backward(f):
    return lambda x: torch.autograd.grad(f(x.requires_grad_()).sum(), x)[0]


def summed(f):
    return lambda x: f(x).sum()


USES = {
    "jax": (in_jax(lambda f: f), X**3),
    "jit": (in_jax(jax.jit), X**3),
    "grad": (in_jax(lambda f: jax.grad(summed(f))), 3 * X**2),
    "jit of grad": (in_jax(lambda f: jax.jit(jax.grad(summed(f)))), 3 * X**2),
    "jacfwd": (in_jax(jax.jacfwd), np.diag(3 * X**2)),
    "vmap of grad": (
        in_jax(lambda f: lambda x: jax.vmap(jax.grad(summed(f)))(x[None])[0]),
        3 * X**2,
    ),
    "grad of vmap": (in_jax(lambda f: jax.grad(lambda x: jax.vmap(f)(x[None]).sum())), 3 * X**2),
    "torch": (in_torch(lambda f: f), X**3),
    "backward": (in_torch(backward), 3 * X**2),
    "torch's jacfwd": (in_torch(torch.func.jacfwd), np.diag(3 * X**2)),
    "torch's jacrev": (in_torch(torch.func.jacrev), np.diag(3 * X**2)),
}


def on_numpy(function):
    return sg.differentiate(function, target="numpy")


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAIN", "1")
    np.save("ones.npy", np.ones(3))
    Path("settings.json").write_text('{"gain": 1.0}')
    POINTS.clear()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", CUBES)
def test_the_first_call_is_right_and_makes_up_no_argument(name, use):
    run, wanted = USES[use]
    assert_close(np.asarray(run(on_numpy(CUBES[name]))), wanted)
    assert set(X) >= POINTS


def test_jit_follows_the_environment_at_second_order(monkeypatch):
    hessian = jax.jit(jax.hessian(summed(sg.interop.to_jax(CUBES["environment"]))))
    for gain in (1, 2):
        monkeypatch.setenv("GAIN", str(gain))
        assert_close(np.asarray(hessian(jnp.array(X))), np.diag(6 * X * gain))


@pytest.fixture
def drawing():
    waiting = queue.Queue()
    for k in range(9):
        waiting.put(k + 2.0)
    return waiting, on_numpy(lambda x: x * waiting.get())


@pytest.mark.parametrize(
    ("use", "wanted"), [("jax", 2 * X), ("torch", 2 * X), ("backward", [2] * 3)]
)
def test_a_queue_is_read_once(use, wanted, drawing):
    assert np.asarray(USES[use][0](drawing[1])).tolist() == list(wanted)
    assert drawing[0].qsize() == 8


@pytest.mark.parametrize("use", ["grad", "torch's jacfwd"])
def test_a_derivative_that_gets_other_answers_is_refused(use, drawing):
    with pytest.raises(sg.UnsupportedError, match="has changed since the call"):
        USES[use][0](drawing[1])


def test_jit_needs_a_call_first_if_types_cannot_be_foreseen(drawing):
    function, x = sg.interop.to_jax(drawing[1]), jnp.array(X)
    with pytest.raises(sg.UnsupportedError, match="once first") as refusal:
        jax.jit(function)(x)
    assert refusal.value.location.file == __file__
    assert [function(x)[0], jax.jit(function)(x)[0], drawing[0].qsize()] == [3.0, 4.5, 7]


def test_a_wrong_guess_is_refused_and_a_call_mends_it():
    function, x = sg.interop.to_jax(on_numpy(lambda x: volume(x))), jnp.array(X)
    with pytest.raises((RuntimeError, ValueError), match="once first"):
        jax.jit(function)(x).block_until_ready()
    assert_close(np.asarray(function(x))[()], np.sum(X**3))
    assert_close(np.asarray(jax.jit(jax.grad(function))(x)), 3 * X**2)


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_no_result_shares_memory(needs_gradient, target):
    f = sg.differentiate(lambda x, data: (x, x, x[1:], data, TABLE), target=target)
    x, data = torch.tensor(X, requires_grad=needs_gradient), np.ones(3)
    arrays = [y.detach().numpy() for y in (x, *sg.interop.to_torch(f)(x, data))] + [data, TABLE]
    assert [sum(np.shares_memory(a, b) for b in arrays) for a in arrays] == [1] * 8
