"""Helpers that stay functions of their own give what their inlined copies would."""

import math
import re
from dataclasses import dataclass

import numpy as np
import pytest
from support.checker import assert_close, check, sample

import s2sgrad as sg
from s2sgrad.frontend import translate

WEIGHTS = np.linspace(0.5, 1.5, 8)


@pytest.fixture
def outline_all(monkeypatch):
    monkeypatch.setenv("S2SGRAD_OUTLINE_ALL", "1")


def definitions(f, *args):
    return re.findall(r"^def (\w+)", f.source(*args), re.M)


def flux(a, b, k):
    rate = math.exp(-k * k) * a / (1.0 + a * a) - math.sin(k) * b / (2.0 + b * b)
    if rate > 0.013:
        rate = math.log1p(rate) * math.cos(a * b) + math.tanh(k - a)
    return rate * math.sqrt(1.0 + k * k) + math.atan(a - b)


def network(count):
    lines = [
        f"    y[{k % 8}] += 0.1 * flux(y[{3 * k % 8}], x[{k % 5}], x[7])" for k in range(count)
    ]
    text = "\n".join(["def network(x):", "    y = x.copy()", *lines, "    return y @ y"])
    return sg.from_source(text, {"flux": flux})


def test_a_helper_that_is_called_often_has_one_function_for_each_sweep(target):
    function = network(90)
    check(function, sample(8), target=target)
    found = definitions(sg.differentiate(function, target=target).grad, sample(8))
    assert found == ["flux_forward", "flux_backward", "network_grad"]


def test_a_small_program_is_one_function():
    assert definitions(sg.grad(network(3)), sample(8)) == ["network_grad"]


def relax(u, source, k):
    for i in range(1, len(u) - 1):
        u[i] += 0.1 * k * np.sin(u[i - 1] - u[i + 1]) + source[i]


def writes(x):
    u, v = x.copy(), x * x
    relax(u, WEIGHTS, x[0])
    relax(v[::-1], u, 0.5)
    relax(u, u, x[1])
    return u @ v


@dataclass
class Tank:
    level: float
    history: list

    def fill(self, amount):
        self.level = self.level * 0.9 + math.sin(amount)
        self.history.append(self.level)
        return self.level**2


def pour(source, target):
    source.level -= 0.25 * target.level
    target.level *= source.level


def changes_objects(x):
    a, b = Tank(x[0], []), Tank(x[1], [])
    total = a.fill(x[2]) + b.fill(x[3]) + a.fill(b.level)
    pour(a, b)
    pour(a, a)
    either = a if x[4] > 0 else b
    return total + a.level * b.level + sum(a.history) * len(b.history) + either.level


def closures(x):
    gain = x[0]

    def drive(t):
        return gain * math.sin(t) + x[1]

    def twice(f, t):
        return f(f(t))

    total = twice(drive, x[2])
    gain = gain * total
    x = x * 2
    return total + twice(drive, x[3]) + twice(lambda t: drive(t) * total, x[4])


def counts_its_calls(x):
    calls = 0

    def visit(t):
        nonlocal calls
        calls += 1
        return t * calls

    def both(t):
        return visit(t) * visit(t * t)

    return both(x[0]) + both(x[1]) * calls


def fold(x, low, high):
    if high - low == 1:
        return x[low]
    middle = (low + high) // 2
    return flux(fold(x, low, middle), fold(x, middle, high), x[middle])


def recursions(x):
    return fold(x, 0, len(x)) * fold(x * x, 1, len(x))


def maybe_in_place(a, in_place):
    b = a if in_place == "yes" else a.copy()
    b[0] = b[1] * b[2]
    return b


def same_code_with_other_writes(x):
    a, b = x * 2, x * 3
    return (maybe_in_place(a, "no") * a).sum() + (maybe_in_place(b, "yes") * b).sum()


def axis_of(a):
    return a.ndim - 1


def needs_a_constant(x):
    m = np.outer(x, x)
    return np.sin(m.sum(axis=axis_of(m))).sum()


def squares(x, out, k):
    out[k % 3] += x[k] ** 2
    return x[k] * x[0]


def sums_on_threads(x):
    total = 0.0
    for k in range(len(x)):
        total += flux(x[k], x[0], WEIGHTS[k]) * squares(x, np.zeros(3), k)
    return total


