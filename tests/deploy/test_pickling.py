"""Functions go to processes that lack their source."""

import copy
import functools
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys

import cloudpickle
import joblib
import numpy as np
import pytest
from support.checker import assert_close, module_from, sample

import s2sgrad as sg

HELPERS = """
import functools, threading
LOCK = threading.Lock()  # It cannot be pickled, and nothing needs it.
SHIFT = 0.0
def bend(x):
    return x * x + SHIFT * one()
@functools.lru_cache
def one():
    return 1.0
"""
MODEL = """
import dataclasses, enum, functools
import numba, numpy as np
import s2sgrad as sg
import vanishing_helpers as helpers

SECRET = "stays at home"

class Mode(enum.Enum):
    FAST = 1

@dataclasses.dataclass
class Gain:
    factor: float
    def __call__(self, x):
        return Gain(self.factor).factor * x
    @functools.cached_property
    def unused(self):
        return 0

@numba.njit
def cube(x):
    return x * x * x

@sg.differentiate(target="numpy")
def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)

def make(gain, mode=Mode.FAST):
    inner = lambda x: gain(helpers.bend(x)) * x * mode.value
    return sg.differentiate(lambda x: inner(x) + cube(x) + power(x, 4), target="numpy")
"""


@pytest.fixture
def orphan(tmp_path, monkeypatch):
    """The pickle of 2 (x^2 + 5) x + x^3 + x^4, whose files are gone."""
    files = {tmp_path / "vanishing_model.py": MODEL, tmp_path / "vanishing_helpers.py": HELPERS}
    for path, text in files.items():
        path.write_text(text)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        patch.setattr(sys, "dont_write_bytecode", True)
        model = __import__("vanishing_model")
    model.helpers.SHIFT = 5.0
    pickled = pickle.dumps(model.make(model.Gain(2.0)).grad)
    for path in files:
        del sys.modules[path.stem]
        path.unlink()
    return pickled


def test_only_what_is_used_travels_and_it_can_travel_on(orphan):
    assert b"stays at home" not in orphan
    script = "import pickle as p, sys; print(p.loads(p.dumps(p.load(sys.stdin.buffer)))(2.0))"
    assert float(subprocess.check_output([sys.executable, "-c", script], input=orphan)) == 78


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.filterwarnings("ignore:os.fork:RuntimeWarning")
def test_multiprocessing(orphan, method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map(pickle.loads(orphan), [1.0, 2.0]) == [23, 78]


def test_joblib(orphan):
    gradient = pickle.loads(orphan).with_options(target="cpu")
    with joblib.Parallel(n_jobs=2) as parallel:
        assert parallel(joblib.delayed(gradient)(x) for x in (1.0, 2.0)) == [23, 78]


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    @sg.differentiate(target="numpy")
    def loss(self, x, y=1.0):
        return self.factor * np.sum(x**3) * y if isinstance(self, Scaled) else 0.0


def test_methods_transforms_and_copies():
    model, x = Scaled(2.0), sample(3)
    rows = sg.vmap(sg.differentiate(functools.partial(np.multiply, 2.0), target="numpy"))
    for function, args in [
        (model.loss.grad, (x,)),
        (sg.hvp(model.loss, wrt="y"), (x, 1.0, 1.0)),
        (rows, (x,)),
    ]:
        copies = pickle.loads(pickle.dumps(function)), copy.copy(function), copy.deepcopy(function)
        assert_close([each(*args) for each in copies], [function(*args)] * 3, 0)
    deep = copy.deepcopy(model.loss)
    model.factor = 0.0
    assert deep(x) != 0


def test_a_function_that_has_a_fast_path_pickles():
    slope = sg.grad(sg.differentiate(lambda x: x * x, target="cpu"))
    assert [slope(2.0) for _ in range(3)] == [4, 4, 4]
    assert pickle.loads(pickle.dumps(slope))(3.0) == 6


def drag(x):
    return -x


def test_a_helper_that_is_passed_is_the_one_that_the_code_names():
    @sg.differentiate(target="numpy")
    def f(x, force, p):
        return (2 * x if force is drag else x) * {drag: 3.0}.get(p["force"], 1.0)

    restored = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(f))))
    assert restored.grad(1.0, drag, {"force": drag}) == 6
    assert restored.jvp(1.0, 1.0, abs, {"force": drag}) == (3, 3)


