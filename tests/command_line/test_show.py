import subprocess
import sys

import numpy as np
import pytest
from support.checker import module_from

from s2sgrad.command_line.examples import examples
from s2sgrad.command_line.main import main

MODEL = """
import numpy as np
print("loading")

def energy(x, stiffness, kind="spring"):
    return stiffness * np.sum(x**2 if kind == "spring" else np.sin(x))

def unsupported(x):
    return np.linalg.eigvals(x).real.sum()
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (path := tmp_path / "shown model.py").write_text(MODEL)
    return path


def test_the_output_is_a_module_that_runs(file, tmp_path):
    arguments = [f"{file}:energy.grad", "float64[:]", "--target", "numpy", "float"]
    command = [sys.executable, "-m", "s2sgrad", "show", *arguments]
    source = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    gradient = module_from(tmp_path / "generated.py", source).energy_grad(np.arange(7.0), 3.0)
    assert gradient.tolist() == [6 * k for k in range(7)]


def test_options_and_keywords(file, capsys):
    types = "f32[?, 3]", "stiffness=f32", "kind='wave'"
    assert (
        main(["show", f"{file}:energy.jvp", "--wrt", "stiffness", *types, "d_stiffness=f32"]) == 0
    )
    source = capsys.readouterr().out
    assert "@kernel()\ndef energy_jvp(x, stiffness, d_stiffness)" in source
    assert "sin(" in source


def test_types():
    (pair, table, count), named = examples(
        ["(int32[2], bool)", "{'a': [c128]}", "-3", "s='x=?'"], large=False
    )
    assert (pair[0].dtype, pair[0].shape, pair[1]) == (np.int32, (2,), True)
    assert (type(table["a"][0]), count, named) == (np.complex128, -3, {"s": "x=?"})


@pytest.mark.parametrize(
    ("function", "types", "message"),
    [
        ("{}", [], "not of the form file.py:function"),
        ("{}x:energy", [], "there is no file"),
        ("{}:enrgy", [], "has no function enrgy"),
        ("{}:energy.gard", [], "'gard' is no derivative"),
        ("{}:energy", [], "give types for energy(x, stiffness"),
        ("{}:energy", ["float"], "missing a required argument: 'stiffness'"),
        ("{}:energy", ["flaot[:]", "float"], "'flaot[:]' is not a type"),
        ("{}:energy", ["print(1)", "float"], "is not a type"),
        ("{}:unsupported.grad", ["f64[:,:]"], "return np.linalg.eigvals(x)"),
    ],
)
def test_bad_input_gets_one_message(file, capsys, function, types, message):
    assert main(["show", function.format(file), *types]) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


def test_a_file_that_fails_to_import(file, capsys):
    file.write_text("1 / 0")
    assert main(["show", f"{file}:f"]) == 1
    assert "raised ZeroDivisionError" in capsys.readouterr().err


def test_the_code_after_a_setting_is_shown(file, capsys):
    file.write_text(f"{MODEL}import os\ntuned = lambda x: np.tan(x) * float(os.getenv('K', '2'))\n")
    assert main(["show", f"{file}:tuned.grad", "float"]) == 0
    assert "tan(" in capsys.readouterr().out
