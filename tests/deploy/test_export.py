"""Exported modules."""

import ast
import collections
import csv
import dataclasses
import importlib.util
import inspect
import os
import runpy
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
import scipy
from scipy import special
from support.checker import assert_close, module_from, sample
from support.exporting import exported

import s2sgrad as sg
from s2sgrad.backends.cuda.emulator.device import EMULATOR
from s2sgrad.backends.source.names import support_modules
from s2sgrad.command_line.main import main
from s2sgrad.deploy.export.adapting import adapted
from s2sgrad.deploy.export.bundling import Global, bundled

SMALL, LARGE = np.arange(3.0), sample(300)
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Spring:
    rest: np.ndarray
    stiffness: float


def energy(x, k=1, stiffness=2.0, *, kind="square"):
    assert kind == "square"
    if stiffness < 0:
        raise KeyError(f"stiffness {stiffness}")
    roots = np.where(x > 0, np.sqrt(x), 0.0)
    return stiffness * np.sum((x[1:] - x[:-1]) ** 2) + x[k] * roots.sum() * SMALL[1] * LARGE[7]


def on_numpy(function, **options):
    return sg.differentiate(function, target="numpy", **options)


def imports_of(path):
    nodes = list(ast.walk(ast.parse(Path(path).read_text())))
    names = [x.module for x in nodes if isinstance(x, ast.ImportFrom)]
    names += [alias.name for x in nodes if isinstance(x, ast.Import) for alias in x.names]
    return {each.partition(".")[0] for each in names} - sys.stdlib_module_names


def test_other_sizes_layouts_and_errors(target, tmp_path):
    live = on_numpy(energy).value_and_grad
    function = exported(live.with_options(target=target), tmp_path, sample(9))
    assert str(inspect.signature(function)) == "(x, k=1, stiffness=2.0, *, kind='square')"
    for args in [(sample(9),), (sample(2),), (sample(40)[::2], -1, 3), (np.arange(1, 7), 2)]:
        assert_close(function(*args), live(*args))
    assert type(function(sample(5))[0]) is np.float64
    for args, kind, complaint in [
        ((sample(5), 7), IndexError, r"index 7 .* size 5 \(test_export.py:\d+\)"),
        ((sample(5), 1, -1.0), KeyError, "stiffness -1.0"),
        ((sample(5, 2),), TypeError, "x must be a 1-D array of float64, not a 2-D"),
        ((sample(5).astype("f4"),), TypeError, "not a 1-D array of float32"),
        (([1.0, 2.0],), TypeError, "x must be an array"),
        ((sample(5), 1.5), TypeError, "k must be a single int64"),
    ]:
        with pytest.raises(kind, match=complaint):
            function(*args)
    with pytest.raises(ValueError, match="exported for kind = 'square'"):
        function(sample(5), kind="cube")
    assert imports_of(tmp_path / "exported_0.py") == (
        {"numpy"} if target == "numpy" else {"llvmlite", "numba", "numpy"}
    )


def test_containers_tangents_and_pullbacks(tmp_path):
    def f(p, z, matrix):
        spring, (low, high) = p["spring"], p["pair"]
        stretch = matrix @ (spring.rest * low) - high[0]
        return {"energy": spring.stiffness * stretch**2, "parts": Pair(abs(z), z * low)}

    p = {"spring": Spring(sample(6), 2.0), "pair": Pair(0.5, [1.0, 2.0]), "label": "a"}
    rest, live = (
        (1 + 2j, scipy.sparse.random_array((6, 6), density=0.5, format="csr", rng=0)),
        on_numpy(f),
    )
    for function, args in [(live.jvp, (p, p, *rest)), (on_numpy(f, wrt=(0, 1)).vjp, (p, *rest))]:
        (value, second), wanted = exported(function, tmp_path, *args)(*args), function(*args)
        pair = (second(value), wanted[1](value)) if callable(second) else (second, wanted[1])
        assert repr(value) == repr(wanted[0])
        assert repr(pair[0]) == repr(pair[1])
    with pytest.raises(ValueError, match="cotangent has another shape"):
        second(value | {"energy": np.ones(7)})
    jvp = exported(live.jvp, tmp_path, p, p, *rest)
    with pytest.raises(ValueError, match="tangent of p_spring_rest has another shape"):
        jvp(p, p | {"spring": Spring(sample(7), 1.0)}, *rest)
    with pytest.raises(TypeError, match=r"p\['spring'\] must be a Spring, not a Pair"):
        jvp(p | {"spring": Pair(1, 2)}, p, *rest)


