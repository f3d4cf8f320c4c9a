"""`outputs` and `static`, and the specialisation that needs no asking."""

import numpy as np
import pytest
from support.checker import assert_close, sample

import s2sgrad as sg


def kernel(x, out, scratch):
    scratch[:] = x**2
    out += scratch * x


def test_outputs_are_the_result():
    x, out, scratch = sample(5), np.ones(5), np.empty(5)
    f = sg.differentiate(kernel, outputs="out", target="numpy")
    assert_close(f.jacobian(x, out, scratch), np.diag(3 * x**2))
    assert_close(sg.grad(lambda x: f(x, np.zeros(5), np.empty(5)).sum())(x), 3 * x**2)
    assert_close(out, np.ones(5))
    assert_close(f(x, out, scratch), out)
    assert_close(f.with_options(outputs=("out", 2))(x, np.zeros(5), scratch), (x**3, x**2))
    with pytest.raises(ValueError, match="outputs='result'"):
        f.with_options(outputs="result")


def test_static_values_are_compiled_in():
    f = sg.differentiate(lambda x, power: x**power, static="power", target="numpy")
    assert [f.grad(2.0, power) for power in (2, 3, 2.0, 2)] == [4.0, 12.0, 4.0, 4.0]
    assert "x ** 3" in f.source(2.0, 3)
    with pytest.raises(sg.UnsupportedError, match="static"):
        sg.grad(f, wrt="power")(2.0, 3)


def test_an_argument_is_compiled_in_where_a_constant_is_needed():
    def reduce(a, axis, keep, widths):
        total = a.sum(axis=axis, keepdims=keep)
        return total if keep else np.hypot(*total[:2]) + max(*widths)

    f = sg.differentiate(reduce, target="numpy")
    for arguments in [(0, True, sample(5)), (1, False, sample(5)), (1, False, sample(7))]:
        assert_close(f(sample(5, 6), *arguments), reduce(sample(5, 6), *arguments))


@pytest.mark.parametrize("option", ["wrt", "outputs"])
def test_a_set_gives_no_order(option):
    with pytest.raises(TypeError, match=f"{option} takes"):
        sg.differentiate(lambda a, b: a * b, **{option: {"a", "b"}})
