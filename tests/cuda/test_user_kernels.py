"""The user's own `@cuda.jit` kernels, launched inside differentiated code."""

import functools
import importlib
import inspect
import math
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numba import cuda, float32
from numba.cuda import atomic, blockDim, blockIdx, grid, threadIdx, warpsize
from numba.cuda.random import xoroshiro128p_uniform_float32
from support.checker import assert_close, check, module_from, sample
from support.cuda import tutorial_kernels
from support.cuda.tutorial_kernels import PROGRAMS, saxpy_kernel

import s2sgrad as sg

each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda x: x.launch.__name__)


def check_program(program, target):
    launch, reference, arguments, wrt = program
    check(launch, *arguments, target=target, wrt=wrt, reference=reference)


@each_program
def test_tutorials(program):
    check_program(program, "numpy")


@each_program
def test_tutorials_on_a_device(program, device):
    check_program(program, "cuda")


@pytest.mark.slow
@each_program
def test_tutorials_on_the_cpu(program):
    launch, reference, arguments, wrt = program
    check(launch, *arguments, target="cpu", wrt=wrt, reference=reference, order=1)


@pytest.mark.cubins
def test_tutorials_from_numba_cuda_mlir(tmp_path):
    source = inspect.getsource(tutorial_kernels).replace(
        "from numba import cuda, float64",
        "from numba_cuda_mlir import cuda\nfrom numba_cuda_mlir.types import float64",
    )
    for launch, reference, arguments, wrt in module_from(tmp_path / "mlir.py", source).PROGRAMS:
        check(launch, *arguments, target="numpy", wrt=wrt, reference=reference, order=1)


def run_script(path, source, **environment):
    path.write_text(source, encoding="utf-8")
    folders = os.pathsep.join(map(str, Path(__file__).parents[1:3]))
    environment = os.environ | {"PYTHONPATH": folders} | environment
    subprocess.run([sys.executable, path], check=True, env=environment)


@pytest.mark.slow
def test_tutorials_agree_with_numbas_simulator(tmp_path):
    source = """
from support.checker import check_value
from support.cuda.tutorial_kernels import PROGRAMS, convolution

for launch, reference, arguments, _ in PROGRAMS:
    # The simulator has no `fma`.
    check_value(launch, *arguments, target="numpy", reference=launch is convolution and reference)
"""
    run_script(tmp_path / "simulated.py", source, NUMBA_ENABLE_CUDASIM="1")


@pytest.mark.slow
def test_no_gpu_package_is_imported(tmp_path):
    source = """
import sys
import s2sgrad as sg

sg.differentiate(lambda x: x * x, target="numpy").grad(1.0)
assert not [x for x in sys.modules if x.startswith(("cupy", "numba.cuda", "numba_cuda"))]
"""
    run_script(tmp_path / "plain.py", source)


def compiled(function):
    return sg.differentiate(function, target="numpy")


def launched(kernel, blocks=1, threads=4):
    @compiled
    def launch(*arguments):
        kernel[blocks, threads](*arguments)

    return launch


def test_every_register_in_three_dimensions():
    @cuda.jit
    def kernel(out):
        x, y, z = cuda.grid(3)
        for k, each in enumerate((cuda.threadIdx, cuda.blockIdx, cuda.blockDim, cuda.gridDim)):
            out[x, y, z, k] = each.x, each.y, each.z
        out[x, y, z, 4] = cuda.gridsize(3)

    out, blocks, threads = np.zeros((6, 4, 5, 5, 3), int), (2, 4), (3, 1, 5)
    launched(kernel, blocks, threads)(out)
    places = np.moveaxis(np.indices(out.shape[:3]), 0, -1)
    wanted = places % threads, places // threads, threads, (2, 4, 1), (6, 4, 5)
    np.testing.assert_array_equal(out, np.stack(np.broadcast_arrays(*wanted), axis=3))


def test_names_imported_by_themselves():
    @cuda.jit
    def place():
        return blockIdx.x * blockDim.x + threadIdx.x

    @cuda.jit
    def kernel(out):
        atomic.add(out, place(), grid(1) + warpsize + cuda.warpsize + threadIdx.y)

    out = np.zeros(8)
    launched(kernel, 2)(out)
    assert_close(out, np.arange(8) + 64)


def test_atomics_casts_and_constant_memory():
    signs = np.array([1.0, -2.0])

    @cuda.jit
    def kernel(x, table, counts):
        i = cuda.grid(1)
        cuda.atomic.sub(table, (0, i % 2), cuda.const.array_like(signs)[i % 2] * x[i])
        cuda.atomic.max(table, (1, 0), cuda.selp(i > 0, x[i], -9.0))
        cuda.atomic.min(table, (1, 1), cuda.cbrt(x[i]))
        cuda.atomic.add(counts, 0, float32(1.9) + numba.int32(x[i]))

    def launch(x):
        table, counts = np.zeros((2, 2)), np.zeros(1, np.int32)
        kernel[2, 3, 0, 0](x, table, counts)
        return np.sum(np.sin(table)) * counts[0]

    def reference(x):
        sums = -signs * x.reshape(3, 2).sum(axis=0)
        return np.sum(np.sin([*sums, x[1:].max(), np.cbrt(x.min())])) * 6

    check(launch, sample(6), target="numpy", reference=reference)


def test_float32_is_promoted_as_numba_does():
    def formulas(x, out):
        total = 0.0
        for each in x:
            total += each
        out[0], out[1], out[2], out[3] = total, x[0] * 0.1, x[0] / len(x), x[0] * x[1]
        out[4], out[5], out[6] = x[0] ** 2, math.sqrt(x[0]), x[0] > 0.1

    x, ours, numbas = np.float32([0.1, 1e4, 0.3]), np.zeros(7), np.zeros(7)
    launched(cuda.jit(formulas), threads=1)(x, ours)
    numba.njit(formulas)(x, numbas)
    assert_close(ours / numbas, np.ones(7), 1e-15)


