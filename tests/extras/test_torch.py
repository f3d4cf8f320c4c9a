import collections
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from support.checker import assert_close, sample

import s2sgrad as sg

State = collections.namedtuple("State", "position count")


def simulate(x, gains, steps=3):
    for _ in range(steps):
        for i in range(1, len(x)):
            x[i] += gains["pull"] * np.sin(x[i - 1]) if x[i] > 0 else gains["drag"] * x[i] ** 2
    return State(x, np.sum(x > 0)), np.sum(x**2)


def in_torch(x, gains, steps=3):
    items = list(x)
    for _ in range(steps):
        for i in range(1, len(x)):
            rising, falling = gains["pull"] * torch.sin(items[i - 1]), gains["drag"] * items[i] ** 2
            items[i] = items[i] + torch.where(items[i] > 0, rising, falling)
    return State(x := torch.stack(items), (x > 0).sum()), (x**2).sum()


def tensor(array):
    return torch.tensor(array, dtype=torch.float64, requires_grad=True)


def test_gradcheck_and_gradgradcheck(target):
    layer = sg.interop.to_torch(sg.differentiate(simulate, target=target))

    def function(x, pull):
        state, energy = layer(x, {"pull": pull, "drag": 0.1}, steps=2)
        return state.position, energy

    inputs = tensor(sample(5)), tensor(0.3)
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=target == "numpy")
    assert torch.autograd.gradgradcheck(function, inputs)
    assert_close(inputs[0].detach().numpy(), sample(5), 0)


def test_pytorchs_own_transforms_and_a_pickle():
    ours = pickle.loads(
        pickle.dumps(sg.interop.to_torch(sg.differentiate(simulate, target="numpy")))
    )
    xs, gains, func = torch.tensor(sample(2, 3)), {"pull": 0.3, "drag": 0.1}, torch.func
    for transform in (lambda f: f, func.grad, func.hessian):
        results = [
            func.vmap(transform(lambda x, f=f: f(x, gains)[1]))(xs) for f in (ours, in_torch)
        ]
        assert_close(*(each.numpy() for each in results))
    state, _ = ours(xs[0].float().requires_grad_(), gains)
    assert (state.position.dtype, state.count.dtype) == (torch.float32, torch.int64)


def test_noise_is_drawn_once_or_refused():
    def noisy(x, rng):
        return np.sum(x**2 * rng.normal(size=x.shape))

    x, layer = tensor(sample(3)), sg.interop.to_torch(sg.differentiate(noisy, target="numpy"))
    (gradient,) = torch.autograd.grad(layer(x, np.random.default_rng(1)), x, create_graph=True)
    assert_close(gradient.detach().numpy(), 2 * sample(3) * np.random.default_rng(1).normal(size=3))
    with pytest.raises(sg.UnsupportedError, match="would run it again"):
        gradient.sum().backward()


def test_bad_input():
    layer = sg.interop.to_torch(sg.differentiate(lambda x: x[3], target="numpy"))
    with pytest.raises(IndexError):
        layer(tensor(sample(2)))
    with pytest.raises(TypeError, match="complex"):
        layer(torch.ones(4, dtype=torch.complex64))
    with pytest.raises(sg.UnsupportedError, match="bfloat16"):
        layer(torch.ones(4, dtype=torch.bfloat16))


def test_the_example_learns():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "torch_layer.py"))
    first, last = example["train"](steps=150)
    assert last < first / 10


def test_a_second_run_sees_no_changes_from_the_first():
    def doubling(x, state):
        state["array"] *= 2
        state["count"] += 1.0
        return np.sum(x * state["array"] * state["count"])

    def closed(x):
        return doubling(x, state)

    state, ones = {"array": np.ones(2), "count": 1.0}, torch.ones(2, dtype=torch.float64)
    given, held = (
        sg.interop.to_torch(sg.differentiate(f, target="numpy")) for f in (doubling, closed)
    )
    assert torch.func.jvp(lambda x: given(x, state), (ones,), (ones,)) == (8, 8)
    assert_close(state, {"array": np.ones(2), "count": 1.0}, 0)
    with pytest.raises(sg.UnsupportedError, match="changes what is not its argument"):
        torch.func.jvp(held, (ones,), (ones,))


def test_a_derivative_never_mixes_the_globals_of_two_moments():
    scale, x = np.ones(3), tensor([1.0, 2.0, 3.0])
    layer = sg.interop.to_torch(sg.differentiate(lambda x: np.sum(scale * x**2), target="numpy"))
    value, (_, pullback) = layer(x), torch.func.vjp(layer, x.detach())
    scale[:] = 5.0
    assert pullback(torch.ones_like(value))[0].tolist() == [2, 4, 6]
    (gradient,) = torch.autograd.grad(value, x, create_graph=True)
    assert gradient.tolist() == [2, 4, 6]
    with pytest.raises(sg.UnsupportedError, match=r"(?s)has changed since.*test_torch.py"):
        gradient.sum().backward()


def test_the_derivative_of_a_batch_never_mixes_the_globals_of_two_moments():
    scale, x = np.ones(3), tensor(np.ones((2, 3)))
    layer = sg.interop.to_torch(sg.differentiate(lambda x: np.sum(scale * x**2), target="numpy"))
    first, second = torch.vmap(layer)(x), torch.vmap(layer)(x)
    assert torch.autograd.grad(first.sum(), x)[0].tolist() == [[2] * 3] * 2
    scale[:] = 5.0
    with pytest.raises(sg.UnsupportedError, match="has changed since"):
        second.sum().backward()
