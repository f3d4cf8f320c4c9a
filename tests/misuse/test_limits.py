"""Past each limit on a program's size comes a refusal with a line."""

import numpy as np
import pytest

import s2sgrad as sg


def helpers(depth, body):
    levels = (f"def f{k + 1}(x):\n    return {body.format(f'f{k}(x)')}\n" for k in range(depth))
    return "def f0(x):\n    return x\n" + "".join(levels)


def nest(depth, header):
    lines = [f"{' ' * (k + 1)}{header.format(k)}" for k in range(depth)]
    return "\n".join(["def f(x):", *lines, f"{' ' * (depth + 1)}x = x * 0.9", " return x"])


def gradient(source):
    return sg.differentiate(sg.from_source(source, {"np": np}), target="numpy").grad(2.0)


def test_programs_within_the_limits():
    assert gradient(helpers(30, "2 * {0}")) == 2**30
    assert gradient(nest(30, "if x > -{0}:")) == 0.9
    assert gradient(nest(12, "for i{0} in range(int(x) - 1):")) == 0.9
    assert gradient("def f(x):\n return " + " + ".join(["x"] * 700)) == 700


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (helpers(45, "2 * {0}"), "calls nest more than 40 deep"),
        (helpers(35, "({0}, {0})"), "over 30,000 statements"),
    ],
    ids=["depth", "size"],
)
def test_programs_past_them(source, message):
    with pytest.raises(sg.UnsupportedError, match=message) as refusal:
        gradient(source)
    assert refusal.value.location.text


def test_a_long_chain_of_array_operations():
    source = "def f(x):\n y = x\n" + " y = y * 0.999 + x\n" * 150 + " return y.sum()"
    f = sg.differentiate(sg.from_source(source), target="cpu")
    assert f.grad(np.ones(9)) == pytest.approx((1 - 0.999**151) / 0.001)


def test_a_long_run_of_loops_keeps_its_values_and_failures():
    loop = " for i in range(len(x)):\n  y[i] = y[i - 1] * 0.5 + x[i] * a\n a = a * 0.9 + y[k]\n"
    swap = " y, z = z, y * 0.5\n"
    head = "def f(x, k):\n a, y, z = 0.1, x * 0.1, x * 0\n"
    body = (loop.replace("y[k]", "0.01 * y[0]") * 9 + swap) * 8 + loop
    plain = sg.from_source(f"{head}{body} return a + y.sum() + z.sum()")
    x, f = np.linspace(0.1, 0.9, 20), sg.differentiate(plain, target="cpu").value_and_grad
    value, gradient = f(x, 3)
    assert value == pytest.approx(plain(x, 3), rel=1e-12)
    assert gradient.sum() == pytest.approx(plain(x + 1e-30j, 3).imag * 1e30, rel=1e-12)
    with pytest.raises(IndexError, match="20"):
        f(x, 20)
