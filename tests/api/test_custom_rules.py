"""`custom_jvp` and `custom_vjp`, against closed forms."""

import ctypes
import ctypes.util
import functools
import math
import pickle

import numpy as np
import pytest
from scipy import interpolate, special
from support.checker import assert_close, check, sample

import s2sgrad as sg

interpreted = functools.partial(sg.differentiate, target="numpy")


@sg.custom_jvp
def softplus(x):
    return np.log(1 + np.exp(x))


@softplus.defjvp
def softplus_rule(primals, tangents):
    (x,), (dx,) = primals, tangents
    return softplus(x), dx / (1 + np.exp(-x))


@sg.custom_vjp
def polar(point, scale=2.0):
    return {"r": scale * np.hypot(*point), "x": point[0] * np.ones(3)}


def polar_forward(point, scale):
    return polar(point, scale), (point, scale)


def polar_backward(residuals, g):
    (x, y), scale = residuals
    radius = np.hypot(x, y)
    along = g["r"] * scale / radius
    return (along * x + g["x"].sum(), along * y), g["r"] * radius


polar.defvjp(polar_forward, polar_backward)


def in_a_loop(x):
    total = 0.0
    for i in range(1, len(x)):
        found = polar((x[i], total), scale=x[0]) if x[i] > 0 else polar((x[i], x[i - 1]))
        total = np.sin(found["r"]) + softplus(x * found["x"][1]).sum()
    return total


def test_both_modes_and_second_order(target):
    check(in_a_loop, sample(7), target=target, order=2 if target == "numpy" else 1)


def test_the_rule_is_what_is_differentiated():
    @sg.custom_jvp
    def rounded(x):
        return np.round(x)

    rounded.defjvp(lambda primals, tangents: (rounded(*primals), primals[0] ** 2 * tangents[0]))
    f = interpreted(rounded)
    assert (rounded(2.4), f(2.4), f.grad(3.0), f.jvp(3.0, 2.0)[1]) == (2, 2, 9, 18)
    assert (f.grad.grad(3.0), f.grad.grad.grad(3.0)) == (6, 2)
    assert sg.taylor(f, 4)(3.0, 1.0) == pytest.approx([3, 9, 3, 1 / 3, 0])
    rounded.defjvp(lambda primals, tangents: (rounded(*primals), tangents[0]))
    assert f.grad(3.0) == 1


@functools.partial(sg.custom_vjp, nondiff_argnums=(0,))
def clip_gradient(limit, x):
    return x


clip_gradient.defvjp(lambda _, x: (x, None), lambda limit, _, g: (np.clip(g, -limit, limit),))


def test_a_backward_rule_need_not_be_linear(target):
    f = sg.differentiate(lambda x, c: np.sum(clip_gradient(c, x) ** 2), target=target)
    assert f.grad(np.arange(6.0), 5.0).tolist() == [0, 2, 4, 5, 5, 5]
    with pytest.raises(sg.UnsupportedError, match="clip_gradient to be linear"):
        f.jvp(np.ones(6), np.ones(6), 5.0)
    with pytest.raises(sg.UnsupportedError, match="nondiff_argnums"):
        interpreted(lambda x: _scaled(x, x)).grad(1.0)


@functools.partial(sg.custom_jvp, nondiff_argnums=(0,))
def _scaled(a, x):
    return a * x


_scaled.defjvp(lambda a, primals, tangents: (a * primals[0], a * tangents[0]))

libm = ctypes.CDLL(ctypes.util.find_library("m"))
for routine in (libm.sin, libm.cos):
    routine.restype, routine.argtypes = ctypes.c_double, [ctypes.c_double]
sine, cosine = sg.custom_jvp(libm.sin), sg.custom_jvp(lambda x: libm.cos(x))
sine.defjvp(lambda primals, tangents: (sine(*primals), cosine(*primals) * tangents[0]))
cosine.defjvp(lambda primals, tangents: (cosine(*primals), -sine(*primals) * tangents[0]))


def waves(x):
    for _ in range(3):
        x = sine(x) + 0.5 * cosine(x)
    return x


def test_a_c_library_to_any_order(target):
    check(waves, 0.3, target=target, order=2 if target == "numpy" else 1)
    if target == "numpy":
        assert sg.derivative(interpreted(lambda x: sine(2 * x)), 17)(0.0) == pytest.approx(2**17)


SPLINE = interpolate.CubicSpline(np.arange(9.0), np.sin(np.arange(9.0)))
CALLS = []


@sg.custom_vjp
def table(x):
    CALLS.append(x)
    with memoryview(x.tobytes()) as raw:
        return SPLINE(np.frombuffer(raw))


table.defvjp(lambda x: (table(x), x), lambda x, g: (SPLINE(x, 1) * g,))


def test_opaque_python_in_pullbacks_and_jacobians(target):
    f, x = sg.differentiate(lambda x: table(2 * x)[1:], target=target), np.linspace(1, 3, 6)
    value, pullback = f.vjp(x)
    assert_close(value, SPLINE(2 * x)[1:])
    assert_close(pullback(np.ones(5))[1:], 2 * SPLINE(2 * x, 1)[1:])
    CALLS.clear()
    assert len(f.vjp(np.linspace(0, 1, 11))[0]) == 10 and len(CALLS) == 1
    f = f.with_options(target="numpy")
    for options in ({"mode": "forward"}, {"mode": "reverse"}):
        assert_close(sg.jacobian(f, **options)(x), np.diag(2 * SPLINE(2 * x, 1))[1:])
    assert sg.jacobian(f, sparse=True)(x).nnz == 5
    with pytest.raises(sg.UnsupportedError, match="no derivative"):
        sg.hessian(f)(x)