def test_writes_and_what_is_compiled_in(tmp_path):
    def fill(out, x, power):
        out[:] = x**power

    function, memory = (
        exported(on_numpy(fill, static="power"), tmp_path, SMALL + 0, SMALL, 2),
        np.zeros(6),
    )
    assert function(memory[::2], SMALL, 2) is None
    assert memory.tolist() == [0, 0, 1, 0, 4, 0]
    with pytest.raises(ValueError, match="compiled for power == 2"):
        function(memory[:3], SMALL, 3)
    with pytest.raises(ValueError, match="out is written to, and overlaps x"):
        function(memory[:3], memory[1:4], 2)


@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf, -0.0, 2.5])
def test_a_static_number_is_told_from_all_others(number, tmp_path):
    function = exported(on_numpy(lambda inf: inf, static="inf"), tmp_path, number)
    assert repr(float(function(number))) == repr(number)
    for other in (x for x in (np.nan, np.inf, -np.inf, 0.0) if repr(x) != repr(number)):
        with pytest.raises(ValueError, match=r"was compiled for .*inf"):
            function(other)


def test_only_changed_elements_are_written(target, tmp_path):
    def negate(out, row):
        out[row] = -out[row]

    out = np.zeros((8, 5), order="F")
    function = exported(sg.differentiate(negate, target=target), tmp_path, out, 0)
    run = function.__globals__["run"]

    def beside_another_writer(*given):
        out[1] = 7.0
        return run(*given)

    function.__globals__["run"] = beside_another_writer
    for out in (np.zeros((8, 5), order="F"), np.zeros((8, 5))):
        function(out, 0)
        assert (np.signbit(out[0]).all(), out[1].tolist()) == (True, [7.0] * 5)
    with pytest.raises(ValueError, match="its elements overlap one another"):
        function(np.lib.stride_tricks.as_strided(out, strides=(8, 8)), 0)


def test_a_failing_call_says_that_it_has_written_nothing(target, tmp_path):
    def fill(a, n):
        for i in range(n):
            a[i] = i + 1.0

    function = exported(sg.differentiate(fill, target=target), tmp_path, a := np.zeros(9), 1)
    with pytest.raises(IndexError, match="has left its arguments as they were"):
        function(a, 10)
    assert not a.any()
    function(a, 2)
    assert a.tolist() == [1, 2] + [0] * 7


def test_a_method_freezes_its_instance_and_a_budget_holds(tmp_path):
    class Decay:
        rate = 0.9

        def __init__(self):
            self.start = sample(50)

        def run(self, gain, steps):
            state = self.start
            for _ in range(steps):
                state = np.sin(state * gain * self.rate)
            return state.sum()

    live = on_numpy(Decay().run, memory=4000).grad
    assert_close(exported(live, tmp_path, 1.0, 3)(1.1, 60), live(1.1, 60))
    assert "snapshot" in (tmp_path / "exported_0.py").read_text()


def test_names_and_strings_stay_inert(tmp_path):
    note = repr('\'\\\n"""{}')
    text = f"def array(np, type, kernel, note={note}):\n    assert np > 0, note\n"
    text += "    return np * type * kernel\n"
    live = on_numpy(module_from(tmp_path / "odd {name}'.py", text).array)
    function = exported(live, tmp_path, 1.0, 2.0, 3.0)
    assert function(kernel=2.0, type=3.0, np=4.0) == 24
    with pytest.raises(AssertionError):
        function(-1.0, 1.0, 1.0)


@pytest.mark.parametrize(
    ("function", "args", "complaint"),
    [
        (lambda x: x * np.random.normal(), (1.0,), "random draws run in Python"),
        (lambda x, k: x * np.bartlett(k).sum() * len(np.base_repr(k)), (1.0, 5), "at each call"),
        (lambda x, f: f(x), (1.0, lambda x: x), "f is of type function"),
        (lambda x: Spring(x, 1.0), (1.0,), "a result is of type Spring"),
        (lambda x, y: x * (x is y), (SMALL, SMALL), "asks Python about its arguments"),
        (lambda x, log: log.append(x), (1.0, []), "changes a container"),
    ],
)
def test_a_refusal_leaves_the_old_file(function, args, complaint, tmp_path):
    (path := tmp_path / "kept.py").write_text("old")
    with pytest.raises(sg.UnsupportedError, match=f"(?s){complaint}.*test_export.py"):
        on_numpy(function).export(path, *args)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("kept.py", "old")]


