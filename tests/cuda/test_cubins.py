"""Every benchmark's gradient and every layer's, through the real compiler. It needs no GPU."""

import os
import re
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from support.checker import module_from, sample
from support.cuda.benchmarked import GPU_NAMES, NAMES, gpu_workload, workload
from support.nn.layer_cases import cubes, layers

import s2sgrad as sg
from s2sgrad import nn
from s2sgrad.backends.cuda import compiler, cubins
from s2sgrad.backends.cuda.recording import copy_arrays
from s2sgrad.backends.support.cuda.language import Kernel
from s2sgrad.core.conforming import float_leaves

pytestmark = pytest.mark.cubins

_checked = set()


def kernels_of(function, args, folder, **options):
    source = sg.differentiate(function, target="cuda", **options).value_and_grad.source(*args)
    module = module_from(folder / "kernels.py", source)
    return [each for each in vars(module).values() if isinstance(each, Kernel)]


@pytest.fixture(params=compiler.ROUTES)
def route(request, monkeypatch):
    monkeypatch.setenv("S2SGRAD_CUDA_COMPILER", request.param)


def spilled_bytes(ptx, architecture):
    options = {"ptxas_options": ["-v"], "verbose": True, "no_cache": True}
    linker = compiler.linker_for(ptx, architecture, **options)
    assert bytes(linker.link("cubin").code).startswith(b"\x7fELF")
    spills = re.findall(r"(\d+) bytes spill", linker.get_info_log())
    assert spills
    return sum(map(int, spills))


def check_kernels(kernels, is_single, architectures=("sm_80", "sm_90")):
    assert kernels
    for kernel, architecture in product(kernels, architectures):
        key = cubins.file_name(kernel, architecture), compiler.chosen_compiler(), is_single
        if key in _checked:
            continue
        ptx = compiler.compile_ptx(kernel, architecture)
        assert f".target {architecture}\n" in ptx
        parameters = re.search(rf"\.entry {compiler.ENTRY}\((.*?)\)", ptx, re.DOTALL)[1]
        widths = [32 if each == "float32" else 64 for each in kernel.types]
        assert list(map(int, re.findall(r"\.param \.[a-z](\d+)", parameters))) == widths
        assert spilled_bytes(ptx, architecture) == 0, kernel.name
        # CUDA's own float32 sine reduces a huge argument in float64.
        if is_single and {"sinf", "cosf", "tanf"}.isdisjoint(kernel.function.__code__.co_names):
            assert ".f64" not in ptx, kernel.name
        _checked.add(key)


def check_workload(module, folder, *architectures):
    args = module.inputs()
    is_single = np.result_type(*float_leaves(args[0])) == np.float32
    check_kernels(kernels_of(module.objective, args, folder), is_single, *architectures)


@pytest.mark.parametrize("name", GPU_NAMES)
def test_workload_for_a_gpu(name, route, tmp_path):
    check_workload(gpu_workload(name), tmp_path, ("sm_80", "sm_90", "sm_120"))


def test_the_kernel_that_copies(route):
    check_kernels([copy_arrays], is_single=True)


@pytest.mark.parametrize("name", NAMES)
def test_benchmark(name, tmp_path):
    check_workload(workload(name), tmp_path)


SERIES = sample(5, 6, 3).astype(np.float32)
LAYERS = {name: (layer, SERIES) for name, layer in layers(np.float32).items()} | {
    "BatchNorm": (nn.BatchNorm.init(None, 3), SERIES),
    "Embedding": (nn.Embedding(SERIES[0]), np.arange(30).reshape(5, 6) % 6),
    "MaxPool": (nn.Sequential([nn.MaxPool(2), nn.GlobalMaxPool()]), SERIES),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, tmp_path):
    wrt = 0 if name == "Embedding" else (0, 1)
    check_kernels(kernels_of(cubes, LAYERS[name], tmp_path, wrt=wrt), is_single=True)


def fifth_powers(x):
    return np.sum(x**5)


def test_cubins_are_cached_on_disk(tmp_path, monkeypatch):
    first, second = (kernels_of(fifth_powers, [sample(9)], tmp_path)[0] for _ in "12")
    made = cubins.cubin_for(first, "sm_80", cache=True)
    monkeypatch.setattr(cubins, "compile_cubin", None)
    assert cubins.cubin_for(second, "sm_80", cache=True) == made
    with pytest.raises(TypeError, match="not callable"):
        cubins.cubin_for(second, "sm_90", cache=True)


def test_cubins_built_ahead_need_no_compiler(tmp_path, monkeypatch):
    folder, f = tmp_path / "built", sg.value_and_grad(fifth_powers)
    paths = f.build_cubins(folder, ["sm_80", "sm_120"], sample(9))
    assert sorted(paths) == sorted(folder.iterdir())
    monkeypatch.setattr(compiler, "installed_version", lambda package: "")
    monkeypatch.setenv("S2SGRAD_CUBINS", str(folder))
    # Under another name, at another line, and for another size.
    kernels = kernels_of(lambda x: np.sum(x**5), [sample(11)], tmp_path)
    for kernel in (*kernels, copy_arrays):
        assert cubins.cubin_for(kernel, "sm_120", cache=True).startswith(b"\x7fELF")
    with pytest.raises(sg.S2SGradError, match="needs numba-cuda-mlir or numba-cuda"):
        cubins.cubin_for(kernels[0], "sm_90", cache=True)
    path = folder / cubins.file_name(kernels[0], "sm_80")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(sg.S2SGradError, match="is damaged"):
        cubins.cubin_for(kernels[0], "sm_80", cache=True)


def test_an_old_card_is_named_as_the_cause(tmp_path):
    with pytest.raises(sg.S2SGradError, match=r"compute capability 7\.5 or later, not 7\.0"):
        sg.grad(fifth_powers).build_cubins(tmp_path, "sm_70", sample(9))


def test_a_missing_library_is_named_as_the_cause(route, tmp_path):
    script = f"""
import cuda.pathfinder as finder
import numpy as np

def missing(name):
    raise finder.DynamicLibNotFoundError(f"no lib{{name}}")

finder.load_nvidia_dynamic_lib = missing
import s2sgrad as sg

def f(x):
    return np.sum(x**5)

sg.differentiate(f, cache=False).build_cubins({str(tmp_path)!r}, "sm_90", np.ones(9))
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert "DeviceError: a CUDA library is missing" in done.stderr.splitlines()[-1]


def test_every_process_writes_the_same_kernels():
    """Cubins that were built ahead are found by their source."""
    script = """
import s2sgrad as sg
from support.cuda.benchmarked import gpu_workload

each = gpu_workload("odes_by_member")
print(sg.differentiate(each.objective, target="cuda", cache=False).grad.source(*each.inputs()))
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    sources = {
        subprocess.check_output([sys.executable, "-c", script], env=environment | seed)
        for seed in ({"PYTHONHASHSEED": each} for each in "124")
    }
    assert len(sources) == 1