def test_an_unknown_function_with_several_results():
    @sg.custom_jvp
    def airy(x):
        ai, slope, _, _ = special.airy(x)
        return ai, slope

    @airy.defjvp
    def rule(primals, tangents):
        ai, slope = airy(*primals)
        return (ai, slope), (slope * tangents[0], primals[0] * ai * tangents[0])

    ai, slope, *_ = special.airy(0.5)
    third = sg.derivative(interpreted(lambda x: airy(x)[0]), 3)(0.5)
    assert third == pytest.approx(ai + 0.5 * slope)


def test_a_rule_with_a_loop_on_its_tangent():
    @sg.custom_jvp
    def halved(x, floor):
        while x.max() > floor:
            x = x / 2
        return x

    @halved.defjvp
    def rule(primals, tangents):
        (x, floor), (dx, _) = primals, tangents
        while x.max() > floor:
            x, dx = x / 2, dx / 2
        return x, dx

    check(lambda x: np.sum(np.sin(halved(x, 0.1))), sample(6), target="numpy")


def test_rules_made_inside_differentiated_code_and_mapped():
    def outer(x, gain):
        @sg.custom_vjp
        def reversed_gradient(x):
            return x

        reversed_gradient.defvjp(lambda x: (x, None), lambda _, g: (-gain * g,))
        return sg.vmap(reversed_gradient)(x * x).sum()

    assert interpreted(outer).grad(np.arange(6.0), 3.0).tolist() == list(-6 * np.arange(6))


def test_a_function_with_a_rule_pickles():
    assert pickle.loads(pickle.dumps(interpreted(in_a_loop).grad))(sample(7)) == pytest.approx(
        interpreted(in_a_loop).grad(sample(7))
    )


def doubled(x, y):
    return 2 * x


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda p, t: 2 * t[0], "must return a pair"),
        (lambda p, t: (2 * p[0], t[0][1:]), r"tangent from the rule of doubled has shape \(5,\)"),
        (lambda p, t: (2 * p[0], t[0].sum()), r"tangent from the rule of doubled has shape \(\)"),
        (lambda p, t: (p[0][1:], t[0]), "value from the rule of doubled"),
        (lambda p, t: (2 * p[0], {"x": t[0]}), "rule of doubled"),
        (lambda p, t: (2 * p[0], t[0] ** 2), "doubled to be linear"),
        (lambda p, t: (2 * p[0], t[0] * np.random.rand()), "rule of doubled may run"),
        (None, "doubled has no rule"),
    ],
)
def test_a_bad_forward_rule_is_named(rule, message):
    f = sg.custom_jvp(doubled)
    if rule:
        f.defjvp(rule)
    with pytest.raises((ValueError, sg.UnsupportedError), match=message):
        interpreted(lambda x: f(x, x).sum()).grad(sample(6))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda _, g: 2 * g, "backward rule of doubled must return a tuple"),
        (lambda _, g: (2 * g,), "rule of doubled is a tuple of 1"),
        (lambda _, g: (g[1:], None), r"rule of doubled has shape \(5,\)"),
    ],
)
def test_a_bad_backward_rule_is_named(rule, message):
    f = sg.custom_vjp(doubled)
    f.defvjp(lambda x, y: (2 * x, None), rule)
    with pytest.raises(ValueError, match=message):
        interpreted(lambda x: f(x, x).sum()).grad(sample(6))


def test_what_a_rule_cannot_see_is_refused():
    @sg.custom_jvp
    def overwrite(x):
        x[0] = math.pi
        return x.sum()

    overwrite.defjvp(lambda primals, tangents: (primals[0].sum(), tangents[0][1:].sum()))
    x = sample(6)
    interpreted(overwrite)(x)
    assert x[0] == math.pi
    with pytest.raises(sg.UnsupportedError, match="changes an argument"):
        interpreted(overwrite).grad(x)


def test_a_term_without_the_tangent_is_not_dropped():
    forgetful = sg.custom_jvp(doubled)
    forgetful.defjvp(lambda p, t: (2 * p[0], np.cos(p[0]) + t[1]))
    with pytest.raises(ValueError, match="doubled has a term that does not scale"):
        interpreted(lambda x: forgetful(x, x).sum()).grad(sample(6))
    decaying = sg.custom_vjp(doubled)
    decaying.defvjp(lambda x, y: (2 * x, x), lambda x, g: (g + 0.1 * x, None))
    f = interpreted(lambda x: decaying(x, x).sum())
    assert f.grad(np.ones(6)) == pytest.approx(1.1)
    with pytest.raises(ValueError, match="doubled has a term that does not scale"):
        f.jvp(np.ones(6), np.ones(6))


def test_a_rule_for_integers_is_refused():
    rounded = sg.custom_vjp(lambda x: round(x))
    rounded.defvjp(lambda x: (round(x), None), lambda _, g: (g,))
    with pytest.raises(sg.UnsupportedError, match="returns no floats"):
        interpreted(lambda x: 2.0 * rounded(x)).grad(1.2)


def test_watching_passes_over_rules():
    report = sg.watch(interpreted(in_a_loop), ".*")(sample(7))
    assert report["x"] == pytest.approx(interpreted(in_a_loop).grad(sample(7)))
