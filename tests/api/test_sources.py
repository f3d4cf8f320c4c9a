"""Functions that are not in a file."""

import doctest
import subprocess
import sys

import numpy as np
import pytest

import s2sgrad as sg

PROGRAM = """
import s2sgrad as sg
def f(x):
    return sum(x**k for k in range(3))
print(sg.differentiate(f, target="numpy").grad(2.0))
"""


def test_from_source():
    f = sg.from_source("""
        def helper(x):
            return np.sin(x)
        def f(x):
            return x * helper(x)
    """)
    assert sg.differentiate(f, target="numpy").grad(0.0) == f(0.0) == np.sin(0.0)
    assert (
        sg.differentiate(sg.from_source("lambda x: k * x", {"k": 3}), target="numpy").grad(1.0) == 3
    )
    with pytest.raises(ValueError, match="no function"):
        sg.from_source("x = 1")


def test_python_dash_c():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM, "extra"], text=True) == "5.0\n"


def test_eval_is_not_taken_for_the_command():
    program = PROGRAM + "sg.grad(eval('lambda x: x'))(1.0)"
    outcome = subprocess.run([sys.executable, "-c", program], text=True, capture_output=True)
    assert "the source of <lambda> cannot be found" in outcome.stderr


def test_a_doctest():
    text = """
    >>> def f(x):
    ...     return x * x
    >>> sg.differentiate(f, target="numpy").grad(3.0)
    6.0
    """
    test = doctest.DocTestParser().get_doctest(text, {"sg": sg}, "example", None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0


def test_notebook_cells():
    cells = [
        "%xmode Plain\n" + PROGRAM,
        "%%capture\ndef f(x):\n    return 7 * x",
        PROGRAM.splitlines()[-1],
    ]
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config
shell = InteractiveShell.instance(config=Config(HistoryManager=dict(enabled=False)))
for cell in {cells!r}:
    shell.run_cell(cell).raise_error()
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split()[-2:] == ["5.0", "7.0"]
