"""What a gradient holds for leaves that are not floats."""

import argparse
import collections
import fractions
import functools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize, sparse, special
from support.checker import assert_close, sample

import s2sgrad as sg

X = sample(6)


def plain(function, **options):
    return sg.differentiate(function, target="numpy", **options)


@pytest.mark.parametrize(
    "parameters", [{"a": 2, "b": 3.0}, (2, 3), [2, 3.0], (np.int32(2), 3.0), (np.array(2), 3.0)]
)
def test_a_whole_number_gets_its_derivatives_in_every_mode(parameters, target):
    a, b = ("a", "b") if isinstance(parameters, dict) else (0, 1)
    f = sg.differentiate(lambda p: p[a] ** 2 * p[b], target=target)
    direction = {a: 1, b: 0.5} if isinstance(parameters, dict) else (1, 0.5)
    for _ in range(3):
        assert_close(f.value_and_grad(parameters), (12, 12, 4))
        assert_close(f.jvp(parameters, direction), (12, 14))
    assert_close(f.vjp(parameters)[1](2.0), (24, 8))
    assert_close(f.hvp(parameters, direction), (8, 4))
    assert_close(f.hessian(parameters), (6, 4, 4, 0))
    assert_close(sg.jacobian(f, mode="reverse")(parameters), (12, 4))
    assert_close(sg.taylor(f, 3)(parameters, direction), (12, 14, 5, 0.5))


def carried(p):
    total, product = 0, 1
    for k in range(len(X)):
        total += p["a"] * k if X[k] > 0 else -p["a"]
        product *= p["a"]
    return total * p["b"] + product


def power(n, a):
    return 1 if n == 0 else a * power(n - 1, a)


def tabulated(p):
    table = np.full(7, p["a"])
    table[2:4] = p["v"][:2] * p["a"]
    table[[0, 6]] += p["v"][3]
    return np.cumsum(table)[1:] @ p["v"] * p["b"] + np.prod(p["v"]) + np.max(p["v"] * p["a"])


NUMBERS = {
    "loop": carried,
    "recursion": lambda p: power(len(X), p["a"]) * p["b"],
    "arrays": tabulated,
    "functions": lambda p: math.sqrt(p["a"]) * np.sum(np.exp(-p["v"] / p["a"])) + 2 ** p["a"],
    "remainder": lambda p: (p["a"] * 2 + 1) % 5 * abs(-p["a"]) * p["b"],
    "sorted": lambda p: np.sort(p["v"]) @ X + np.mean(p["v"] ** 2) + max(p["a"], 1),
    "stopped": lambda p: p["a"] * p["b"] + sg.stop_gradient(p["a"] * p["v"][0]) * p["b"],
    "rounded": lambda p: (
        (round(p["a"]) + int(p["a"]) + np.floor(p["v"]) @ np.round(p["v"])) * p["b"]
    ),
    "single": lambda p: np.sum(X.astype(np.float32) * p["a"]),
    "root": lambda p: optimize.brentq(lambda x: x**3 - p["a"] * p["b"], 0, 9),
}


@pytest.mark.parametrize("name", NUMBERS)
def test_integers_have_the_gradient_that_floats_would(name, target):
    f = sg.differentiate(NUMBERS[name], target=target)
    whole = {"a": 3, "b": 1.5, "v": np.array([4, 1, 6, 2, 5, 3])}
    real = {"a": 3.0, "b": 1.5, "v": whole["v"] * 1.0}
    assert_close(f.value_and_grad(whole), f.value_and_grad(real), 1e-7)