@pytest.mark.parametrize(
    ("function", "helper"),
    [
        (writes, "relax"),
        (changes_objects, "fill"),
        (closures, "drive"),
        (counts_its_calls, "counts"),
        (recursions, "fold"),
        (same_code_with_other_writes, "maybe_in_place"),
        (needs_a_constant, "needs"),
        (sums_on_threads, "squares"),
    ],
)
def test_values_and_derivatives(function, helper, target, outline_all, monkeypatch):
    monkeypatch.setenv("S2SGRAD_ALWAYS_LARGE", "1")
    check(function, sample(8), target=target)
    found = definitions(sg.differentiate(function, target=target).grad, sample(8))
    assert any(each.startswith(helper) for each in found)


def test_a_failure_in_a_callee_names_its_line_and_keeps_earlier_writes(target, outline_all):
    def f(u, source):
        relax(u, source, 1.0)

    ours, theirs = sample(12), sample(12)
    with pytest.raises(IndexError) as caught:
        sg.differentiate(f, target=target)(ours, WEIGHTS)
    assert "+ source[i]" in caught.value.__notes__[0]
    with pytest.raises(IndexError):
        f(theirs, WEIGHTS)
    assert_close(ours, theirs)


def test_reverse_over_reverse_through_a_call_that_adds_and_gives(outline_all):
    def step(x, m):
        x *= m[::-1]
        return np.sum(x * x)

    def f(x):
        total = 0.0
        for k in range(2, len(x)):
            total += step(x.copy(), x + x[k])
        return total

    x, v = sample(6), sample(6, seed=1)
    g = sg.differentiate(f, target="numpy").grad
    assert_close(g.vjp(x)[1](v), g.jvp(x, v)[1])


def test_a_sum_that_starts_from_zero_restarts_only_its_loop(monkeypatch):
    def rows(m):
        total = 0
        for row in m:
            total = total + row
        return total

    text = "def f(m):\n    return (" + " + ".join(["rows(m)"] * 20) + ").sum()"
    translations, once = [], translate._translate
    monkeypatch.setattr(translate, "_translate", lambda *x: translations.append(1) or once(*x))
    f = sg.differentiate(sg.from_source(text, {"rows": rows}), target="numpy", cache=False)
    assert_close(f.grad(sample(6, 7)), np.full((6, 7), 20.0))
    assert len(translations) == 1


def test_a_recursion_gets_vectors_and_threads():
    def smooth(u, levels):
        return u if levels == 0 else smooth(np.sin(u) + 0.5 * u, levels - 1)

    def f(u, levels):
        return smooth(u, levels).sum()

    check(f, sample(5000), 3, target="cpu", order=1)
    source = sg.differentiate(f, target="cpu", threads=2).source(sample(5000), 3)
    recursive = next(each for each in source.split("@kernel") if each.startswith("(returns="))
    assert "in prange(" in recursive
    assert "in vrange(" in recursive


def scaled(v, exponent):
    return v * 10**exponent


def passed_on(v, exponent):
    return scaled(v, exponent - 1)


def kept(v, exponent):
    return {"v": v * v, "exponent": exponent}


def term(v, k):
    return v**k / math.factorial(k)


def product(v, a, b):
    return v * (a * b)


def unless_missing(v, mark):
    return v if mark in [np.nan, 1.0] else 2 * v


def over_items(x):
    total = 0.0
    for a, exponent in [(x, 2), (x * 2, -1), (x * 3, 23)]:
        total += np.sin(a[0]) * 10**exponent
    return total


def over_marks(x):
    return sum(
        a[0] * mark
        for a, mark in [(x, np.nan), (x * 2, 1.0), (x * 3, 3.0)]
        if mark not in (np.nan,)
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: scaled(x[0], -3) + scaled(x[1], 2) + scaled(x[2], 23) / 1e23,
        lambda x: passed_on(x[0], 0) + passed_on(x[1], 2),
        lambda x: (held := kept(x[0], -2))["v"] * 10 ** held["exponent"],
        lambda x: term(x[0], 25) * 1e25,
        lambda x: product(x[0], 10**10, 10**10),
        lambda x: unless_missing(x[0], np.nan),
        over_items,
        over_marks,
    ],
)
def test_a_constant_keeps_pythons_meaning(function, outline_all):
    check(function, sample(8), target="numpy", order=1)


def test_a_recursion_that_never_returns_raises_what_python_does(target):
    def search(x, k):
        if k == len(x):
            raise LookupError("not found")
        return search(x, k + 1)

    with pytest.raises(LookupError, match="not found"):
        sg.differentiate(search, target=target)(sample(8), 0)
