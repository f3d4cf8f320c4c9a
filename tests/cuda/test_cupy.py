"""CuPy's functions mean NumPy's. The arguments are NumPy's, so that no GPU is needed."""

import importlib

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special
from support.checker import assert_close, check, module_from, sample
from support.cuda.tutorial_kernels import heat_kernel, heat_reference, score

import s2sgrad as sg

pytestmark = pytest.mark.cubins


@pytest.fixture
def cp():
    return importlib.import_module("cupy")


@pytest.fixture
def written(cp, tmp_path):
    """A function of `x` with these lines, and CuPy's modules or those given."""
    importlib.import_module("cupyx.scipy.special")
    importlib.import_module("cupyx.scipy.fft")

    def write(lines, **modules):
        source = "def function(x):\n" + "".join(f"    {each}\n" for each in lines.split("; "))
        module = module_from(tmp_path / "written.py", source)
        cupyx = importlib.import_module("cupyx")
        vars(module).update({"np": np, "cp": cp, "cupyx": cupyx, "sp": cupyx.scipy} | modules)
        return module.function

    return write


def compiled(function):
    return sg.differentiate(function, target="numpy")


@pytest.mark.parametrize(
    "lines",
    [
        "return cp.sum(cp.sin(x) * cp.arange(6, dtype=cp.float32)) + cp.pi",
        "return cp.linalg.norm(cp.linalg.solve(cp.outer(x, x) + cp.eye(6), x))",
        "return cp.abs(cp.fft.rfft(x)).sum() + sp.fft.dct(x)[1]",
        "return sp.special.logsumexp(sp.special.erf(x))",
        "y = cp.zeros(2); cp.add.at(y, cp.array([0, 1, 1]), x[:3]); return cp.prod(y)",
        "return cp.multiply.outer(x, cp.r_[x, 1.0]).max() + cp.add.reduce(x)",
        "y = cp.empty_like(x); cp.exp(x, out=y); return cp.einsum('i,i', y, x)",
        "return cp.concatenate((x, x), 0).std() * isinstance(x * 2, cp.ndarray)",
        "return cp.mean(cp.where(x > 0, x, 0).reshape(2, 3), 1, None, None, True)[0, 0] ** 2",
        "return cp.vectorize(lambda t: t * t)(x).sum()",
    ],
)
def test_namesakes(lines, written):
    check(written(lines), sample(6), target="numpy", reference=written(lines, cp=np, sp=scipy))


@pytest.mark.gpu  # Importing `cupyx.scipy.linalg` needs cuBLAS.
def test_linear_algebra_of_cupyx(written):
    importlib.import_module("cupyx.scipy.linalg")
    lines = "return sp.linalg.solve_triangular(sp.linalg.toeplitz(x + 2), x).sum()"
    check(written(lines), sample(6), target="numpy", reference=written(lines, cp=np, sp=scipy))


@pytest.mark.parametrize(
    ("lines", "reference"),
    [
        ("y = cp.asarray(x); y *= x; return cp.asnumpy(y).sum()", "return x @ x"),
        ("y = cp.sin(x); z = y.get(); y[:] = 0; return z.sum().get()", "return np.sin(x).sum()"),
        ("y = cp.zeros(6); cp.asarray(y)[:] = x; return y @ y", "return x @ x"),
        ("xp = cp.get_array_module(x); return xp.sum(x * x) * (xp is np)", "return x @ x"),
        ("y = cp.zeros(1); cupyx.scatter_add(y, [0] * 6, x * x); return y[0]", "return x @ x"),
        (
            "y = cp.ones(6); cp.put(y, [7], x[:1]); return y @ x",
            "return x.sum() + (x[0] - 1) * x[1]",
        ),
        ("return x @ x * cp.argmax(x, 0, None, None, True)[0]", "return x @ x * x.argmax()"),
        ("return x @ cp.arange(0, 12, 2, float)", "return x @ np.arange(0, 12, 2)"),
        ("return cp.flip(a=x) @ x", "return x[::-1] @ x"),
        (
            "cp.cuda.Stream.null.synchronize(); cp.cuda.Device(0).synchronize(); "
            "cp.cuda.get_current_stream().synchronize(); cp.cuda.runtime.deviceSynchronize(); "
            "with cp.cuda.Stream(non_blocking=True): return x @ x",
            "return x @ x",
        ),
    ],
)
def test_what_only_cupy_has(lines, reference, written, tmp_path):
    plain = module_from(tmp_path / "plain.py", f"import numpy as np\ndef f(x): {reference}")
    check(written(lines), sample(6), target="numpy", reference=plain.f, order=1)


def test_functions_by_themselves(cp):
    tanh, add_at, total, stream = cp.tanh, cp.add.at, cp.sum, cp.cuda.Stream.null

    @cp.fuse()
    def fused(x):
        return cp.exp(x) * x

    @compiled
    def function(x, activation, queue):
        from cupy.linalg import norm

        y = tanh(x)
        add_at(y, [0, 0], 1.0)
        stream.synchronize()
        queue.synchronize()
        return total(fused(y)) + norm(activation(x))

    @compiled
    def reference(x):
        y = np.tanh(x) + 2 * (np.arange(6) == 0)
        return np.sum(np.exp(y) * y) + np.linalg.norm(np.cos(x))

    x = sample(6)
    assert_close(function.value_and_grad(x, cp.cos, stream), reference.value_and_grad(x))


def test_a_kernel_on_cupys_arrays(cp):
    def function(start):
        u, new = cp.asarray(start**2), cp.array(start**2)
        for _ in range(3):
            heat_kernel[(2, 2), (3, 3)](u, new, 0.2)
            u, new = new, u
        return score(u.get())

    check(function, sample(5, 6), target="numpy", reference=lambda x: heat_reference(x**2, 0.2, 3))


def test_on_a_device(written, device):
    lines = "return cp.sum(cp.tanh(cp.asarray(x)[1:] - x[:-1]))"
    check(written(lines), sample(6), target="cuda", reference=written(lines, cp=np), order=1)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("return x @ cp.random.rand(6)", "cupy.random.rand .* not NumPy's"),
        ("return x @ cp.random.default_rng(0).random(6)", "not NumPy's"),
        ("return x @ cp.get_array_module(cp.sin(x)).random.randn(6)", "not NumPy's"),
        ("return x @ square(np.ones(6))", "ElementwiseKernel .* CUDA C"),
        ("return raw((1,), (6,), (x,))", "RawKernel .* CUDA C"),
        ("return cp.ReductionKernel('T x', 'T y', 'x', 'a + b', 'y = a', '0')(x)", "CUDA C"),
        ("return x.sum() + cp.get_default_memory_pool().used_bytes()", "no counterpart"),
        ("y = 2 * x; cp.asarray(y)[0] = 1.0; return y.sum()", "may share memory"),
    ],
)
def test_refusals(lines, message, written, cp):
    square, raw = cp.ElementwiseKernel("T x", "T y", "y = x * x", "square"), cp.RawKernel("", "raw")
    with pytest.raises(sg.UnsupportedError, match=message) as caught:
        compiled(written(lines, square=square, raw=raw)).grad(sample(6))
    assert caught.value.location.text == lines.split("; ")[-1]