def test_integer_arithmetic_stays_exact(target):
    def f(p):
        return p["n"] * p["x"], (p["n"] // 3, p["n"] % 10, p["n"] + 1, p["bytes"] * 3)

    given = {"n": 2**60 + 1, "x": 0.5, "bytes": np.array([100, 7], np.uint8)}
    gradient, aux = sg.grad(sg.differentiate(f, target=target), has_aux=True)(given)
    assert aux[:3] == f(given)[1][:3]
    assert (aux[3].dtype, aux[3].tolist(), gradient["n"]) == (np.uint8, [44, 21], 0.5)


def stepped(p):
    level = 1.0
    for _ in range(p["n_steps"]):
        level += p["rate"] * level / p["n_steps"]
    return level + np.sum(X[p["rows"]].reshape(2, 2), axis=p["axis"])[0] * p["rate"]


STEPS = {"n_steps": 100, "rate": 0.5, "rows": np.array([5, 0, 1, 1]), "axis": 1}


def test_a_count_an_index_or_an_axis_gets_zero(target):
    f = sg.differentiate(stepped, target=target)
    gradient, slope = f.grad(STEPS), 1.005**99 + X[5] + X[0]
    assert_close(gradient, (0, slope, np.zeros(4), 0))
    assert (type(gradient["n_steps"]), gradient["rows"].dtype) == (int, STEPS["rows"].dtype)
    for tangent in (sg.tree_map(np.ones_like, STEPS), {"rate": 1.0}, {"rate": 1.0, "rows": 0}):
        assert_close(f.jvp(STEPS, tangent)[1], slope)


def test_inner_derivatives_by_integers(target):
    def inner(p):
        return sum(p["a"] ** 3 * p["b"] for _ in range(p["n"])) * {1: 1.0, 2: 5.0}[p["key"]]

    def outer(q):
        p = {"a": 2, "b": q["b"], "n": 3, "key": 1}
        first, second = sg.grad(inner)(p), sg.grad(inner)(p | {"a": q["a"]})
        return first["a"] + second["a"] + first["n"] + sg.jvp(inner)(p, {"a": 1, "b": 0.0})[1]

    value, gradient = sg.differentiate(outer, target=target).value_and_grad({"a": 4, "b": 0.5})
    assert_close((value, gradient), (18 + 72 + 18, 36, 36 + 144 + 36))


@sg.custom_jvp
def shifted(x, a):
    return x + a


shifted.defjvp(lambda p, t: (shifted(*p), t[0]))

HIDDEN = {
    "unknown function": lambda p: special.spence(p["a"]) * p["a"] * p["b"],
    "custom rule": lambda p: shifted(p["b"], p["a"]) * p["a"],
    "exponent": lambda p: (p["b"] - 2) ** p["a"],
    "no rule in that argument": lambda p: special.jv(p["a"], p["b"]),
    "inner": lambda p: sg.grad(lambda q: special.spence(q[0]) * q[1] ** 2)((p["a"], p["b"]))[1],
}


@pytest.mark.parametrize("name", HIDDEN)
def test_an_integer_whose_derivative_cannot_be_found_gets_none(name):
    f, given = HIDDEN[name], {"a": 3, "b": 1.5}
    slope = (f(given | {"b": 1.5 + 1e-6}) - f(given | {"b": 1.5 - 1e-6})) / 2e-6
    assert plain(f).grad(given) == {"a": None, "b": pytest.approx(slope)}
    assert plain(f).jvp(given, sg.tree_map(np.ones_like, given))[1] == pytest.approx(slope)
    with pytest.raises(sg.UnsupportedError, match="no derivative"):
        plain(f).jvp(given, {"a": 1, "b": 0.0})


def test_a_tangent_that_may_only_be_a_copy_of_its_integer_is_refused(target):
    f, given = sg.differentiate(lambda p: p["a"] * p["b"], target=target), {"a": 2, "b": 3.0}
    assert f.jvp(given, {"a": 2.0, "b": 1.0})[1] == 8
    assert f.jvp(given, {"a": None, "b": 1.0})[1] == f.jvp(given, {"a": 0, "b": 1.0})[1] == 2
    with pytest.raises(sg.UnsupportedError, match="copy"):
        f.jvp(given, sg.tree_map(np.ones_like, given))


def test_integer_results_beside_floats():
    f, given = plain(lambda p: (p["a"] ** 2, p["a"] * p["b"])), {"a": 2, "b": 3.0}
    assert f.jvp(given, {"a": 1, "b": 0.0}) == ((4, 6.0), (4.0, 3.0))
    assert_close(f.jacobian(given), (4, 0, 3, 2))
    assert f.vjp(given)[1]((None, 1.0)) == {"a": None, "b": 2.0}


@dataclass
class Fit:
    weights: np.ndarray
    count: int
    visits: np.ndarray
    history: list
    queue: collections.deque
    matrix: object


def test_a_gradient_lines_up_with_its_parameters(target):
    def loss(p):
        return np.sum(p.visits * (p.matrix @ p.weights) ** 2) / p.count + sum(p.history)

    fit = Fit(X, 4, np.arange(6), list(range(20)), collections.deque([1.0]), sparse.eye(6).tocsr())
    f = sg.differentiate(loss, target=target)
    gradient = f.grad(fit)
    assert_close((gradient.visits, gradient.history), (X**2 / 4, np.ones(20)))
    assert type(gradient.visits * 2) is np.ndarray
    assert_close(sg.ravel(gradient)[0], np.arange(6) * X / 2)
    halved = sg.tree_map(lambda g: g / 2, gradient)
    assert (halved.count, sg.ravel(halved)[0].shape) == (gradient.count / 2, (6,))
    moved = sg.tree_map(lambda p, g: p - g, fit, gradient)
    assert (moved.count, moved.matrix, moved.queue) == (4, fit.matrix, fit.queue)
    sg.check_grads(f, (fit,))


def test_a_buffer_is_not_written_where_it_holds_integers():
    f, given = sg.grad(lambda p: p[0] @ p[1]), (np.arange(6), X)
    buffer = sg.tree_map(np.zeros_like, given)
    for _ in range(4):
        assert_close(f.into(buffer, given), (X, np.arange(6)))
    assert_close(buffer, (np.arange(6), np.arange(6)))


WITHOUT_DERIVATIVES = {
    "deque": (collections.deque([5.0]), lambda w: w[0]),
    "object array": (np.array([5.0], dtype=object), lambda w: w[0]),
    "polynomial": (np.polynomial.Polynomial([5.0]), lambda w: w.coef[0]),
    "sparse": (sparse.csr_array([[5.0]]), lambda w: (w @ np.ones(1))[0]),
    "coordinates": (sparse.coo_array([[5.0]]), lambda w: (w @ np.ones(1))[0]),
    "fraction": (fractions.Fraction(5), float),
}


@pytest.mark.parametrize("kind", WITHOUT_DERIVATIVES)
def test_a_leaf_is_never_its_own_gradient(kind):
    leaf, read = WITHOUT_DERIVATIVES[kind]
    f, given = plain(lambda p: read(p["w"]) ** 2 * p["b"]), {"w": leaf, "b": 1.0}
    expected = {"w": None, "b": 25.0}
    assert f.grad(given) == f.jacobian(given) == f.vjp(given)[1](1.0) == expected
    assert plain(lambda b, w: f.grad({"w": w, "b": b}))(1.0, leaf) == expected


def test_strings_and_functions_are_carried_over():
    settings = {"name": "a", "f": np.sin, "g": functools.partial(np.sum), "kind": np.float32}
    assert plain(lambda p: p["f"](p["x"])).grad(settings | {"x": 0.0}) == settings | {"x": 1.0}


def test_argparses_namespace_is_a_plain_object():
    def f(p):
        other = argparse.Namespace(a=p.a * 2)
        return p.a * other.a * ("a" in p) * ("b" not in p) * (p != other)

    given = argparse.Namespace(a=5.0, name="run")
    assert plain(f).grad(given) == argparse.Namespace(a=20.0, name="run")


def test_static_by_position_survives_transforms_of_jvp():
    f = plain(lambda x, k: x * {0.5: 1.0, 1.5: 2.0}[k], static=1)
    assert sg.vmap(f.jvp, (0, 0, None))(X, np.ones(6), 1.5)[1].tolist() == [2.0] * 6
    assert sg.jacobian(f.jvp, sparse=True)(X, np.ones(6), 1.5)[0].diagonal().tolist() == [2.0] * 6
