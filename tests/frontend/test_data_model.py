"""The corners of Python's data model, each against CPython."""

import contextlib
import copy
import dataclasses
import enum
import functools
import math
from collections import OrderedDict, deque
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from support.checker import assert_close, check, check_value, sample

import s2sgrad as sg


def list_plus_array_is_an_array(x):
    items = alias = [x[0], 1.0, 2.0]
    items += x
    halves = [x[1], 3.0]
    halves /= x[2]
    twice = same = [x[0]]
    twice *= np.int64(2)
    return np.sum(items**2) + len(alias) * alias[0] + np.sum(halves) + sum(same)


def counted(state):
    while True:
        state[0] *= 1.5
        yield state[0]


def zip_stops_before_a_later_generator(x):
    state = x.copy()
    total = sum(a * b for a, b in zip(x, counted(state), strict=False))
    total += sum(a * b for a, b in zip(x[:0], counted(state), strict=False))
    total += sum(a * b for a, b in zip(counted(state), x, strict=False))
    return total + sum(a * b * c for a, b, c in zip(x, counted(state), x[1:], strict=False))


def doubling(x):
    for k in range(len(x)):
        x[k] *= 2
        yield x[k]


def zip_reads_from_left_to_right(x):
    y = np.tile(x, 2)
    return sum(a * b**2 + c for a, b, c in zip(y, doubling(y), y, strict=True))


def zip_gives_rows_beside_a_generator(x):
    table = np.ones((6, 2))
    for row, value in zip(table, counted(x.copy()), strict=False):
        row[0] = value
    return np.sum(table**2)


class Defaults:
    scale = 2.0

    def __init__(self, x):
        self.x = x

    @functools.cached_property
    def square(self):
        return self.x**2


def attributes_that_are_set_on_some_paths(x):
    total = 0.0
    for value in x:
        obj = Defaults(value)
        if value > 0:
            obj.scale = value
            total += obj.square
        obj.x = 3 * value
        total += obj.scale * obj.square * hasattr(obj, "scale")
    return total


class Proxy:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    @property
    def missing(self):
        raise AttributeError("missing")


def getattr_asks_the_class(x):
    proxy = Proxy(Defaults(x[0]))
    found = getattr(proxy, "x", 5.0) * getattr(proxy, "y", x[1]) * getattr(proxy, "missing", x[2])
    return found + hasattr(proxy, "scale") * x[0] + hasattr(proxy, "missing") * x[1]


@dataclasses.dataclass
class Ports:
    out: float


def out_is_an_ordinary_keyword(x):
    table = dict(out=x[0])  # noqa: C408
    table.update(out=table["out"] * x[1])
    ports = dataclasses.replace(Ports(1.0), out=x[2])
    return functools.partial(lambda out: out**2, out=table["out"])() * ports.out


class Quiet:
    made = None

    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        return True


def any_manager_may_swallow(x):
    total = x[0]
    with Quiet():
        if x[1] > 0:
            total = total * x[2]
        if x[0] > 0:
            raise ValueError
        total = x[1]
    return total


def noted(log):
    log[0] *= 2
    return SimpleNamespace(again=Quiet)


def a_manager_is_made_once(x):
    log = x.copy()
    with noted(log).again():
        return log[0] * x[1]


class Later(Defaults):
    def __init__(self, x):
        if x > 0:
            x = x * x
        super().__init__(x)


def super_after_a_branch(x):
    return Later(x[0]).x * Later(x[1]).x


def gather(x, depth, found):
    if depth:
        found += [x * depth]
        gather(x * x, depth - 1, found)


def recursion_extends_its_argument(x):
    found = []
    gather(x[0], 3, found)
    return sum(found)


class Holder:
    def __init__(self, values):
        self.values, self.total = values, self.add_up

    def add_up(self):
        return np.sum(self.values**2)

    def __array__(self, dtype=None, copy=None):
        return self.values


def copies_and_conversions(x):
    holder = Holder(x.copy())
    clone = copy.deepcopy(holder)
    np.asarray(holder)[0] = x[1]
    queue = deque([x[0]])
    copy.copy(queue).append(x[1])
    return clone.total() * holder.total() + sum(queue) * isinstance(queue, deque)


@dataclasses.dataclass
class Doubled:
    value: float

    def __setattr__(self, name, value):
        object.__setattr__(self, name, 2 * value)


class NeverFinished(Doubled):
    def __post_init__(self):
        self.value = 0.0


def a_dataclass_assigns_as_python_does(x):
    return Doubled(x[0]).value * NeverFinished(x[1]).value