def test_it_will_not_overwrite_the_source(tmp_path):
    function = on_numpy(module_from(tmp_path / "model.py", "def f(x):\n    return x\n").f)
    with pytest.raises(ValueError, match="own source"):
        function.export(tmp_path / "model.py", 1.0)


@pytest.mark.parametrize("target", ["cpu", "cuda", "numpy"])
def test_all_support_code_can_be_carried(target):
    homes = support_modules(target)
    names = sorted(homes.keys() - {"call_python", "prange"})
    source = "".join(f"from {homes[name]} import {name}\n" for name in names)
    source += f"def everything():\n    return {', '.join(names)}\n"
    text = bundled(
        {"generated.all": source},
        Global("generated.all", "everything"),
        lambda each: adapted(each, pools_memory=True),
    )
    assert "from s2sgrad" not in text
    namespace = {"__name__": "bundle"}
    exec(compile(text, "<bundle>", "exec"), namespace)
    assert len(namespace["everything"]()) == len(names)


def test_special_functions_that_are_shared_with_cuda(tmp_path):
    def total(x):
        return np.sum(special.psi(x) * special.lambertw(x).real)

    live, x = sg.differentiate(total, target="cpu").value_and_grad, sample(9, low=0.5)
    assert_close(exported(live, tmp_path, x)(x), live.with_options(target="numpy")(x))


def test_for_a_gpu(tmp_path, monkeypatch):
    """The emulator stands in for CuPy, and has to be taught the module's own classes."""
    live = on_numpy(energy).value_and_grad
    function = exported(live.with_options(target="cuda"), tmp_path, sample(9))
    own = function.__globals__
    own["real_device"] = lambda: EMULATOR
    monkeypatch.setattr(
        "s2sgrad.backends.cuda.emulator.threads.DeviceFunction", own["DeviceFunction"]
    )
    for x in (sample(9), sample(3)):
        assert_close(function(x), live(x))
    with pytest.raises(IndexError, match="index 9"):
        function(sample(9), 9)


MODEL = """
import numpy as np
from scipy import special

def loss(x, a):
    total = 0.0
    for i in range(len(x)):
        total += np.sum(np.tanh(x[i] * x))
    return total + np.linalg.solve(a, special.erf(x[: len(a)])).sum() + np.fft.rfft(x).real[1]
"""
USER = """
import importlib.util, os, sys
import numpy as np
assert importlib.util.find_spec("s2sgrad") is None
import shipped
x = np.linspace(0, 1, 700)
for _ in range(2):
    gradient = shipped.loss_grad(x, np.eye(5) + 1)
if os.fork() == 0:
    os._exit(not np.array_equal(gradient, shipped.loss_grad(x, np.eye(5) + 1)))
assert os.wait()[1] == 0
np.save("gradient.npy", gradient)
print(len(shipped.tuned_loss_grad.stats.cache_hits))
"""


def test_from_the_command_line_to_an_environment_without_us(tmp_path):
    model = module_from(tmp_path / "shipped_model.py", MODEL)
    command = ["export", f"{tmp_path}/shipped_model.py:loss.grad", "f64[:]", "f64[:, :]"]
    assert main([*command, "--target", "cpu", "-o", str(tmp_path / "shipped.py")]) == 0
    venv.create(tmp_path / "bare", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "bare"}))
    for name in ("numpy", "numba", "llvmlite", "scipy"):
        for each in Path(np.__file__).parents[1].glob(f"{name}*"):
            if not (packages / each.name).exists() and "cuda" not in each.name:
                (packages / each.name).symlink_to(each)
    environment = {name: each for name, each in os.environ.items() if name != "PYTHONPATH"}
    command = [tmp_path / "bare/bin/python", "-W", "ignore::DeprecationWarning", "-c", USER]
    runs = [subprocess.check_output(command, cwd=tmp_path, env=environment) for _ in range(2)]
    assert [each.strip() for each in runs] == [b"0", b"1"]
    wanted = on_numpy(model.loss).grad(np.linspace(0, 1, 700), np.eye(5) + 1)
    assert_close(np.load(tmp_path / "gradient.npy"), wanted)


def test_a_module_of_format_version_1_still_runs():
    module = runpy.run_path(str(Path(__file__).with_name("export_version_1.txt")))
    assert module["__format_version__"] == 1
    assert_close(module["cubes_grad"](np.arange(6.0)), 3 * np.arange(6.0) ** 2)


