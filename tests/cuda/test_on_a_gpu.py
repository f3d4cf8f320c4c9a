"""What only hardware can show. The tests that take `device` run on it too."""

import runpy

import numpy as np
import pytest
from support.checker import assert_close, sample
from support.cuda.benchmarked import NAMES, workload

import s2sgrad as sg
from s2sgrad.backends.cuda.devices import current_device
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


def simulated(x, steps):
    u = x.copy()
    for _ in range(steps):
        u[1:] += 0.1 * np.sin(u[:-1])
    return np.sum(u**2), u


@pytest.fixture
def downloads(monkeypatch):
    """The sizes of what comes to the host."""
    device, sizes = current_device(), []
    download = device.download
    monkeypatch.setattr(device, "download", lambda x: sizes.append(x.size) or download(x))
    return sizes


def reference(x):
    return sg.differentiate(lambda x: simulated(x, 5)[0], target="numpy").value_and_grad(x)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_to_jax_stays_on_the_device(downloads, is_compiled):
    jax = pytest.importorskip("jax")
    layer, x = sg.interop.to_jax(simulated), sample(5000).astype(np.float32)
    f = jax.value_and_grad(lambda x: layer(x, 5)[0])
    for _ in range(4):
        result = (jax.jit(f) if is_compiled else f)(jax.numpy.asarray(x))
        assert_close(jax.device_get(result), reference(x), 1e-5)
    assert 0 < max(downloads) < 100
    on_host = sg.interop.to_jax(sg.differentiate(simulated, target="cpu"))
    assert_close(np.asarray(jax.jit(lambda x: on_host(x, 5)[0])(x)), reference(x)[0], 1e-5)


def test_to_torch_stays_on_the_device(downloads):
    torch = pytest.importorskip("torch")
    layer, x = sg.interop.to_torch(simulated), sample(5000)
    for _ in range(4):
        tensor = torch.tensor(x, device="cuda", requires_grad=True)
        value, _ = layer(tensor, 5)
        value.backward()
        assert_close((value.item(), tensor.grad.cpu().numpy()), reference(x))
    assert 0 < max(downloads) < 100


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_later_calls_with_other_libraries_arrays(library):
    module, f = pytest.importorskip(library), sg.value_and_grad(lambda x: simulated(x, 5)[0])
    for k in range(5):
        x = sample(5000, seed=k).astype(np.float32)
        value, gradient = f(module.tensor(x).cuda() if library == "torch" else module.device_put(x))
        assert type(value) is type(gradient)
        assert_close((float(value), np.array(gradient.tolist())), reference(x), 1e-5)


def test_numbas_own_device_arrays():
    from numba import cuda

    x = sample(5000)
    f = sg.value_and_grad(energy)
    for _ in range(3):
        value, gradient = f(cuda.to_device(x))
        assert_close((value.copy_to_host(), gradient.copy_to_host()), (energy(x), np.sin(2 * x)))


def test_an_exported_module(tmp_path):
    f, x = sg.differentiate(lambda x, w: np.sum(np.tanh(x @ w)), target="cuda"), sample(50, 50)
    f.value_and_grad.export(tmp_path / "shipped.py", x, x)
    module = runpy.run_path(str(tmp_path / "shipped.py"))
    for _ in range(3):
        assert_close(
            module[module["__all__"][0]](x, x), f.with_options(target="cpu").value_and_grad(x, x)
        )


def test_free_memory_leaves_out_what_is_taken():
    device = current_device()
    taken = device.empty(2**30, np.uint8)
    assert device.memory() <= device.cupy.cuda.runtime.memGetInfo()[1] - taken.size


def test_a_conjugated_tensor_keeps_its_sign():
    torch = pytest.importorskip("torch")
    z = torch.full((9,), 1 + 2j, device="cuda").conj()
    of_complex, of_real = (sg.differentiate(f) for f in (lambda z: np.sum(z.imag), np.sum))
    for _ in range(3):
        assert float(of_complex(z)) == float(of_real(z.imag)) == -18

    def clear(x):
        x[0] = 1.0

    with pytest.raises(sg.UnsupportedError, match="negated view"):
        sg.differentiate(clear)(z.imag)
