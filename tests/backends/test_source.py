import ast
import traceback
from pathlib import Path

import numpy as np
import pytest
from support.checker import check, module_from, sample

import s2sgrad as sg


def energy(x, stiffness):
    total = 0.0
    for i in range(len(x) - 1):
        total += stiffness * (x[i + 1] - x[i]) ** 2
    return total


def test_the_adjoint_reads_as_if_written_by_hand():
    assert sg.differentiate(energy, target="numpy").grad.source(sample(9), 2.0) == (
        "import numpy as np\n"
        "\n"
        "\n"
        "def energy_grad(x, stiffness):\n"
        "    x_len = len(x)\n"
        "    d_x = np.zeros(x_len)\n"
        "    for i in range(x_len - 1):\n"
        "        # total += stiffness * (x[i + 1] - x[i]) ** 2\n"
        "        d_total_part = 2.0 * (x[i + 1] - x[i]) * stiffness\n"
        "        d_x[i] -= d_total_part\n"
        "        d_x[i + 1] += d_total_part\n"
        "    return d_x\n"
    )


def test_vjp_shows_a_forward_and_a_backward_function(target):
    tree = ast.parse(sg.differentiate(energy, target=target).vjp.source(sample(9), 2.0))
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    assert names == ["energy_forward", "energy_backward"]


def test_the_numpy_target_keeps_whole_arrays():
    f = sg.differentiate(lambda x, m: np.sum(np.tanh(m @ x[1:])), target="numpy")
    source = f.grad.source(sample(7), sample(5, 6))
    assert "m @ x[1:]" in source
    assert "for " not in source


def test_ir_shows_the_optimised_function():
    text = sg.grad(energy).ir(sample(9), 2.0)
    assert text.startswith("function energy_grad(%x: f64[?], %stiffness: f64):")
    assert "accumulate(" in text


def test_the_source_is_the_file_that_ran():
    f = sg.differentiate(lambda x, k: x[k], target="numpy")
    with pytest.raises(IndexError) as error:
        f(sample(5), 9)
    files = [frame.filename for frame in traceback.extract_tb(error.tb)]
    assert f.source() in [Path(file).read_text(encoding="utf-8") for file in files]


HOSTILE = '''
import numpy
def kernel(np, 数, math):
    len = np["x\\n); import os #"] * 数  # """ \\\\
    if 数 > 9:
        raise ValueError("'\\n{0} {}")
    scale = IndexError = ﬁ = len[0]
    return numpy.sin(ﬁ * scale) / IndexError * len[math]
'''


def test_names_and_strings_stay_inert(tmp_path, target):
    function = module_from(tmp_path / 'it\'s "odd" {0}.py', HOSTILE).kernel
    table = {"x\n); import os #": sample(5)}
    check(function, table, 0.7, 2, target=target, wrt=(0, 1), order=1)
    f = sg.differentiate(function, target=target)
    with pytest.raises(ValueError, match=r"'\n\{0\} \{\}"):
        f(table, 10.0, 2)
    with pytest.raises(IndexError):
        f(table, 1.0, 5)


def test_fastmath_reaches_the_compiler_only_when_asked():
    f = sg.differentiate(lambda x: np.isnan(x / x), target="cpu")
    assert f(0.0)
    assert "fastmath" not in f.source()
    assert "fastmath=True" in f.with_options(fastmath=True).source(0.0)
