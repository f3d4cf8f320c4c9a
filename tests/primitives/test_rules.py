"""The derivative rule of every elementwise primitive that NumPy has a name for."""

import numpy as np
import pytest
from checker import assert_close, check, module_from, sample

import s2sgrad as sg
from s2sgrad.frontend.ufuncs import has_primitive
from s2sgrad.ir.nodes import PRIMITIVES

UFUNCS = [
    name
    for name, primitive in PRIMITIVES.items()
    if has_primitive(getattr(np, name, None)) and primitive.differentiable
]


@pytest.mark.parametrize("name", UFUNCS)
def test_rule_on_arrays_and_scalars(name, tmp_path):
    calls = "{0}(x) * {0}(y)" if getattr(np, name).nin == 1 else "{0}(x, y) * {0}(y, x + 1)"
    source = f"import numpy as np\ndef f(x, y):\n    return np.sum({calls.format(f'np.{name}')})\n"
    f, shift = module_from(tmp_path / "rule.py", source).f, name == "arccosh"
    x = sample(5, low=0.2, high=0.9) + shift
    check(f, x, 0.47 + shift, target="numpy", wrt=(0, 1))
    single = sg.differentiate(f, target="cpu").grad(x.astype(np.float32), np.float32(0.47 + shift))
    assert single.dtype == np.float32
    assert_close(single, sg.differentiate(f, target="numpy").grad(x, 0.47 + shift), 1e-5)


def test_zero_times_infinity_is_zero_in_a_derivative(target):
    def masked(x, m):
        return np.sum(np.where(x > 0, np.sqrt(x), 0.0)) + (m @ x)[0]

    x, m = np.array([4.0, 0.0, -1.0, 1.0, 1.0]), np.full((5, 5), np.inf)
    m[0] = 1.0
    assert sg.differentiate(masked, target=target).grad(x, m).tolist() == [1.25, 1, 1, 1.5, 1.5]


def test_a_reciprocal_that_overflows_does_not_reach_the_result():
    def ratios(x, unit):
        total = 0.0
        for i in range(len(x)):
            total += 1e-20 * (x[i] / unit)
        return total

    gradient = sg.differentiate(ratios, target="cpu").grad(np.full(5, 1e-310), 1e-310)
    assert_close(gradient, np.full(5, 1e290))
