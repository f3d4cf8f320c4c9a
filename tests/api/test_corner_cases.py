"""Arguments, results and options at the edge of what the transforms take."""

from collections import defaultdict

import numpy as np
import pytest
from scipy import sparse, special

import s2sgrad as sg

X = np.linspace(0.1, 1, 6)


def plain(f, **options):
    return sg.differentiate(f, target="numpy", **options)


def test_a_stopped_tangent_in_a_rule_is_right_or_refused():
    forward, backward = sg.custom_jvp(lambda x: np.sin(x)), sg.custom_vjp(lambda x: np.sin(x))
    forward.defjvp(lambda p, t: (forward(p[0]), sg.stop_gradient(np.cos(p[0]) * t[0])))
    backward.defvjp(lambda x: (np.sin(x), x), lambda x, g: (sg.stop_gradient(np.cos(x) * g),))
    assert plain(forward).jvp(0.5, 1.0)[1] == plain(backward).grad(0.5) == np.cos(0.5)
    for call in (lambda: plain(forward).grad(0.5), lambda: plain(backward).jvp(0.5, 1.0)):
        with pytest.raises(sg.UnsupportedError, match="linear"):
            call()


def test_a_rule_that_applies_a_nonlinear_custom_function_to_its_tangent():
    squash, same = sg.custom_jvp(lambda x: np.tanh(x)), sg.custom_jvp(lambda x: x)
    squash.defjvp(lambda p, t: (squash(p[0]), (1 - np.tanh(p[0]) ** 2) * t[0]))
    same.defjvp(lambda p, t: (p[0], squash(t[0])))
    assert plain(same).jvp.jvp(0.5, 1.0, 3.0)[0] == (0.5, np.tanh(3.0))


@pytest.mark.parametrize("given", [[list(range(17)), list(range(17))], list(np.arange(3))])
def test_any_list_of_integers_is_read_as_floats(given):
    gradient = plain(lambda x: (np.array(x) ** 2).sum()).grad(given)
    np.testing.assert_array_equal(gradient, 2 * np.array(given))


@pytest.mark.parametrize("memory", [1000, 10**20])
def test_a_pullback_under_a_memory_option(memory):
    def nested(x, n):
        s = 0.0
        for y in x:
            for _ in range(n):
                y = np.sin(y)
            s += y
        return s

    pullback = plain(nested, memory=memory).vjp(X, 300)[1]
    np.testing.assert_allclose(pullback(1.0), plain(nested).grad(X, 300), rtol=1e-12)


def test_fastmath_is_not_upset_by_a_branch_that_is_not_taken(target):
    def f(p, x):
        s = 0.0
        for each in x:
            s += each * np.sqrt(p) if p > 0 else each * p
        return s

    assert sg.differentiate(f, target=target, fastmath=True).grad(-1.0, X) == pytest.approx(3.3)


def test_a_high_derivative_whose_taylor_coefficient_would_underflow():
    assert sg.derivative(plain(np.exp), 40)(np.float32(0)) == pytest.approx(1, rel=1e-5)
    slow = sg.derivative(plain(lambda x: np.exp(x / 10)), 140)
    assert slow(0.0) == pytest.approx(1e-140, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("f", "first", "second"),
    [
        (lambda d: d["a"] * d["b"], defaultdict(lambda: 2.0, a=1.0), defaultdict(float, a=1.0)),
        (lambda r: 1.0 * r.stop, range(0, 10, 3), range(0, 12, 3)),
        (lambda d: sum(k * v for k, v in d.items()), {2: 3}, {2.0: 3}),
    ],
    ids=["factory", "range", "key"],
)
def test_equal_arguments_that_are_not_the_same(f, first, second, target):
    compiled = sg.differentiate(f, target=target)
    for each in (first, first, first, second):
        found, expected = (
            g(each.copy() if isinstance(each, dict) else each) for g in (compiled, f)
        )
        assert (found, isinstance(found, float)) == (expected, isinstance(expected, float))


def test_a_sparse_pattern_that_depends_on_the_sign_of_zero():
    f = sg.jacobian(plain(lambda x: np.array([x[1] if np.signbit(x[0]) else x[2]])), sparse=True)
    assert f(np.array([0.0, 1, 2])).toarray().tolist() == [[0, 0, 1]]
    assert f(np.array([-0.0, 1, 2])).toarray().tolist() == [[0, 1, 0]]


def test_the_jacobian_of_a_complex_result_by_a_container():
    f = plain(lambda p: p["a"] * p["b"] + 1j * p["a"])
    assert f.jacobian({"a": 2.0, "b": 3.0}) == {"a": 3 + 1j, "b": 2}


def test_a_generator_or_sparse_matrix_among_the_results_has_no_derivative():
    f, others = (
        plain(lambda x, a, b: (2 * x, a, b)),
        (np.random.default_rng(), sparse.eye(3).tocsr()),
    )
    assert f.jvp(1.0, 1.0, *others)[1] == f.jacobian(1.0, *others) == (2, None, None)
    assert f.vjp(1.0, *others)[1]((1.0, None, None)) == 2
    with pytest.raises(TypeError, match="returns a sparse matrix"):
        sg.jacobian(plain(lambda x: x**3), sparse=True).jvp(X, X)


def test_a_write_to_overlapping_windows_is_refused():
    def bump(a):
        a[0, 1] += 1.0
        return a.sum()

    with pytest.raises(sg.UnsupportedError, match="overlap one another"):
        plain(bump)(np.lib.stride_tricks.sliding_window_view(np.arange(4.0), 2, writeable=True))


@pytest.mark.parametrize("size", [1e80, 3e-81])
def test_the_gradient_of_a_determinant_that_is_out_of_range(size):
    gradient = plain(np.linalg.det).grad(np.eye(4) * size)
    np.testing.assert_allclose(gradient, np.eye(4) * size**3, rtol=1e-12)


def test_a_hypergeometric_polynomial_past_its_degree():
    assert plain(lambda x: special.hyp2f1(-1, 2, 3, x)).grad.grad(2.0) == 0


def test_check_grads_repeats_the_draws():
    generator = np.random.default_rng(0)
    sg.check_grads(plain(lambda x, r: x * r.normal()), (1.0, generator), 1)
    assert generator.random() == np.random.default_rng(0).random()


def test_a_long_list_as_a_complex_tangent():
    assert plain(lambda z: z * 2).jvp(np.ones(17) + 0j, [1.0] * 17)[1].tolist() == [2] * 17
