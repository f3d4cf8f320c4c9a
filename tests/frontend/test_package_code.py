"""What the code of packages does beside its mathematics."""

import collections
import contextlib
import functools
import inspect
import re
import sys
import threading
import warnings
from importlib import import_module

import numpy as np
import pytest
from scipy import sparse, special, stats
from scipy.sparse import csgraph
from support.checker import assert_close, sample

import s2sgrad as sg
from s2sgrad.api import derivation

UNITS, CALLS, LOCAL = "metres", 0, threading.local()


@contextlib.contextmanager
def units(name):
    global UNITS
    before, UNITS = UNITS, name
    try:
        yield before
    finally:
        UNITS = before


def scale_of_units():
    class Table:
        feet, metres = 3.0, 1.0

    return getattr(Table, UNITS)


def changes_a_setting(x):
    with units("feet") as before:
        if x[0] > 5:
            return 0.0
        inside = scale_of_units() * np.sum(x**2)
    return inside + scale_of_units() * len(before) * x[1]


def keeps_a_setting_by_thread(x):
    LOCAL.gain = x[0]
    return LOCAL.gain * x[1]


class Options(dict):
    __setattr__ = dict.__setitem__

    def __getattr__(self, name):
        return self[name]

    def __missing__(self, name):
        return len(name)


class Trace(list):
    def total(self):
        return sum(self)


def subclasses_containers(x):
    options, trace = Options(width=x[0]), Trace([x[1]])
    options.height = x[2] ** 2
    trace += [options.width * options["height"] * options["four"]]
    return trace.total() * np.sum(trace) + sum(dict(**options).values())


class Length(np.ndarray):
    def __new__(cls, values, unit="m"):
        length = np.asarray(values).view(cls)
        length.unit = unit
        return length

    def __array_finalize__(self, source):
        self.unit = getattr(source, "unit", None)

    def metres(self):
        return np.asarray(self) * {"m": 1.0, "km": 1000.0}[self.unit]


class Shifted(Length):
    def __mul__(self, other):
        return Shifted(np.asarray(self) + np.asarray(other))

    def __rmul__(self, other):
        return Shifted(np.asarray(self) - np.asarray(other) ** 2)


def subclasses_arrays(x):
    u = Length(x * 2, "km")
    v = np.sin(u[1:]) + 1
    v += x[:2]
    v[0] = x[2]
    parts = v.metres().sum(), float(u.sum()), np.linalg.norm(u), np.cumsum(u).metres()[2]
    return sum(parts) + u.T.reshape(3, 1).metres()[1, 0]


def overrides_operators_of_arrays(x):
    s = Shifted(x)
    kinds = isinstance(np.concatenate([s, x]), Shifted) + 2 * isinstance(np.atleast_2d(s), Shifted)
    return np.asarray(s * x + x * s + np.multiply(s, x)).sum() * kinds


class Node:
    def __init__(self, place):
        self.place = place

    def __eq__(self, other):
        return self.place == other.place

    def __hash__(self):
        return hash(self.place)


def has_objects_as_keys(x):
    loads, seen = {}, set()
    for k, place in enumerate((1, 2, 1)):
        loads[Node(place)] = loads.get(Node(place), 0.0) + x[k] ** 2
        seen.add(place)
    seen -= {2}
    return sum(node.place * load for node, load in loads.items()) * len(seen | {5, 6})


def writes_to_0d_arrays(x):
    def mean(values, out):
        if out.ndim == 0:
            out = out[None]
        np.divide(values.sum(keepdims=True), len(values), out=out)

    out, alone = np.zeros(2), np.empty(())
    mean(x**2, out[..., 1])
    np.add(out[1], x[0], out=alone)
    return out[1] * alone.item()


def assigns_a_shape(x):
    column = other = np.sin(x)
    column.shape = (3, 1)
    with contextlib.suppress(AttributeError):
        column.label = "no array takes this"
    return np.sum((other - x) ** 2) * hasattr(x, "__call__")  # noqa: B004


class Spring:
    def __init__(self, stiffness, rest):
        vars(self).update({k: each for k, each in locals().items() if k != "self"})

    def __getattribute__(self, name):
        return object.__getattribute__(self, name.lower())


def looks_at_itself(x):
    spring, pair = Spring(x[0], x[1]), collections.namedtuple("Pair", "first second")
    names = inspect.getfullargspec(spring.__init__).args[1:]
    power = int(re.match(r"\D+(\d)", "cube3").group(1))
    values = pair(*(getattr(spring, name.upper()) for name in names))
    return values.first * values.second**power * ("tensor" not in f"{type(x)} {x}".lower())


def asks_about_a_graph(x):
    links = np.outer(x, x) ** 2
    return np.sum(links) / csgraph.connected_components(sparse.csr_matrix(links))[0]


def calls_scipys_python(x):
    return stats.gmean(x**2) * special.softmax(x)[0] + np.real_if_close(x * (1 + 0j))[1]


@pytest.mark.parametrize(
    "function",
    [
        changes_a_setting,
        subclasses_containers,
        subclasses_arrays,
        overrides_operators_of_arrays,
        has_objects_as_keys,
        writes_to_0d_arrays,
        assigns_a_shape,
        looks_at_itself,
        keeps_a_setting_by_thread,
        asks_about_a_graph,
        calls_scipys_python,
    ],
)
def test_it_has_pythons_value_and_its_derivative(function):
    x = np.array([0.3, -0.7, 1.1])
    compiled = sg.differentiate(function, target="numpy")
    assert_close(compiled(x), function(x))
    sg.check_grads(compiled, (x,), order=1)
    assert UNITS == "metres"


