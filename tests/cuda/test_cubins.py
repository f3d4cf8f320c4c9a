"""Every benchmark's gradient and every layer's, through the real compiler. It needs no GPU."""

import re

import numpy as np
import pytest
from checker import module_from, sample
from layer_cases import cubes, layers
from workloads import NAMES, workload

import s2sgrad as sg
from s2sgrad import nn
from s2sgrad.backends.cuda import compiler
from s2sgrad.backends.cuda_support.language import Kernel
from s2sgrad.core.conforming import float_leaves

pytestmark = pytest.mark.cubins

_checked = set()


def kernels_of(function, args, folder, **options):
    source = sg.differentiate(function, target="cuda", **options).value_and_grad.source(*args)
    module = module_from(folder / "kernels.py", source)
    return [each for each in vars(module).values() if isinstance(each, Kernel)]


def spilled_bytes(ptx, architecture):
    from cuda.core import Linker, LinkerOptions, ObjectCode

    options = LinkerOptions(arch=architecture, ptxas_options=["-v"], verbose=True, no_cache=True)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    linker.link("cubin")
    spills = re.findall(r"(\d+) bytes spill", linker.get_info_log())
    assert spills
    return sum(map(int, spills))


def check_kernels(kernels, is_single):
    assert kernels
    for kernel in kernels:
        code = kernel.function.__code__
        key = ascii((code.co_code, code.co_consts, code.co_names, kernel.types, is_single))
        for architecture in ("sm_80", "sm_90") * (key not in _checked):
            made = compiler.compiled(kernel, architecture).metadata
            ptx = made["ptx"]
            assert made["cubin"].startswith(b"\x7fELF")
            assert f".target {architecture}\n" in ptx
            parameters = re.search(rf"\.entry {made['func_name']}\((.*?)\)", ptx, re.DOTALL)[1]
            widths = [32 if each == "float32" else 64 for each in kernel.types]
            assert list(map(int, re.findall(r"\.param \.[a-z](\d+)", parameters))) == widths
            assert spilled_bytes(ptx, architecture) == 0, kernel.name
            # CUDA's own float32 sine reduces a huge argument in float64.
            if is_single and {"sinf", "cosf", "tanf"}.isdisjoint(code.co_names):
                assert ".f64" not in ptx, kernel.name
        _checked.add(key)


@pytest.mark.parametrize("name", NAMES)
def test_benchmark(name, tmp_path):
    module = workload(name)
    args = module.inputs()
    is_single = np.result_type(*float_leaves(args[0])) == np.float32
    check_kernels(kernels_of(module.objective, args, tmp_path), is_single)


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


def test_cubins_are_cached_on_disk(tmp_path, monkeypatch):
    first, second = (kernels_of(lambda x: np.sum(x**5), [sample(9)], tmp_path)[0] for _ in "12")
    made = compiler.cubin_for(first, "sm_80", cache=True)
    monkeypatch.setattr(compiler, "compiled", None)
    assert compiler.cubin_for(second, "sm_80", cache=True) == made
    with pytest.raises(TypeError, match="not callable"):
        compiler.cubin_for(second, "sm_90", cache=True)
