"""The emulator detects each fault that is planted in generated code."""

import inspect
import re

import numpy as np
import pytest
from support.checker import assert_close, module_from, sample

import s2sgrad as sg
from s2sgrad.backends.cuda.emulator.memory import EmulationError, RaceError
from s2sgrad.backends.support.cuda import blocks

X, PLACES = sample(9).astype(np.float32), np.arange(40) ** 2 % 9


def picked(x, places):
    return np.sum(0.5 * x[places] ** 2)


def run(device, source, folder):
    module = module_from(folder / "planted.py", source)
    value, gradient = module.picked_value_and_grad(device.upload(X), device.upload(PLACES))
    return value, gradient.get()


@pytest.fixture
def source():
    return sg.differentiate(picked, target="cuda").value_and_grad.source(X, PLACES)


def test_the_code_is_right_as_generated(emulated, source, tmp_path):
    expected = picked(X, PLACES), X * np.bincount(PLACES, minlength=9)
    assert_close(run(emulated, source, tmp_path), expected, 1e-6)


def test_a_lost_update_is_a_race(emulated, source, tmp_path):
    planted, count = re.subn(r"atomic_add\((\w+), (.*?), (.*)\)", r"\1[\2] += \3", source)
    assert count == 1
    with pytest.raises(RaceError, match=r"one thread reads d_x\[\d\], and another writes it"):
        run(emulated, planted, tmp_path)


def test_a_missing_barrier_is_a_race(emulated, source, tmp_path, monkeypatch):
    text = inspect.getsource(blocks).replace("    cuda.syncthreads()\n", "", 1)
    planted = module_from(tmp_path / "blocks.py", text)
    monkeypatch.setattr(blocks, "block_total", planted.block_total)
    with pytest.raises(RaceError, match="shared"):
        run(emulated, source, tmp_path)


@pytest.mark.parametrize(
    ("pattern", "replacement", "complaint"),
    [
        (r"while (\w+) < ", r"while \1 <= ", "out of bounds"),
        (r"float32\(0\.5\)", "0.5", "np.float64"),
        (r"in_cell\((\w+), (\d+)\)", r"\1[\2]", "the host reads an element"),
        (r"np\.float32\)", "np.float64)", "takes float32"),
    ],
)
def test_other_faults(emulated, source, tmp_path, pattern, replacement, complaint):
    with pytest.raises(EmulationError, match=complaint):
        run(emulated, re.sub(pattern, replacement, source), tmp_path)
