"""A later process translates nothing, and notices any change to what a translation rested on."""

import sys
from collections import defaultdict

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
    "With no docstring, the defaults would show in the one that is made for it."
    stiffness: float = 2.0
    damping: float = dataclasses.field(default_factory=lambda: 0.25)
    LENGTH = 0.125
    modes: frozenset = frozenset({"on"})
    spare: int | None = None

    def force(self, x):
        return self.stiffness * (x - self.LENGTH) + self.damping + ("on" in self.modes)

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
    ('({"on"})', '({"off"})'),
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


# A program that defines `f(x)`, and an edit that no guard would see.
UNGUARDED = {
    "order of a set": (
        "KEYS = set([0, 8])\ndef f(x):\n    for k in KEYS:\n        x = x * x + k\n    return x",
        ("[0, 8]", "[8, 0]"),
    ),
    "generated class": (
        "import dataclasses\nC = dataclasses.make_dataclass('C', [('k', float, 2.0)])\n"
        "def f(x):\n    return x * C().k",
        ("2.0", "3.0"),
    ),
    "registered subclass": (
        "import abc\nclass B(abc.ABC): pass\nclass C: pass\nc = C()\n# here\n"
        "def f(x):\n    return x * (2 if isinstance(c, B) else 3)",
        ("# here", "B.register(C)"),
    ),
    "hook of an enum": (
        "import enum, numpy\nW = numpy.array([1])\nclass P(enum.Enum):\n    A = 1\n    B = 2\n"
        "    @classmethod\n    def _missing_(cls, _): return cls(int(W[0]))\n"
        "def f(x):\n    return x * P(7).value",
        ("[1]", "[2]"),
    ),
}


@pytest.mark.parametrize("name", UNGUARDED)
def test_what_no_guard_sees(start, name):
    source, edit = UNGUARDED[name]
    first, second = (start(each)["f"] for each in (source, source.replace(*edit)))
    assert first(1.5) != second(1.5)
    for text in source, source.replace(*edit):
        f = start(text)["f"]
        assert sg.differentiate(f, target="numpy")(1.5) == f(1.5)


def test_a_member_of_a_package_that_is_replaced(start, monkeypatch):
    source = "import numpy as np\ndef f(x):\n    return np.cbrt(x)"
    assert sg.differentiate(start(source)["f"], target="numpy")(8.0) == 2
    monkeypatch.setattr(np, "cbrt", np.square)
    assert sg.differentiate(start(source)["f"], target="numpy")(8.0) == 64


def test_a_module_that_comes_to_exist(start, tmp_path, monkeypatch):
    source = "def f(x):\n try:\n  import extra_k\n except ImportError:\n  return x\n return 5 * x"
    assert sg.differentiate(start(source)["f"], target="numpy")(2.0) == 2
    (tmp_path / "extra_k.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    assert sg.differentiate(start(source)["f"], target="numpy")(2.0) == 10
    del sys.modules["extra_k"]


def test_all_of_an_argument_is_in_the_key(start):
    f = start("def f(x, a):\n    return x * a.copy()['k7'] + len(a)")["f"]
    long = {f"k{k}": float(k) for k in range(300)}
    empty = defaultdict(float), defaultdict(lambda: 2.0)
    for each in long, dict(reversed(long.items())), long | {"more": 1.0}, *empty:
        assert sg.differentiate(f, target="numpy")(3.0, each) == f(3.0, each)
