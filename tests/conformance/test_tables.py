"""The numbers that TensorFlow's and Swift for TensorFlow's own tests publish."""

from pathlib import Path

import pytest
from support.conformance import behaviours
from support.conformance.table_checks import table_checks

CHECKS = dict(table_checks(Path(__file__).parent / "tables")) | behaviours.CHECKS


@pytest.mark.parametrize("name", CHECKS)
def test_on_numpy(name, monkeypatch):
    monkeypatch.setenv("S2SGRAD_TARGET", "numpy")
    CHECKS[name]()


# run_tables.py compiles the rest.
@pytest.mark.parametrize("name", list(CHECKS)[::5])
def test_on_cpu(name, monkeypatch):
    monkeypatch.setenv("S2SGRAD_TARGET", "cpu")
    CHECKS[name]()


@pytest.mark.parametrize("name", list(CHECKS)[2::5])
def test_on_an_emulated_gpu(name, monkeypatch):
    monkeypatch.setenv("S2SGRAD_TARGET", "cuda")
    monkeypatch.setenv("S2SGRAD_CUDA_EMULATE", "1")
    CHECKS[name]()