def equality_of_mappings(x):
    a, b = OrderedDict(p=1.0, q=x[0]), OrderedDict(q=x[0], p=1.0)
    flags = [a == b, a != b, a == dict(b), OrderedDict(p=1, q=2) == OrderedDict(q=2, p=1)]
    flags += [SimpleNamespace(p=x[0]) == SimpleNamespace(p=x[0]), type(deque()) is deque]
    return sum(flag * 2**k for k, flag in enumerate(flags)) * x[0] + np.sum(x * (x != None))  # noqa: E711


class Base:
    def __init__(self, value):
        self.value = value

    def __mul__(self, other):
        return self.value * other.value

    def __reversed__(self):
        yield self.value**2

    def __len__(self):
        return 2

    def __getitem__(self, k):
        return (self.value, 1.0)[k]


class Derived(Base):
    def __rmul__(self, other):
        return self.value + other.value


class Interval(NamedTuple):
    low: float
    high: float

    def __bool__(self):
        return bool(self.low < self.high)


def special_methods(x):
    total = Base(x[0]) * Derived(x[1]) + sum(reversed(Base(x[2]))) * sum(Base(x[0]))
    return total * (x[0] if Interval(x[0], x[1]) else x[1])


def or_keeps_a_start(x):
    total = 1
    for value in x:
        if value > 5:
            total = total * x
    return np.sum(total or 5.0) * x[0]


def orders_in_lower_case(x):
    table = np.outer(x, x[:2])
    np.asarray(table, order="f")[0, 0] = 0.0
    np.zeros((2, 2), order="c").reshape(4)[0] = 1.0
    return np.sum(table)


class Rate(float, enum.Enum):
    SLOW = 0.5


SLOW = Rate.SLOW


def keys_made_in_a_loop(x):
    table = {"w0": x[0], "w1": x[1], "w2": x[2]}
    total = 0.0
    for k in range(3):
        total = total * table[f"w{k}"] + table["w" + str(k)] * SLOW
    return total + (x[0] < np.float64("inf"))


class CodedError(Exception):
    def __init__(self, code):
        super().__init__(code)


def exceptions_by_keyword_and_from_imports(x):
    try:
        from math import no_such_name
    except ImportError:
        no_such_name = x[0]
    try:
        raise CodedError(code=x[1])
    except CodedError as error:
        return error.args[0] * no_such_name


def slices_and_ranges_that_depend_on_the_path(x):
    y = np.outer(x, np.arange(1.0, 4.0)).ravel()
    window, steps, total = slice(0, 2), range(2), 0.0
    for k in range(len(y)):
        total += np.sum(y[window] ** 2) + sum(y[j] * total / 50 for j in steps)
        if y[k] > 0:
            window, steps = slice(k // 2, k), range(k, 0, -2)
    last = slice(None, len(y) - 1) if y[0] > 0 else slice(int(y[1] > 0), None)
    return total * np.sum(y[last])


def identity_across_a_loop(x):
    old = new = np.tile(x, 3)
    for value in np.tile(x, 3):
        if value > 0:
            old = new = new * value
    return np.sum(new) * (old is new)


PROGRAMS = [
    slices_and_ranges_that_depend_on_the_path,
    identity_across_a_loop,
    list_plus_array_is_an_array,
    zip_stops_before_a_later_generator,
    zip_reads_from_left_to_right,
    zip_gives_rows_beside_a_generator,
    attributes_that_are_set_on_some_paths,
    getattr_asks_the_class,
    out_is_an_ordinary_keyword,
    any_manager_may_swallow,
    a_manager_is_made_once,
    super_after_a_branch,
    recursion_extends_its_argument,
    copies_and_conversions,
    a_dataclass_assigns_as_python_does,
    equality_of_mappings,
    special_methods,
    keys_made_in_a_loop,
    exceptions_by_keyword_and_from_imports,
]


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda each: each.__name__)
def test_as_in_cpython(function):
    check(function, np.array([0.7, -0.4, 1.3]), target="numpy", order=1)


@pytest.mark.parametrize(
    ("operation", "x"),
    [
        (lambda x: x**-1, 0.0),
        (math.log1p, -1.0),
        (math.atanh, 1.0),
        (math.lgamma, -2.0),
        (math.sin, math.inf),
        (math.exp, 1000.0),
        (lambda x: math.pow(x, -1), 0.0),
        (lambda x: math.log(2.0, x), 1.0),
        (lambda x: math.log(2.0, x), -1.0),
        (int, math.inf),
        (lambda x: float("one"), 0.0),
        (lambda x: float(None), 0.0),
    ],
)
def test_a_handler_gets_the_error_that_python_raises(operation, x):
    def f(x):
        try:
            return float(operation(x))
        except ZeroDivisionError:
            return 1.0
        except OverflowError:
            return 2.0
        except ValueError:
            return 3.0
        except TypeError:
            return 4.0

    check_value(f, x, target="numpy")


class Endless(Base):
    def __getitem__(self, k):
        return self.value