def test_only_a_plain_call_assigns_to_a_global(target):
    def counts(x):
        global CALLS
        CALLS += 1
        return x * CALLS

    f, first = sg.differentiate(counts, target=target), CALLS
    assert [f(1.0) - first for _ in range(5)] == [1, 2, 3, 4, 5]
    assert f.grad(1.0) == first + 6 == CALLS + 1


def test_a_call_on_constants_costs_a_later_call_nothing():
    f = sg.differentiate(lambda x: x * int(re.findall(r"\d", "a2b3")[1]))
    assert [f(2.0) for _ in range(3)] == [6, 6, 6]
    assert f._fast_path((2.0,)) == 6


def test_a_derivative_is_not_lost_in_a_helper_that_python_runs():
    def stores(value):
        class Box:
            pass

        LOCAL.stored = value

    def gives(value):
        class Box:
            pass

        return value**2

    for f in (lambda x: (stores(x), LOCAL.stored)[1], lambda x: gives(x)):
        with pytest.raises(sg.UnsupportedError, match="defining a class"):
            sg.differentiate(f, target="numpy").grad(2.0)


def test_a_cache_does_not_hide_a_derivative():
    cache = {}

    def f(x):
        if x not in cache:
            cache[x] = x**3
        return cache[x]

    gradient = sg.differentiate(f, target="numpy").grad
    assert (f(1.0), gradient(2.0)) == (1, 12)
    with pytest.raises(sg.UnsupportedError, match="carries a derivative"):
        gradient(1.0)


def test_warnings_that_are_errors_are_not_passed_over():
    def f(x, category):
        with warnings.catch_warnings():
            warnings.simplefilter("error", category)
            if x < 0:
                warnings.warn("negative", stacklevel=1)
            return np.exp(x)

    compiled = sg.differentiate(f, target="numpy")
    assert compiled(0.0, RuntimeWarning) == 1
    with pytest.raises(sg.UnsupportedError, match="not finite"):
        compiled(1e3, RuntimeWarning)
    with pytest.raises(UserWarning, match="negative"):
        compiled(-1.0, UserWarning)


PACKAGE = """
import functools, warnings
import numba
import numpy as np

GAIN = 2.0

@functools.cache
def nodes(count):
    return np.linspace(0.0, 1.0, count)

@numba.njit
def bend(x, power=2):
    return np.sin(x) ** power

def response(x):
    if x[0] > 100:
        warnings.warn("out of range")
    return GAIN * np.sum(bend(x) * nodes(3))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Gives what installs a source as a package, as pip would, and imports it anew."""
    monkeypatch.setenv("S2SGRAD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "gadget-1.dist-info").mkdir()
    (tmp_path / "gadget-1.dist-info" / "RECORD").write_text("gadget.py,,\n")

    def run(source=None):
        if source is not None:
            (tmp_path / "gadget.py").write_text(source)
        sys.modules.pop("gadget", None)
        package = import_module("gadget")
        return package, sg.differentiate(lambda x: package.response(x), target="numpy")

    yield run
    del sys.modules["gadget"]


def test_a_packages_warning_is_compiled_once_a_call_needs_it(install):
    (package, f), x = install(PACKAGE), sample(3)
    assert "call_python" not in f.source(x)
    with pytest.warns(UserWarning, match="out of range") as caught:
        assert_close(f(x + 200), package.response(x + 200))
    assert len(caught) == 2


def test_the_translation_of_a_package_is_stored_and_never_stale(install, monkeypatch):
    x = sample(3)
    first = install(PACKAGE)[1](x)
    with monkeypatch.context() as patch:
        patch.setattr(derivation, "translate", None)
        assert install()[1](x) == first
    for change in (
        lambda package: setattr(package, "GAIN", 5),
        lambda package: setattr(package, "nodes", functools.partial(np.arange, dtype=float)),
        lambda package: setattr(package.bend.py_func, "__defaults__", (3,)),
    ):
        package, f = install()
        change(package)
        plain = package.GAIN * np.sum(package.bend.py_func(x) * package.nodes(3))
        assert_close(f(x), plain)
    package, f = install(PACKAGE.replace("np.sin", "np.tanh"))
    assert_close(f(x), package.response(x))


def test_a_method_may_be_bound_by_its_descriptor():
    class Frozen:
        def __init__(self, value):
            object.__setattr__.__get__(self)("value", value)

    assert sg.grad(lambda x: Frozen(x * x).value)(3.0) == 6


def test_guards_hold_once_they_are_compiled():
    class Slots:
        __slots__ = ("bonus", "rate")

    (terms := Slots()).rate, terms.bonus = 2.0, 1.0
    f = sg.grad(lambda x: x * (terms.rate + getattr(terms, "bonus", 0.0)))
    for target in ("numpy", "cpu"):
        g, terms.rate, terms.bonus = f.with_options(target=target), 2.0, 1.0
        assert [g(1.0) for _ in range(8)] == [3] * 8
        terms.rate = 5.0
        assert g(1.0) == 6
        del terms.bonus
        assert g(1.0) == 5