RIDGE = """
import s2sgrad as sg

STRENGTH = 1.0

def strength():
    return STRENGTH

class Ridge:
    power = 2
    def penalty(self, x):
        return strength() * x**self.power

ridge = Ridge()
held = sg.differentiate(lambda x: ridge.penalty(x), target="numpy").grad
given = sg.differentiate(lambda x, r: r.penalty(x) * isinstance(r, Ridge), target="numpy").grad
"""
WORKER = """
import pickle, sys, ridge_model, s2sgrad as sg
held, given = pickle.load(sys.stdin.buffer)
print(held(1.0))
try:
    print(given(1.0, ridge_model.Ridge()))
except sg.UnsupportedError as refusal:
    print(refusal.problem.partition(",")[0])
"""


def test_methods_read_the_senders_globals_or_are_refused(tmp_path, monkeypatch):
    def on_a_worker():
        pickled, command = pickle.dumps((model.held, model.given)), [sys.executable, "-c", WORKER]
        return subprocess.check_output(command, input=pickled, cwd=tmp_path).decode().splitlines()

    (tmp_path / "ridge_model.py").write_text(RIDGE)
    monkeypatch.syspath_prepend(tmp_path)
    model = __import__("ridge_model")
    assert on_a_worker() == ["2.0", "2.0"]
    model.STRENGTH = 5.0
    assert on_a_worker() == ["10.0", "a method reads ridge_model.STRENGTH"]
    model.STRENGTH, model.Ridge.power = 1.0, 3
    assert on_a_worker() == ["3.0", "a method reads ridge_model.Ridge.power"]


def test_importing_brings_no_optional_package():
    script = (
        "import sys, s2sgrad as sg; sg.interop, sg.distributed, sg.grad(abs); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, env=os.environ)
    assert {"dask", "distributed", "jax", "llvmlite", "numba", "torch"}.isdisjoint(loaded.split())


@pytest.mark.parametrize(
    ("package", "extra", "use"),
    [
        ("torch", "torch", lambda: sg.interop.to_torch(abs)),
        ("jax", "jax", lambda: sg.interop.to_jax(abs)),
        ("distributed", "dask", lambda: sg.distributed.sum_over(abs, [], None)),
    ],
)
def test_a_missing_extra_gives_the_command(package, extra, use, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"pip install 's2sgrad\[{extra}\]'"):
        use()


def test_an_attribute_that_was_left_behind_is_not_taken_for_absent(tmp_path):
    settings = sys.modules["local_settings"] = module_from(tmp_path / "settings.py", "GAIN = 2.0")
    vars(settings).update(__name__="local_settings", name="GAIN")
    function = sg.differentiate(lambda x: x * getattr(settings, settings.name, 1.0), target="numpy")
    restored = pickle.loads(pickle.dumps(function))
    del sys.modules["local_settings"]
    with pytest.raises(sg.UnsupportedError, match="GAIN was not pickled"):
        restored(1.0)


def test_packages_on_the_python_path_go_by_name(tmp_path):
    """`pip install --target` and the modules of clusters put them there."""
    shutil.copytree(os.path.dirname(cloudpickle.__file__), tmp_path / "cloudpickle")
    (tmp_path / "locked.py").write_text(
        "import threading\nLOCK = threading.Lock()\ndef twice(x, lock=LOCK): return 2 * x\n"
    )
    (tmp_path / "locked-1.dist-info").mkdir()
    (tmp_path / "locked-1.dist-info" / "RECORD").write_text("locked.py,,\n")
    (tmp_path / "main.py").write_text(
        "import pickle, locked, s2sgrad as sg\n"
        "f = sg.grad(lambda x: x * locked.twice(x))\n"
        "print(pickle.loads(pickle.dumps(f))(3.0))\n"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "main.py"], text=True) == "12.0\n"