def fill(out, value):
    out[cuda.grid(1)] = value


@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_a_signature_converts_the_numbers(is_real, monkeypatch):
    signature = numba.void(numba.float64[:], float32)
    kernel = cuda.jit(signature)(fill) if is_real else cuda.jit(fill)
    if not is_real:
        # Numba compiles a signature at once, which takes a GPU. This is what it leaves.
        result = SimpleNamespace(signature=signature, objectmode=False)
        monkeypatch.setitem(kernel.overloads, signature.args, result)
        kernel.disable_compile()
    out = np.zeros(4)
    launched(kernel)(out, 0.1)
    assert list(out) == [float(np.float32(0.1))] * 4


def test_a_kernel_from_a_factory_or_an_argument():
    @functools.cache
    def made(power):
        @cuda.jit
        def kernel(x):
            x[cuda.grid(1)] **= power

        return kernel

    @compiled
    def launch(x, kernel):
        y = x.copy()
        made(3)[1, len(y)](y)
        kernel.forall(len(y), 3)(y)
        kernel.forall(len(y) - 6)(y)
        return y.sum()

    x = sample(6)
    assert_close(launch.grad(x, made(2)), 6 * x**5)


def test_transfers_copy_what_numba_copies():
    @compiled
    def launch(x, out):
        start = 2 * x
        first, second = cuda.to_device(start), cuda.to_device(start)
        saxpy_kernel[1, 8](1.0, x, cuda.to_device(first))
        before = second.copy_to_host()
        second.copy_to_device(first)
        second.copy_to_host(out)
        return start, before

    x, out = sample(5), np.zeros(5)
    assert_close([launch(x, out), out], [2 * x, 2 * x, 3 * x])


def test_an_argument_that_is_on_the_device_is_not_copied(emulated):
    @sg.differentiate(target="cuda")
    def launch(x):
        saxpy_kernel[1, 8](1.0, np.ones(5), cuda.to_device(x))
        return x.sum()

    assert launch(np.zeros(5)) == 0
    assert launch(emulated.upload(np.zeros(5))).get() == 5


@pytest.mark.parametrize(
    ("blocks", "threads", "message"),
    [
        (0, 4, "at least one block"),
        (1, (2, -1), "at least one block and one thread"),
        (1, 1025, "at most 1024 threads"),
        (1, (64, 32), "at most 1024 threads"),
        ((1, 70_000), 1, "65535 along y"),
        ((1, 1, 1, 1), 1, "three axes"),
    ],
)
def test_an_invalid_configuration(blocks, threads, message):
    launch = compiled(lambda x, blocks, threads: saxpy_kernel[blocks, threads](1.0, x, x))
    with pytest.raises(ValueError, match=message):
        launch(np.ones(4), blocks, threads)


def test_other_mistakes():
    with pytest.raises(TypeError, match="integer"):
        launched(saxpy_kernel, 2.0)(1.0, np.ones(4), np.ones(4))
    with pytest.raises(TypeError, match="cannot return"):
        launched(cuda.jit(lambda x: x[0]))(np.ones(4))
    with pytest.raises(IndexError):
        launched(cuda.jit(fill))(np.ones(3), 1.0)
    with pytest.raises(sg.UnsupportedError, match="not launched") as caught:
        compiled(lambda x: saxpy_kernel(1.0, x, x))(np.ones(4))
    assert "cuda.blockIdx.x" in caught.value.location.text


REFUSED = {
    "x[0] = cuda.shared.array(4, float32)[0]": "cuda.shared.array .* independent",
    "cuda.syncthreads()": "cuda.syncthreads .* independent",
    "x[0] = cuda.syncthreads_count(True)": "independent",
    "cuda.syncwarp()": "independent",
    "x[0] = cuda.shfl_down_sync(-1, x[1], 1)": "independent",
    "x[0] = cuda.ballot_sync(-1, True)": "independent",
    "cuda.cg.this_grid().sync()": "independent",
    "x[0] = cuda.laneid == 0": "cuda.laneid",
    "x[0] = 1 if cuda.laneid else 2": "cuda.laneid",
    "cuda.atomic.exch(x, 0, 1.0)": "cuda.atomic.exch .* only add",
    "x[1] = cuda.atomic.add(x, 0, 1.0)": "order of the threads",
    "x[1] = 2 * cuda.atomic.add(x, 0, 1.0)": "order of the threads",
    "x[0] = xoroshiro128p_uniform_float32(x, 0)": "stream of numbers",
    "saxpy_kernel[1, 1](1.0, x, x)": "launch inside a kernel",
}


@pytest.mark.parametrize(
    "package", ["numba", pytest.param("numba_cuda_mlir", marks=pytest.mark.cubins)]
)
@pytest.mark.parametrize("line", REFUSED)
def test_refusals(line, package, tmp_path):
    module = module_from(tmp_path / "refused.py", f"def kernel(x):\n    {line}\n")
    vars(module).update(
        cuda=importlib.import_module(f"{package}.cuda"),
        float32=float32,
        saxpy_kernel=saxpy_kernel,
        xoroshiro128p_uniform_float32=xoroshiro128p_uniform_float32,
    )
    with pytest.raises(sg.UnsupportedError, match=REFUSED[line]) as caught:
        launched(module.cuda.jit(module.kernel))(np.ones(4))
    assert caught.value.location.text == line
    assert caught.value.remedy
