"""What only hardware can show. The tests that take `device` run on it too."""

import numpy as np
import pytest
from benchmarked import NAMES, workload
from checker import assert_close, sample

import s2sgrad as sg
from s2sgrad.core.conforming import float_leaves

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def no_emulation(monkeypatch):
    monkeypatch.delenv("S2SGRAD_CUDA_EMULATE", raising=False)


def energy(x):
    return np.sum(np.sin(x) ** 2)


@pytest.mark.parametrize("name", NAMES)
def test_benchmark_against_the_cpu(name):
    module = workload(name)
    args = module.inputs(0.25)
    ours, reference = (
        sg.differentiate(module.objective, target=each).value_and_grad(*args)
        for each in ("cuda", "cpu")
    )
    is_single = np.result_type(*float_leaves(args[0])) == np.float32
    for pair in zip(ours, reference, strict=True):
        assert_close(*pair, 2e-3 if is_single else 1e-8)


def test_a_sum_over_more_items_than_threads():
    x = sample(3_000_001)
    assert_close(sg.differentiate(energy, target="cuda")(x), energy(x))


def test_torch_tensors_wait_for_their_own_stream():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(2**24, device="cuda", dtype=torch.float64)
        for _ in range(200):
            x += 1 / 256
        gradient = sg.grad(energy)(x.requires_grad_())
    assert isinstance(gradient, torch.Tensor)
    assert_close(gradient.cpu().numpy(), np.full(2**24, np.sin(400 / 256)))


def test_jax_arrays_come_back_as_such_and_are_never_written():
    jax = pytest.importorskip("jax")
    x = jax.numpy.linspace(0.0, 1.0, 1000)
    gradient = sg.grad(energy)(x)
    assert isinstance(gradient, jax.Array)
    assert_close(np.asarray(gradient), np.sin(2 * np.asarray(x)), 1e-5)

    def clear(x):
        x[0] = 1.0

    with pytest.raises(sg.UnsupportedError, match="JAX array"):
        sg.differentiate(clear)(x)
