"""After an edit, only what it affects is compiled again."""

import numpy as np
import pytest
from support.checker import assert_close, module_from, sample

import s2sgrad as sg
from s2sgrad.backends.llvm import machine_code
from s2sgrad.core import disk
from s2sgrad.lower import pipeline

HELPER = """
def {name}(x, k):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            total += math.sin({factor} * x[i] * x[j]) / (1.0 + x[k] ** 2) + math.exp(x[j] - x[i])
    if total > 1e6:
        raise Overload(total)
    return total
"""
MODEL = f"""import math

class Overload(Exception):
    pass
{HELPER.format(name="first", factor=0.5)}{HELPER.format(name="second", factor=0.75)}
def middle(x, k):
    return first(x, k) * first(x * x, 1)

def model(x, k):
    return middle(x, k) + second(x, k) * second(2 * x, 0)
"""
X = sample(6)


@pytest.fixture(autouse=True)
def setting(tmp_path, monkeypatch):
    monkeypatch.setenv("S2SGRAD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("S2SGRAD_OUTLINE_ALL", "1")


@pytest.fixture
def work(monkeypatch):
    """The names of the functions that are lowered, and the objects that LLVM makes."""
    lowered, objects = [], []
    lower, optimize = pipeline._lower_alone, machine_code._optimized
    monkeypatch.setattr(
        pipeline, "_lower_alone", lambda f, *a, **k: lowered.append(f.name) or lower(f, *a, **k)
    )
    monkeypatch.setattr(machine_code, "_optimized", lambda *a: objects.append(a[1]) or optimize(*a))
    return lowered, objects


@pytest.fixture
def start(tmp_path, work):
    def run(source):
        for each in work:
            each.clear()
        module = module_from(tmp_path / "model.py", source)
        f = sg.differentiate(module.model, target="cpu").value_and_grad
        value, gradient = f(X, 2)
        assert_close(value, module.model(X, 2))
        slope = (module.model(X * (1 + 1e-6), 2) - module.model(X * (1 - 1e-6), 2)) / 2e-6
        assert_close(gradient @ X, slope, 1e-7)
        return f, module

    return run


def test_an_edit_reaches_a_helper_and_its_callers(start, work):
    start(MODEL)
    everything = len(work[1])
    f, _ = start(MODEL.replace("0.5 *", "0.625 *"))
    assert {name.partition("_")[0] for name in work[0]} == {"first", "middle", "model"}
    assert 0 < len(work[1]) <= everything - 2
    listed = f.explain(X, 2).rpartition("not from the cache:")[2]
    assert "first" in listed
    assert "second" not in listed


def test_comments_and_line_numbers_are_no_part_of_the_key(start, work):
    start(MODEL)
    moved = "# A new line.\n\n" + MODEL.replace(
        "** 2) + math.exp(x[j] - x[i])", "** 2) + math.exp(x[j] - x[i])  # So."
    )
    f, module = start(moved)
    assert work == ([], [])
    line = next(k for k, text in enumerate(moved.splitlines(), 1) if "# So." in text)
    assert f"(model.py:{line})" in f.source(X, 2)
    with pytest.raises(IndexError) as caught:
        f(X, 6)
    assert f"line {line}\n" in caught.value.__notes__[0]
    assert caught.value.__notes__[0].endswith("# So.")
    with pytest.raises(module.Overload):
        f(X * 30, 2)


def test_a_nan_recompiles_only_what_has_products_to_guard(start, work):
    f, _ = start(MODEL)
    work[0].clear()
    assert np.isnan(f(np.where(X > 0.5, np.nan, X), 2)[0])
    assert "first_backward" in work[0]
    assert not any(name.endswith("_forward") for name in work[0])


def test_any_entry_may_be_missing(start):
    start(MODEL)
    for turn in range(3):
        for path in sorted(disk.entries())[turn::3]:
            path.unlink()
        start(MODEL.replace("0.75 *", f"0.7{turn} *"))


def test_a_product_is_compiled_once_for_all_functions(work):
    a, b = sample(40, 50), sample(50, 30)
    assert_close(sg.differentiate(lambda a, b: a @ b, target="cpu")(a, b), a @ b)
    units = {each for each in work[1] if each != "entry"}
    work[1].clear()
    assert_close(sg.differentiate(lambda a, b: (a + 1) @ b, target="cpu")(a, b), (a + 1) @ b)
    assert units
    assert units.isdisjoint(work[1])
