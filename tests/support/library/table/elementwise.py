"""NumPy's elementwise functions, and `math`."""

import math

import numpy as np

from support.library.rows import row


def each_of(*functions, shapes=("5",), **options):
    """One row for several functions. Broadcasting is not their own code, so one size does."""

    def call(*arguments):
        results = ()
        for function in functions:
            results += (function(*arguments),)
        return results

    return row(functions, *shapes, call=call, **options)


def on_integers(*functions, shapes=("5", "5")):
    def call(x, y):
        results = ()
        for function in functions:
            results += (x * function(np.int64(24 * x), np.int64(6 * y)),)
        return results

    return row(functions, *shapes, call=call, low=0.2)


def cases(x, y):
    return (
        np.clip(x, -0.3, y),
        x.clip(max=0.2),
        np.select([x < -0.3, y > 0], [np.sin(y), x * y], 0.5),
        np.piecewise(x, [x < -0.3, x > 0.4], [np.cos, 2.0, lambda t: t**3]),
        np.nan_to_num(np.where(x < 0, np.nan, x), nan=y[:1].sum()),
    )


def parts(x):
    steps = np.round(7 * x, 1), np.around(x), np.invert(np.int64(5 * x))
    return *steps, np.ldexp(x, 3), np.unwrap(6 * x)


def sequences(x, y):
    return math.dist(x, x * x), math.fsum(x), math.prod(y), math.ldexp(math.fsum(y), 2)


PAIR, NUMBER, NUMBERS = ("5", "5"), ("",), ("", "")
_NEWER = {"fma": ("", "", ""), "sumprod": ("5", "5")}

ROWS = [
    each_of(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan),
    each_of(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arctanh, np.exp, np.exp2, np.expm1),
    each_of(
        *(np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt, np.arccosh, np.reciprocal),
        low=1.1,
        high=3.0,
    ),
    each_of(
        *(np.negative, np.positive, np.absolute, np.fabs, np.square, np.sinc, np.i0),
        *(np.radians, np.deg2rad, np.degrees, np.rad2deg),
    ),
    each_of(
        *(np.floor, np.ceil, np.trunc, np.fix, np.rint, np.sign, np.modf, np.frexp, np.spacing),
        *(np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf, np.signbit, np.logical_not),
        low=-3.0,
        high=3.0,
    ),
    row((np.ldexp, np.round, np.around, np.invert, np.unwrap), "5", call=parts),
    each_of(
        *(np.subtract, np.multiply, np.divide, np.power, np.float_power, np.hypot, np.arctan2),
        shapes=PAIR,
        low=0.3,
        high=2.0,
    ),
    each_of(
        *(np.floor_divide, np.remainder, np.fmod, np.divmod, np.copysign, np.nextafter),
        shapes=PAIR,
    ),
    each_of(np.maximum, np.minimum, np.fmax, np.fmin, np.heaviside, shapes=("mn", "n")),
    each_of(np.logaddexp, np.logaddexp2, shapes=PAIR, compiled=True),
    each_of(
        *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
        *(np.logical_and, np.logical_or, np.logical_xor, np.isclose, np.allclose, np.array_equal),
        shapes=PAIR,
    ),
    on_integers(
        *(np.gcd, np.lcm, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
        *(np.left_shift, np.right_shift),
    ),
    row((np.clip, ".clip", np.select, np.piecewise, np.nan_to_num), "n", "n", call=cases),
    each_of(
        *(math.sin, math.cos, math.tan, math.asin, math.acos, math.atan, math.sinh, math.cosh),
        *(math.tanh, math.asinh, math.atanh, math.exp, math.exp2, math.expm1, math.erf, math.erfc),
        *(math.radians, math.degrees, math.fabs, math.cbrt),
        shapes=NUMBER,
    ),
    each_of(
        *(math.log, math.log2, math.log10, math.log1p, math.sqrt, math.acosh, math.gamma),
        *(math.lgamma, math.floor, math.ceil, math.trunc, math.modf, math.frexp, math.ulp),
        *(math.isnan, math.isinf, math.isfinite),
        shapes=NUMBER,
        low=1.1,
        high=3.0,
    ),
    each_of(
        *(math.pow, math.atan2, math.hypot, math.copysign, math.fmod, math.remainder),
        *(math.nextafter, math.isclose),
        shapes=NUMBERS,
        low=0.2,
    ),
    on_integers(math.comb, math.perm, math.gcd, math.lcm, shapes=NUMBERS),
    row(
        (math.factorial, math.isqrt),
        "",
        call=lambda x: x * (math.factorial(int(x)) + math.isqrt(int(x))),
        low=3.0,
        high=6.0,
    ),
    row((math.dist, math.fsum, math.prod, math.ldexp), "n", "4", call=sequences),
    *(row(getattr(math, name), *shapes) for name, shapes in _NEWER.items() if hasattr(math, name)),
]