def test_a_result_whose_rank_depends_on_sizes(tmp_path):
    def squeezed(x):
        return np.squeeze(x) * 2

    function = exported(on_numpy(squeezed), tmp_path, np.ones((1, 6)))
    assert function(np.ones((1, 7))).shape == (7,)
    with pytest.raises(ValueError, match=r"compiled for x.shape\[0\] == 1"):
        function(np.ones((5, 7)))


def test_arguments_that_only_look_alike_are_rejected(tmp_path):
    def f(a, place, pair, sign):
        a *= 0.5
        return a[place].sum() + 10 * pair.first + pair.second + np.copysign(1, sign)

    args = [np.ones((2, 3)), (0, 1), Pair(1.0, 2.0), 0.0]
    function = exported(on_numpy(f, static="sign"), tmp_path, *args)
    assert function(*args) == 13.5
    swapped = collections.namedtuple("Pair", "second first")(1.0, 2.0)
    for k, other in enumerate([np.ones((2, 3), int), [0, 1], swapped, -0.0]):
        with pytest.raises((TypeError, ValueError), match=["a must", "place", "pair", "sign"][k]):
            function(*args[:k], other, *args[k + 1 :])


class Line:
    gain = 1.0

    def __init__(self, slope=2.0, offset=2.0):
        self.slope, self.offset = slope, offset

    @sg.differentiate(target="numpy")
    def at(self, x):
        return self.gain * self.slope * x + self.offset


def apply(f, x):
    return f(x)


def test_an_instance_with_equal_fields(tmp_path):
    assert exported(Line().at, tmp_path, 1.0)(3.0) == 8


def test_strings_that_look_like_the_bundlers_own(tmp_path):
    def f(x, note='a  # noqa "the digest of this file"'):
        if x < 0:
            raise ValueError(f"{{}} {x}")
        return note

    function = exported(on_numpy(f), tmp_path, 1.0)
    assert function(1.0) == f(1.0)
    with pytest.raises(ValueError, match=r"^\{\} -1\.0"):
        function(-1.0)


def test_a_function_cannot_hide_a_builtin_that_its_checks_use(tmp_path):
    function = sg.from_source("def abs(x, k):\n    return x * k\n")
    with pytest.raises(ValueError, match="Python's own abs"):
        sg.differentiate(function, target="cpu").export(tmp_path / "abs.py", 1.0, 2)


def test_a_function_whose_name_does_not_tell_it_apart_is_refused(tmp_path):
    for f in (Line().at, sg.grad(lambda x: x * x), SMALL.dot):
        with pytest.raises(sg.UnsupportedError, match="neither check nor make"):
            exported(on_numpy(apply), tmp_path, f, 1.0)
    for f in (np.sin, abs, sg.differentiate(energy)):
        assert exported(on_numpy(apply), tmp_path, f, SMALL)(f, SMALL) == pytest.approx(f(SMALL))


NAMESAKES = """
def act(x):
    return {0} * x  # {1}

class Layer:
    def __call__(self, x):
        return {0} * x
"""


def test_namesakes_are_told_apart(tmp_path, monkeypatch):
    def module(name, *values):
        path = tmp_path / f"{name}_{len(list(tmp_path.iterdir()))}.py"
        path.write_text(NAMESAKES.format(*values))
        made = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
        monkeypatch.setitem(sys.modules, name, made)
        made.__loader__.exec_module(made)
        return made

    def corner(a, factor):
        return factor(a)[1, 0]

    a = np.array([[4.0, 2.0], [2.0, 3.0]])
    function = exported(on_numpy(corner), tmp_path, a, np.linalg.cholesky)
    assert function(a, np.linalg.cholesky) == 1
    with pytest.raises(ValueError, match=r"exported for factor = numpy\.linalg\.cholesky"):
        function(a, scipy.linalg.cholesky)
    for pick in (lambda each: each.act, lambda each: each.Layer()):
        function = exported(on_numpy(apply), tmp_path, pick(module("ours", 2, "")), 1.0)
        for name in ("ours", "__main__"):
            assert function(pick(module(name, 2, "Another comment.")), 1.0) == 2
        for name in ("ours", "theirs"):
            with pytest.raises((TypeError, ValueError), match=r"ours\."):
                function(pick(module(name, 3, "")), 1.0)


