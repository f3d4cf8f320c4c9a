"""Random programs, lowered as for large calls, against CPython and the `numpy` target."""

import os

import numpy as np
import pytest
from support.checker import assert_close, module_from, sample
from support.fuzzing.random_kernels import program

import s2sgrad as sg

SEEDS = range(*map(int, os.environ.get("S2SGRAD_SEEDS", "0 8").split()))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_random_kernel(target, seed, tmp_path, monkeypatch):
    monkeypatch.setenv("S2SGRAD_CUDA_EMULATE", "1")
    monkeypatch.setenv("S2SGRAD_ALWAYS_LARGE", "1")
    f = module_from(tmp_path / "kernel.py", program(seed)).f
    p, n, m = [(5, 37, 9), (2, 7, 6), (6, 11, 3), (5, 4, 19)][seed % 4]
    shapes = (n, m), (m, m), (p, n, m), (m,)
    arguments = [*(sample(*shape, seed=k) for k, shape in enumerate(shapes)), np.arange(n) * 2 % m]
    ours, reference = (
        sg.differentiate(f, wrt=(0, 1, 2, 3), target=each, threads=3, cache=False).value_and_grad(
            *arguments
        )
        for each in (target, "numpy")
    )
    assert_close(ours[0], f(*arguments), 1e-8, floor=1)
    assert_close(ours, reference, 1e-8)
