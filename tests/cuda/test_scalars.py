"""Each scalar operation in a kernel against NumPy and SciPy, where they could differ."""

import math

import mpmath
import numpy as np
import pytest
from scipy import special

import s2sgrad as sg
from s2sgrad.backends.cuda.emulator.device import Emulator

FLOATS = [0.0, -0.0, 1e-30, 0.3, 0.5, -0.75, 1.0, -1.0, 2.0, 2.5, -3.0, -7.5, 25.0, -40.0, 1e20]
FLOATS += [math.inf, -math.inf, math.nan]
UNARY = """abs arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh exp exp2 expm1 floor
isfinite isinf isnan log log10 log1p log2 negative rint sign sin sinh sqrt tan tanh trunc"""
BINARY = """add arctan2 copysign divide equal floor_divide fmod greater hypot less_equal logaddexp
logaddexp2 maximum minimum multiply nextafter not_equal power remainder subtract"""
ON_INTEGERS = """add bitwise_and bitwise_or bitwise_xor equal floor_divide greater left_shift
less_equal maximum minimum multiply remainder right_shift subtract"""
SPECIAL_UNARY = """entr erf erfc erfcinv erfcx erfinv expit exprel gamma gammaln gammasgn
 log_expit log_ndtr logit ndtr ndtri psi rgamma"""
SPECIAL_BINARY = "kl_div rel_entr xlog1py xlogy"


def named(module, names):
    return tuple(getattr(module, name) for name in names.split())


def each_of(functions, *arguments):
    return [function(*arguments) for function in functions]


def pairs(values, dtype):
    return [each.ravel() for each in np.meshgrid(*[np.array(values, dtype)] * 2)]


def compare(functions, *arguments, ulps=16, floor=None):
    with np.errstate(all="ignore"):
        expected = each_of(functions, *arguments)
    found = sg.differentiate(each_of, target="cuda")(functions, *arguments)
    for function, ours, theirs in zip(functions, found, expected, strict=True):
        assert ours.dtype == theirs.dtype
        if ours.dtype.kind == "f":
            limits = np.finfo(ours.dtype)
            np.testing.assert_allclose(
                ours, theirs, ulps * limits.eps, floor or limits.tiny, err_msg=function.__name__
            )
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=function.__name__)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats(device, dtype):
    powers = lambda x: x**3, lambda x: x**-2, lambda x: np.abs(x) ** 1.5, lambda x: x * 0.1 + 2
    compare(named(np, UNARY) + powers, np.array(FLOATS, dtype))
    compare(named(np, BINARY), *pairs(FLOATS, dtype))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_integers_wrap_as_in_numpy(device, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [low + 1, 1, 2, 7, high // 2 + 1, high - 1, high, *([-1, -5] if low else [])]
    others = (
        lambda x, y: -x,
        lambda x, y: ~x,
        lambda x, y: np.abs(x) + np.sign(y),
        lambda x, y: x ** (y & 7),
        lambda x, y: x.astype(np.float64),
        lambda x, y: x.astype(np.float32),
        lambda x, y: x.astype(np.int16),
        lambda x, y: x.astype(np.uint64),
        lambda x, y: (x // 4 * 1.0 / 2**12).astype(y.dtype),
        lambda x, y: np.cumsum(x) + x.max() + y.min() + x.sum(),
    )
    compare(named(np, ON_INTEGERS) + others, *pairs(values, dtype))


def test_booleans(device):
    functions = named(np, "logical_and logical_xor equal less maximum")
    others = lambda x, y: x * 1.5, lambda x, y: np.where(x, ~y, y), lambda x, y: x + y.sum()
    compare(functions + others, *pairs([True, False] * 3, bool))


def test_special_functions(device):
    moderate = [each for each in FLOATS if abs(each) < 1e10 or math.isnan(each)]
    compare(named(special, SPECIAL_UNARY), np.array(moderate), ulps=4000)
    # Of large arguments, CUDA's Bessel functions keep an absolute error, and not a relative one.
    floor = None if isinstance(device, Emulator) else 5e-12
    compare(named(special, "j0 j1 y0 y1"), np.array(moderate), ulps=4000, floor=floor)
    compare(named(special, SPECIAL_BINARY), *pairs(moderate, float), ulps=4000)
    positive = pairs([1e-3, 0.5, 3.0, 19.0, 21.0, 1e3, 1e9], float)
    with mpmath.workdps(40):
        exact = [float(mpmath.log(mpmath.beta(a, b))) for a, b in zip(*positive, strict=True)]
    betaln = sg.differentiate(lambda a, b: special.betaln(a, b), target="cuda")
    np.testing.assert_allclose(betaln(*positive), exact, 1e-13)
    compare((special.beta,), *pairs([-2.5, 0.25, 3.0, 30.0], float), ulps=4000)
    orders = tuple(lambda x, n=n: special.polygamma(n, x) for n in (0, 1, 2, 5))
    compare(orders, np.array([-2.3, 1e-3, 0.5, 3.0, 19.0, 21.0, 1e3, 1e9]), ulps=4000)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_shared_with_the_cpu(device, dtype):
    orders = tuple(lambda x, n=n: special.polygamma(n, x) for n in (1, 2, 5))
    ends = [0.0, -0.0, -3.0, math.inf, -math.inf, math.nan]
    compare(orders, np.array([-40.25, -0.75, -1e-9, 0.3, 25.0, 1e20, *ends], dtype))
    points = np.array([-0.36, -0.1, 0.0, 1e-30, 0.3, 25.0, 1e20, math.inf, math.nan], dtype)
    compare((lambda x: special.lambertw(x).real,), points)


@pytest.mark.parametrize(
    ("function", "fits", "overflows"),
    [
        (lambda a: int(a[0]) + int(a[1]), (2**62, 2**62 - 1), (2**62, 2**62)),
        (lambda a: int(a[0]) - int(a[1]), (-(2**62), 2**62), (2**62, -(2**62))),
        (lambda a: int(a[0]) * int(a[1]), (-(2**32), 2**31), (2**32, 2**31)),
        (lambda a: int(a[0]) ** int(a[1]), (-2, 63), (2, 63)),
    ],
)
def test_pythons_integers_never_wrap(device, function, fits, overflows):
    f = sg.differentiate(function, target="cuda")
    assert f(np.array(fits)) == function(fits)
    with pytest.raises((OverflowError, sg.UnsupportedError)):
        f(np.array(overflows))