def test_plain_data_may_have_a_class_of_the_callers_own(tmp_path):
    def f(spring):
        return 2 * spring.stiffness

    function = exported(on_numpy(f), tmp_path, Spring(SMALL, 1.0))
    assert function(dataclasses.make_dataclass("Spring", ["rest", "stiffness"])(SMALL, 2.0)) == 4


def test_containers_that_would_behave_differently_are_rejected(tmp_path):
    def f(line, numbers, table):
        return line.at(numbers[0]) + len(numbers + numbers) + table["a"]

    args = [Line(), [1.0] * 20, collections.defaultdict(float, a=1.0)]
    function, hiding = exported(on_numpy(f), tmp_path, *args), Line()
    assert function(*args) == 45
    hiding.gain = 3.0
    for k, other in enumerate([hiding, np.ones(20), collections.defaultdict(int, a=1.0)]):
        with pytest.raises((TypeError, ValueError), match=["line", "numbers", "table"][k]):
            function(*args[:k], other, *args[k + 1 :])


def test_a_gradient_has_the_class_of_its_mapping(tmp_path):
    live = on_numpy(lambda p: p["a"] ** 2).grad
    for p in (collections.OrderedDict(a=1.0), collections.defaultdict(float, a=1.0)):
        assert repr(exported(live, tmp_path, p)(p)) == repr(live(p))


def test_the_command_keeps_sources_and_strings(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (helper := tmp_path / "kept_helper.py").write_text(text := "def same(x):\n    return x\n")
    (tmp_path / "user.py").write_text("from kept_helper import same\nf = lambda x: same(x)\n")
    command = ["export", f"{tmp_path}/user.py:f", "--target", "numpy", "x=('a?', f64[?])"]
    assert main([*command, "-o", str(helper)]) == 1
    assert helper.read_text() == text
    output = tmp_path / "out.py"
    assert main([*command, "x=float", "-o", str(output)]) == 1
    assert main([*command, "-o", str(output)]) == 0
    assert "defines function(x)" in capsys.readouterr().out
    assert runpy.run_path(str(output))["function"](("a?", SMALL))[0] == "a?"


def test_settings_are_read_when_it_is_written_even_in_a_branch(tmp_path, monkeypatch):
    def f(x):
        for row in csv.reader(["0.5,2", "1.5,3"]):
            x = x + float(row[0])
        if x[0] > 3:
            return x * np.load(path) * float(os.environ.get("GAIN"))
        return x

    def closing(x):
        with open(path, "rb") as file:
            return x * np.load(file)

    np.save(path := tmp_path / "table.npy", SMALL)
    monkeypatch.setenv("GAIN", "2")
    function = exported(on_numpy(f), tmp_path, SMALL)
    for x in (SMALL, SMALL + 2):
        assert_close(function(x), f(x))
    with pytest.raises(sg.UnsupportedError, match="an exported module cannot call"):
        exported(on_numpy(closing), tmp_path, SMALL)


def test_recursion_ends_before_the_stack_does(tmp_path):
    def nested(x, n):
        return x if n == 0 else np.sin(nested(x, n - 1))

    before = sys.getrecursionlimit()
    sys.setrecursionlimit(10**9)
    try:
        sg.differentiate(nested).export(tmp_path / "deep.py", 0.5, 3)
    finally:
        sys.setrecursionlimit(before)
    assert imports_of(tmp_path / "deep.py") <= {"numpy", "numba", "llvmlite"}
    script = """if True:
        import threading, deep
        def run():
            print(round(deep.nested(0.5, 500), 6))
            try:
                deep.nested(0.5, 10**8)
            except RecursionError:
                print("refused")
        run()
        threading.Thread(target=run).start()
    """
    command, wanted = [sys.executable, "-c", script], str(round(nested(0.5, 500), 6))
    for _ in range(2):  # The second has the code from Numba's cache.
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert done.stdout.split() == [wanted, "refused"] * 2


def test_a_cuda_export_gives_views_of_the_hosts_arrays(tmp_path, monkeypatch):
    f = sg.differentiate(lambda x: (x[1:], np.sum(x)), target="cuda")
    function = exported(f, tmp_path, x := sample(9))
    own = function.__globals__
    own["real_device"] = lambda: EMULATOR
    monkeypatch.setattr(
        "s2sgrad.backends.cuda.emulator.threads.DeviceFunction", own["DeviceFunction"]
    )
    assert function(x)[0].base is x
