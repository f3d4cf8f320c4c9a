"""Every function in `math`."""

import math

import numpy as np
import pytest
from support.checker import assert_close, check, module_from

import s2sgrad as sg

FLOATS, BEYOND_ONE = [(0.37,), (0.81,)], [(1.7,), (24.3,)]
PAIRS = [(0.7, 1.9), (5.3, 0.8)]
SIGNED_PAIRS = [*PAIRS, (-5.3, 2.0), (4.1, -1.5)]
SMOOTH = {
    **dict.fromkeys(["acos", "asin", "atanh", "log", "log10", "log1p", "log2", "sqrt"], FLOATS),
    **{
        name: [*FLOATS, (-2.3,)]
        for name in """asinh atan cbrt cos cosh degrees erf erfc exp exp2 expm1 fabs gamma lgamma
        radians sin sinh tan tanh""".split()  # noqa: SIM905
    },
    **dict.fromkeys(["atan2", "copysign", "fmod", "hypot", "nextafter", "remainder"], SIGNED_PAIRS),
    "acosh": BEYOND_ONE,
    "pow": PAIRS,
}
EDGES = [(x,) for x in (0.0, -0.0, 1.0, -2.5, 5e-324, 8 - 2**-50, 1.7e308, math.inf, math.nan)]
WHOLE = [(x,) for x in (0.0, -2.5, 2.5, 1e15 + 0.5)]
VECTORS = [(np.array([0.5, 1.5, -2.0, 1.0, 3.0]), np.array([1.0, 2.0, 3.0, 4.0, 5.5]))]
EXACT = {
    **dict.fromkeys(["frexp", "isfinite", "isinf", "isnan", "modf", "ulp"], EDGES),
    **dict.fromkeys(["ceil", "floor", "trunc"], WHOLE),
    **dict.fromkeys(["comb", "perm"], ((5, 2), (2, 5), (0, 0), (20, 10))),
    **dict.fromkeys(["gcd", "lcm"], ((12, -18), (0, 0), (0, 7))),
    "dist": VECTORS,
    "factorial": [(0,), (20,)],
    "fma": [(1.5, 2.0, -0.25)],
    "fsum": [(np.array([1e100, 1.0, -1e100, 1e-3, 2.0]),)],
    "isclose": [(1.0, 1.0 + 1e-10), (1.0, 1.1), (math.inf, math.inf), (math.inf, 1.0)],
    "isqrt": [(0,), (15,), (16,), (2**62 - 1,), (2**63 - 1,)],
    "ldexp": [(0.75, 4), (5e-324, 2090), (1e300, -2000), (1.0, -(10**6))],
    "prod": [VECTORS[0][:1]],
    "sumprod": VECTORS,
}


def caller(name, arity, folder):
    parameters = ", ".join("abc"[:arity])
    source = f"import math\ndef f({parameters}):\n    return math.{name}({parameters})\n"
    return module_from(folder / "caller.py", source).f


def test_the_tables_cover_the_module():
    functions = {name for name, f in vars(math).items() if callable(f) and name[0] != "_"}
    assert functions <= SMOOTH.keys() | EXACT.keys()


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_functions_to_second_order(name, tmp_path):
    for point in SMOOTH[name]:
        f = caller(name, len(point), tmp_path)
        check(f, *point, target="numpy", wrt=tuple(range(len(point))))


@pytest.mark.parametrize("name", SMOOTH)
def test_compiled_functions_agree_to_third_order(name, tmp_path):
    f = caller(name, len(SMOOTH[name][0]), tmp_path)
    ours, reference = (
        sg.differentiate(f, target=t).grad.value_and_grad.jvp for t in ("cpu", "numpy")
    )
    for first, *rest in SMOOTH[name]:
        assert_close(ours(first, 1.0, *rest), reference(first, 1.0, *rest), 1e-12)
        assert_close(sg.differentiate(f, target="cpu")(first, *rest), f(first, *rest), 1e-14)


@pytest.mark.parametrize("name", [name for name in EXACT if hasattr(math, name)])
def test_other_functions_give_pythons_values(name, tmp_path, target):
    f = caller(name, len(EXACT[name][0]), tmp_path)
    compiled = sg.differentiate(f, target=target)
    for point in EXACT[name]:
        np.testing.assert_equal(compiled(*point), f(*point))


def test_derivatives_of_the_piecewise_functions(target):
    def pieces(x):
        fraction, whole = math.modf(x)
        return math.frexp(x)[0] + math.ldexp(x, 3) + fraction * whole + math.floor(x)

    assert sg.differentiate(pieces, target=target).grad(5.25) == 1 / 8 + 8 + 5


def test_distances_neither_overflow_nor_lose_their_curvature():
    f = sg.differentiate(lambda x: math.hypot(x[0], x[1], x[2]), target="numpy")
    assert_close(f.hessian(np.array([0.0, 0.0, 2.0])), np.diag([0.5, 0.5, 0.0]))
    for size in (1e-200, 1e200):
        value, gradient = f.value_and_grad(np.array([3 * size, 0.0, 4 * size]))
        assert_close((value / size, gradient), (5.0, [0.6, 0.0, 0.8]))
    assert f.grad(np.zeros(3)).tolist() == [0, 0, 0]


def test_domain_errors_give_nan_and_inf(target):
    f = sg.differentiate(lambda x: (math.sqrt(-x), math.log(x - x), x / (x - x)), target=target)
    np.testing.assert_equal(f(1.0), (math.nan, -math.inf, math.inf))


def test_fsum_is_exact(target):
    f = sg.differentiate(lambda x: math.fsum(1.1 * each for each in x), target=target)
    plain = sg.differentiate(lambda x: math.fsum(x), target=target)
    random = np.random.default_rng(0)
    wide = [random.normal(size=40) * 10.0 ** random.integers(-200, 200, 40) for _ in range(20)]
    cases = [random.permutation(np.r_[x, -x[5:]]) for x in wide]
    cases += [[1e100, 1, 1e-100, -1e100, -1], [1, 2.0**-53, 1e-90, 0, 0], [1, np.inf, 2, 0, 0], []]
    for x in map(np.array, cases):
        assert plain(x) == math.fsum(x)
        assert f(x) == math.fsum(1.1 * x)
    assert f.grad(cases[0]).tolist() == [1.1] * 75
