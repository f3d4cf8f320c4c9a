"""Whole programs against CPython and finite differences, to second order by both routes."""

from argparse import Namespace
from pathlib import Path

import pytest
from support.conformance.program_checks import CHECKS, load, run_case

PROGRAMS = Path(__file__).parent / "programs"

CASES = [(path.name, name) for path in sorted(PROGRAMS.glob("*.py")) for name in load(str(path))]
# Every check of every program takes ten minutes to compile, so that is for run_programs.py.
LOOPS = [case for case in CASES if case[0] == "loops.py"]
MEMORY = [case for case in CASES if case[0] in ("pitfalls.py", "views.py")]
SAMPLE = [case for case in CASES if case not in LOOPS + MEMORY][::8]


def fault_in(file, name, target, checks=tuple(CHECKS)):
    return run_case(
        str(PROGRAMS / file), name, Namespace(target=target, checks=",".join(checks), timeout=600)
    )


@pytest.mark.parametrize(("file", "name"), CASES)
def test_program(file, name):
    assert fault_in(file, name, "numpy") is None


@pytest.mark.parametrize(("file", "name"), LOOPS)
def test_program_on_cpu(file, name):
    assert fault_in(file, name, "cpu") is None


@pytest.mark.parametrize(("file", "name"), MEMORY + SAMPLE)
def test_first_order_on_cpu(file, name):
    assert fault_in(file, name, "cpu", ["value", "grad"]) is None


@pytest.mark.parametrize(("file", "name"), LOOPS + MEMORY[::3] + SAMPLE)
def test_first_order_on_an_emulated_gpu(file, name, monkeypatch):
    monkeypatch.setenv("S2SGRAD_CUDA_EMULATE", "1")
    fault = fault_in(file, name, "cuda", ["value", "grad"])
    if name == "banded_solve":
        assert fault.startswith("refused: the CUDA libraries have no band factor routine")
    else:
        assert fault is None
