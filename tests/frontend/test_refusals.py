import ctypes
import math

import numpy as np
import pytest
from scipy import special
from support.checker import module_from, sample

import s2sgrad as sg


def takes_its_axis_from_data(x):
    for each in np.concatenate((x, -x)):
        x = x + np.sum(x.reshape(2, 3), axis=int(each > 0))[0]
    return x[0]


def calls_a_library(x):
    return special.airy(x)[0][0]


opaque = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(math.atan)


def calls_c(x):
    return opaque(x[0])


def changes_rank(x):
    y = x[0]
    for _ in range(int(9 * x[0])):
        y = np.array([y, y])
    return np.sum(y)


def reuses_an_iterator(x):
    pairs = enumerate(x)
    for _ in pairs:
        pass
    for _, value in pairs:
        return value


def outgrows_64_bits(x):
    product = 1
    for k in range(1, 5 * len(x)):
        product *= k
    return x[0] / product


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (takes_its_axis_from_data, "x = x + np.sum(x.reshape(2, 3), axis=int(each > 0))[0]"),
        (calls_a_library, "return special.airy(x)[0][0]"),
        (calls_c, "return opaque(x[0])"),
        (changes_rank, "y = np.array([y, y])"),
        (reuses_an_iterator, "for _, value in pairs:"),
        (outgrows_64_bits, "product *= k"),
        (lambda x: 1 + calls_c(x), "return opaque(x[0])"),
    ],
)
def test_a_refusal_has_the_file_the_line_and_a_way_out(function, line, target):
    with pytest.raises(sg.UnsupportedError) as refusal:
        sg.differentiate(function, target=target).grad(sample(6))
    location = refusal.value.location
    assert (location.file, location.text) == (__file__, line)
    assert f"line {location.line}\n    {line}\n{refusal.value.remedy}" in str(refusal.value)
    assert refusal.value.remedy


SOURCE = (
    "def f(x):\n    y = 0.0\n    for i in range(3):\n        y += x\n        y *= 2\n    return y\n"
)


@pytest.mark.parametrize(
    ("old", "new"),
    [("2", "3"), ("+=", "-="), ("        y *=", "    y *="), ("def f", "def g"), (":", "")],
)
def test_edited_source_is_refused(old, new, tmp_path):
    path = tmp_path / "edited.py"
    f = module_from(path, SOURCE).f
    path.write_text(SOURCE.replace(old, new))
    with pytest.raises(sg.UnsupportedError, match=r"(?s)changed since.*edited\.py"):
        sg.grad(f)(1.0)


def test_an_edit_elsewhere_in_the_file_does_no_harm(tmp_path):
    path = tmp_path / "moved.py"
    f = module_from(path, SOURCE).f
    path.write_text("# A new first line.\n" + SOURCE)
    assert sg.differentiate(f, target="numpy").grad(1.0) == 14.0


def test_missing_source_is_refused():
    with pytest.raises(sg.UnsupportedError, match="cannot be found"):
        sg.grad(eval("lambda x: x"))(1.0)


def test_lambdas_on_one_line_are_told_apart():
    functions = [lambda x: 2 * x, lambda x: 3 * x, (lambda k: lambda x: k * x)(4)]
    assert [sg.differentiate(f, target="numpy").grad(1.0) for f in functions] == [2.0, 3.0, 4.0]


def test_results_that_numpy_would_truncate_are_refused():
    f = sg.differentiate(lambda x: np.vectorize(lambda t: max(t, 0))(x), target="numpy")
    assert f(np.array([0.5, -1.0, 1, 1, 1]))[:2].tolist() == [0.5, 0.0]
    with pytest.raises(sg.UnsupportedError, match="truncate"):
        f(np.array([-1.0, 0.5, 1, 1, 1]))
