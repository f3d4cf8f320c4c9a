import numpy as np
import pytest
from support.checker import sample

import s2sgrad as sg


def total(x, y=1.0):
    return np.sum(x * y)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"wrt": "z"}, ValueError, "not a parameter of total"),
        ({"wrt": 2}, ValueError, "not a parameter of total"),
        ({"wrt": (0, "x")}, ValueError, "twice"),
        ({"wrt": 0.5}, TypeError, "position or name"),
        ({"target": "gpu"}, ValueError, "the targets are"),
        ({"fastmath": "yes"}, TypeError, "True or False"),
        ({"bounds": False}, TypeError, "unknown option"),
    ],
)
def test_bad_options_are_reported_at_once(options, error, text):
    with pytest.raises(error, match=text):
        sg.differentiate(total, **options)


def test_the_environment_chooses_the_target(monkeypatch):
    f, x = sg.differentiate(total), sample(5)
    monkeypatch.setenv("S2SGRAD_TARGET", "numpy")
    assert "kernel" not in f.source(x)
    assert "kernel" in f.with_options(target="cpu").source(x)
    monkeypatch.setenv("S2SGRAD_TARGET", "fortran")
    with pytest.raises(ValueError, match="S2SGRAD_TARGET"):
        f(x)


@pytest.mark.parametrize("function", [lambda x: 2 * x, lambda x: (x[0], x[1]), lambda x: None])
def test_a_result_that_is_no_scalar_points_to_jacobian_and_vjp(function):
    with pytest.raises(TypeError, match=r"jacobian.*vjp"):
        sg.grad(function)(sample(5))


def test_has_aux_needs_a_pair():
    with pytest.raises(TypeError, match="pair"):
        sg.grad(total, has_aux=True)(sample(5))


def test_mismatched_tangents_and_cotangents_name_both_shapes():
    f = sg.differentiate(lambda x: 2 * x, target="numpy")
    with pytest.raises(ValueError, match=r"\(4,\).*\(5,\)"):
        f.jvp(sample(5), sample(4))
    with pytest.raises(ValueError, match=r"\(\).*\(5,\)"):
        f.vjp(sample(5))[1](1.0)
    with pytest.raises(ValueError, match=r"tuple of 1.*tuple of 2"):
        sg.jvp(lambda pair: pair[0])((1.0, 2.0), (1.0,))


@pytest.mark.parametrize(
    "function",
    [lambda x, y: np.sum(x + y), lambda x, y: x @ y, lambda x, y: np.array([x, y])[0, 0]],
)
def test_mismatched_arrays_name_both_shapes(function, target):
    with pytest.raises(ValueError, match=r"\(6,\).*\(7,\)"):
        sg.differentiate(function, target=target).grad(sample(6), sample(7))


def test_a_bad_index_names_itself_and_its_line(target):
    def reach(x, k):
        return x[k] * x[0]

    with pytest.raises(
        IndexError, match="index -7 is out of bounds for an axis of size 6"
    ) as error:
        sg.differentiate(reach, target=target).grad(sample(6), -7)
    assert "return x[k] * x[0]" in error.value.__notes__[0]


def test_boundscheck_off_leaves_no_check_and_still_wraps(target):
    f = sg.differentiate(lambda x, k: x[k], boundscheck=False, target=target)
    assert f(np.arange(6.0), -2) == 4.0
    assert "IndexError" not in f.source()


def test_a_static_argument_cannot_be_differentiated():
    with pytest.raises(TypeError, match="with respect to name"):
        sg.grad(lambda name, x: x)("a", 1.0)


def test_source_needs_arguments_or_a_call():
    with pytest.raises(TypeError, match="has not been called"):
        sg.grad(total).source()


@pytest.mark.parametrize("x", [np.ones(3, np.float16), 2**70])
def test_arguments_that_would_lose_something_are_refused(x):
    with pytest.raises(sg.UnsupportedError, match=r"test_bad_input\.py"):
        sg.differentiate(total)(x)