def large_integer(x):
    with contextlib.suppress(OverflowError):
        return float(int(x[0] * 1e30))
    return 0.0


def array_of_strings(x):
    with contextlib.suppress(TypeError):
        return x[0] * np.sum(np.array([f"{x[0]}", "b"]) == "b")
    return 0.0


def copy_of_two_views(x):
    a, b = copy.deepcopy([x[:], x[:]])
    a[0] = 0.0
    return b[0]


@pytest.mark.parametrize(
    "function",
    [
        large_integer,
        copy_of_two_views,
        or_keeps_a_start,
        orders_in_lower_case,
        lambda x: x[:] is x,
        lambda x: sum(a * b for a, b in zip(x, Endless(x[0]), strict=False)),
        lambda x: bool(scipy.sparse.csr_array((1, 1))),
    ],
)
def test_what_the_compiler_cannot_decide_is_refused(function):
    with pytest.raises(sg.UnsupportedError):
        sg.differentiate(function, target="numpy")(sample(3))


@pytest.mark.parametrize("function", [array_of_strings, lambda x: x[0] * (type({1}) is set)])
def test_arrays_of_text_and_sets_are_pythons(function):
    assert sg.differentiate(function, target="numpy")(sample(3)) == function(sample(3))


def test_an_array_class_with_its_own_arithmetic_is_refused(target):
    class Tagged(np.ndarray):
        unit = "m"

    class Clipped(np.ndarray):
        def __mul__(self, other):
            return 0 * np.asarray(self)

    f, x = sg.differentiate(lambda x: np.sum(x * x), target=target), sample(5)
    for each in (x, x, x, x.view(Tagged)):
        assert_close(f.grad(each), 2 * x)
    with pytest.raises(sg.UnsupportedError, match="Clipped"):
        f.grad(x.view(Clipped))


def test_a_new_attribute_and_a_keyword_default_are_never_stale():
    class Settings:
        pass

    def helper(*values, weights=np.ones(2)):  # noqa: B008
        return values[0] * values[1] * weights[0]

    f = sg.differentiate(lambda x: helper(x, getattr(Settings, "scale", 1.0)), target="numpy").grad
    assert f(1.0) == 1
    Settings.scale = 2.0
    assert f(1.0) == 2
    helper.__kwdefaults__["weights"][0] = 3.0
    assert f(1.0) == 6


def test_what_a_helper_is_set_up_with_is_never_stale():
    def helper(x, *, scale=2.0):
        return scale * x

    spread = np.vectorize(helper, otypes=[float])
    f = sg.differentiate(lambda x: np.sum(spread(x)), target="numpy").grad
    assert_close(f(np.ones(2)), [2, 2])
    helper.__kwdefaults__["scale"] = 3.0
    assert_close(f(np.ones(2)), [3, 3])
    spread.pyfunc = np.negative
    assert_close(f(np.ones(2)), [-1, -1])


def test_the_methods_of_an_outer_array_of_dates_run_in_python():
    days = np.array(["1970-01-03", "1970-01-06"], "datetime64[D]")
    assert sg.differentiate(lambda x: x * days.astype(int).sum(), target="numpy").grad(1.0) == 7


VIEWS = [
    lambda s: s.reshape(()),
    lambda s: s.reshape(1),
    lambda s: s[None],
    lambda s: s[...],
    np.ravel,
    np.atleast_1d,
]


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_of_a_0d_array_sees_its_changes(view):
    def to_the_array(x):
        s = np.array(x)
        other = view(s)
        s += 1
        return other

    def to_the_view(x):
        s = np.array(x)
        other = view(s)
        other += 1
        return s

    def to_an_argument(s):
        other = view(s)
        other += 1

    for function in (to_the_array, to_the_view):
        assert sg.differentiate(function, target="numpy")(np.array(1.0)) == 2
    with pytest.raises(sg.UnsupportedError, match="0-d"):
        sg.differentiate(to_an_argument, target="numpy")(np.array(1.0))


def held_by_a_default(x):
    s = np.array(x[0])
    later = functools.partial(lambda a, b=s: a * b, 2.0)
    s += 1
    return later()


def chosen_by_a_path(x):
    s = x[0, ...] if x[0] > 0 else x[1:2].reshape(())
    x[:] = 5.0
    return s


def test_a_0d_array_is_followed_into_functions_and_across_paths():
    x = sample(3)
    assert sg.differentiate(held_by_a_default, target="numpy")(x) == held_by_a_default(x)
    for sign in (1, -1):
        assert sg.differentiate(chosen_by_a_path, target="numpy")(sign * x) == 5


def test_a_0d_array_can_change_once_its_views_are_gone():
    def f(x):
        s = np.array(x[0])
        first = np.sum(np.ravel(s) * x)
        s += x[1]
        return first * s

    check(f, sample(3), target="numpy")
