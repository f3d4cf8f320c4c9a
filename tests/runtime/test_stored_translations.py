"""A later process translates nothing, and notices any change to what a translation rested on."""

import numpy as np
import pytest
from support.checker import assert_close

import s2sgrad as sg
from s2sgrad.api import derivation

MODEL = """
import dataclasses, enum, functools, math
import numpy as np

STEPS, RATE, WEIGHTS = 3, 0.5, np.linspace(1, 2, 6)
SETTINGS = {"kind": "sine", "shift": 1}

class Mode(enum.Enum):
    SOFT = 1
    HARD = 2

@dataclasses.dataclass
class Spring:
    stiffness: float = 2.0
    damping: float = dataclasses.field(default_factory=lambda: 0.25)
    LENGTH = 0.125

    def force(self, x):
        return self.stiffness * (x - self.LENGTH) + self.damping

    @property
    def twice(self):
        return 2 * self.stiffness

def scaled(by):
    return lambda x: by * x

def power(x, exponent=2, *, offset=0.75):
    return x**exponent + offset

triple, cube = scaled(3), functools.partial(power, exponent=3)

def model(x):
    if x[0] > 100:
        raise ValueError(f"too large: {x[0]}")
    wave, spring, total = math.sin if SETTINGS["kind"] == "sine" else math.cos, Spring(), 0.0
    for k in range(STEPS):
        total += wave(RATE * x[k + SETTINGS["shift"]]) * WEIGHTS[k] + spring.force(x[k]) ** 2
    return triple(total) + power(x[1]) * spring.twice + cube(x[2]) * Mode.SOFT.value
"""
EDITS = [
    ("= 3, 0.5", "= 4, 0.5"),
    ("3, 0.5,", "3, 0.7,"),
    ("linspace(1, 2", "linspace(1, 5"),
    ("(1, 2, 6)", "(1, 2, 6, dtype=np.float32)"),
    ('"kind": "sine"', '"kind": "cosine"'),
    ('"shift": 1', '"shift": 2'),
    ("SOFT = 1", "SOFT = 7"),
    ("float = 2.0", "float = 4.0"),
    ("lambda: 0.25", "lambda: 0.5"),
    ("LENGTH = 0.125", "LENGTH = 0.5"),
    ("+ self.damping", "- self.damping"),
    ("return 2 * self", "return 5 * self"),
    ("scaled(3)", "scaled(4)"),
    ("by * x", "by * x * x"),
    ("exponent=2,", "exponent=4,"),
    ("offset=0.75", "offset=0.5"),
    ("exponent=3", "exponent=5"),
    ("math.sin if", "math.tanh if"),
]
X = np.linspace(0.1, 0.9, 8)


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives what runs the source anew, with objects that no earlier run has seen."""
    monkeypatch.setenv("S2SGRAD_CACHE_DIR", str(tmp_path / "cache"))

    def run(source):
        (tmp_path / "model.py").write_text(source)
        namespace = {"__name__": "model", "__file__": str(tmp_path / "model.py")}
        exec(compile(source, namespace["__file__"], "exec"), namespace)
        return namespace

    return run


def test_nothing_is_translated_again(start, monkeypatch, target):
    first = sg.differentiate(start(MODEL)["model"], target=target).value_and_grad(X)
    monkeypatch.setattr(derivation, "translate", None)
    namespace = start(MODEL)
    f = sg.differentiate(namespace["model"], target=target).value_and_grad
    assert_close(f(X), first, 0)
    namespace["RATE"], namespace["WEIGHTS"][1] = 0.25, 9.0
    assert_close(f(X)[0], namespace["model"](X), 1e-14)
    # These need code that the first run did not make.
    assert "function model_value_and_grad" in f.ir(X)
    assert np.isnan(f(X * np.nan)[0])
    with pytest.raises(ValueError, match=r"too large: 200\.0"):
        f(X + 199.9)


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit[1])
def test_an_edit_is_noticed(start, edit):
    before = sg.differentiate(start(MODEL)["model"], target="numpy").value_and_grad(X)[0]
    assert MODEL.count(edit[0]) == 1
    model = start(MODEL.replace(*edit))["model"]
    assert model(X) != before
    assert_close(sg.differentiate(model, target="numpy").value_and_grad(X)[0], model(X), 1e-7)


def test_a_global_that_changes_after_loading_is_noticed(start):
    sg.differentiate(start(MODEL)["model"], target="numpy")(X)
    namespace = start(MODEL)
    f = sg.differentiate(namespace["model"], target="numpy")
    f(X)
    namespace["SETTINGS"]["shift"], namespace["triple"] = 3, np.sqrt
    assert_close(f(X), namespace["model"](X), 1e-14)


def test_functions_that_differ_only_in_an_argument(start):
    apply = start("def apply(x, f):\n    return f(x)\n")["apply"]
    for f in np.sin, np.cos, sg.vmap(np.sin), sg.vmap(np.cos), lambda x: x, lambda x: 2 * x:
        assert_close(sg.differentiate(apply, target="numpy")(X, f), f(X), 1e-15)
