"""Elementary functions with no branch and no table, which LLVM can vectorise. Within 4 ulp.

Each reduces its argument to a short interval and sums a Taylor series there.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir

from s2sgrad.backends.llvm.formulas import Formula, vector_unit
from s2sgrad.backends.llvm.utilities import BIT, call_external, instruction, keep_for_vectorizer

__all__ = [
    "cos",
    "cosh",
    "exp",
    "exp2",
    "expit",
    "expm1",
    "log",
    "log1p",
    "log2",
    "logaddexp",
    "sin",
    "sinh",
    "tan",
    "tanh",
]

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")


def _by_precision(x: Formula, single: Any, double: Any) -> Any:
    return single if x.dtype == np.float32 else double


def _pieces(x: Formula, number: Fraction, count: int) -> list[float]:
    """Floats of the type of `x`, each of which holds what those before it leave of `number`."""
    pieces: list[float] = []
    for _ in range(count):
        pieces.append(float(x.dtype.type(float(number - sum(map(Fraction, pieces))))))
    return pieces


def _rounded(x: Formula, factor: float) -> tuple[Formula, Formula]:
    """The integer nearest `x * factor`, as a float and as an integer.

    Adding a number whose last place is 1 does the rounding, and leaves it in the low bits.
    """
    shifter = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    shifted = x.fma(factor, shifter)
    return shifted - shifter, shifted.bits() - shifter.bits()


def _reduced(x: Formula, period: Fraction, pieces: int) -> tuple[Formula, Formula]:
    """r and n for which x = r + n * period, and |r| <= period / 2."""
    multiple, n = _rounded(x, float(1 / period))
    for piece in _pieces(x, period, pieces):
        x = multiple.fma(-piece, x)
    return x, n


# Exponentials


def _small_expm1(r: Formula) -> Formula:
    """exp(r) - 1, for |r| <= ln(2) / 2."""
    series = [1 / math.factorial(k) for k in range(2, _by_precision(r, 8, 14))]
    return (r * r).fma(r.polynomial(series), r)


def _times_power_of_two(x: Formula, n: Formula) -> Formula:
    """x * 2 ** n, in two steps, since 2 ** n itself may be out of range."""
    limits = np.finfo(x.dtype)
    biased = n + 2 * (limits.maxexp - 1)
    half = biased >> 1
    return x * x.with_bits(half << limits.nmant) * x.with_bits(biased - half << limits.nmant)


def _exp(x: Formula, octaves: int = 0) -> Formula:
    reach = _by_precision(x, 110.0, 760.0)
    # A result that underflows takes some processors a hundred times as long.
    vanishes = x < _by_precision(x, -104.0, -746.0)
    r, n = _reduced(x.where(vanishes, 0.0).clipped(None, reach), _LN2, 2)
    return _times_power_of_two(_small_expm1(r) + 1, n + octaves).where(vanishes, 0.0)


def _exp2(x: Formula) -> Formula:
    x = x.clipped(*_by_precision(x, (-160, 160), (-1100, 1100)))
    whole, n = _rounded(x, 1.0)
    return _times_power_of_two(_small_expm1((x - whole) * float(_LN2)) + 1, n)


def _moderate_expm1(x: Formula) -> Formula:
    """exp(x) - 1, for |x| <= 40."""
    (r, n), limits = _reduced(x, _LN2, 2), np.finfo(x.dtype)
    power = x.with_bits(n + (limits.maxexp - 1) << limits.nmant)
    return _small_expm1(r).fma(power, power - 1)


def _expm1(x: Formula) -> Formula:
    return _moderate_expm1(x.clipped(-40, 40)).intrinsic("copysign", x).where(x > 40, _exp(x))


def _tanh(x: Formula) -> Formula:
    e = _moderate_expm1(abs(x).clipped(None, 20) * 2)
    return (e / (e + 2)).intrinsic("copysign", x)


def _sinh(x: Formula) -> Formula:
    e = _moderate_expm1(abs(x).clipped(None, 20))
    magnitude = ((e + e / (e + 1)) * 0.5).where(abs(x) > 20, _exp(abs(x), octaves=-1))
    return magnitude.intrinsic("copysign", x)


def _cosh(x: Formula) -> Formula:
    half = _exp(abs(x), octaves=-1)
    return half + x.like(0.25) / half


def _expit(x: Formula) -> Formula:
    e = _exp(-abs(x))
    return e.where(x > 0, 1) / (e + 1)


# Logarithms


def _log_parts(x: Formula) -> tuple[Formula, Formula]:
    """n and log(m) for which x = m * 2 ** n, and m is between the roots of 1/2 and 2."""
    limits = np.finfo(x.dtype)
    is_subnormal, low = x < float(limits.tiny), x.like(math.sqrt(0.5)).bits()
    bits = x.where(is_subnormal, x * 2.0**limits.nmant).bits() + (x.like(1).bits() - low)
    n = x.converted(bits >> limits.nmant) - (limits.maxexp - 1)
    f = x.with_bits((bits & 2**limits.nmant - 1) + low) - 1
    # log(1 + f) = 2 artanh(s) = 2 s + s * rest, and 2 s = f - s * f.
    s = f / (f + 2)
    series = [2 / (2 * k + 3) for k in range(_by_precision(x, 4, 10))]
    rest = s * s * (s * s).polynomial(series)
    return n.where(is_subnormal, n - limits.nmant), s.fma(rest - f, f)


def _at_the_ends(logarithm: Formula, x: Formula) -> Formula:
    return x.where(x < math.inf, logarithm).where(x < 0, math.nan).where(x.equals(0), -math.inf)


def _log(x: Formula, correction: Formula | None = None) -> Formula:
    (n, rest), (high, low) = _log_parts(x), _pieces(x, _LN2, 2)
    return _at_the_ends(n.fma(high, n.fma(low, rest + correction if correction else rest)), x)


def _log2(x: Formula) -> Formula:
    n, rest = _log_parts(x)
    return _at_the_ends(rest.fma(float(1 / _LN2), n), x)


def _log1p(x: Formula) -> Formula:
    rounded = x + 1
    return _log(rounded, (x - (rounded - 1)) / rounded).where(x.equals(0), x)


@instruction()
def logaddexp(context: Any, builder: Any, first: Any, second: Any) -> Any:
    x, y = Formula(builder, first), Formula(builder, second)
    gap = (x - y).where(x.equals(y), 0)
    return (x.where(x < y, y) + _log1p(_exp(-abs(gap)))).value


# Circular functions


def _quadrant(x: Formula) -> tuple[Formula, Formula, Formula]:
    """sin(r), cos(r) and n, for which x = r + n * pi / 2."""
    (r, n), terms = _reduced(x, _HALF_PI, 3), _by_precision(x, 5, 9)
    square, signs = r * r, [(-1) ** k for k in range(terms + 1)]
    odd = [signs[k] / math.factorial(2 * k + 1) for k in range(1, terms)]
    even = [signs[k] / math.factorial(2 * k) for k in range(1, terms + 1)]
    sine = (r * square).fma(square.polynomial(odd), r).where(x.equals(0), x)
    return sine, square.fma(square.polynomial(even), 1), n


def _sin(x: Formula, quarters: int = 0) -> Formula:
    sine, cosine, n = _quadrant(x)
    magnitude, n = sine.where((n + quarters & 1) > 0, cosine), n + quarters
    return magnitude.where((n & 2) > 0, -magnitude)


def _cos(x: Formula) -> Formula:
    return _sin(x, quarters=1)


def _tan(x: Formula) -> Formula:
    sine, cosine, n = _quadrant(x)
    is_odd = (n & 1) > 0
    return sine.where(is_odd, -cosine) / cosine.where(is_odd, sine)


def _periodic(near: Callable[[Formula], Formula], far: Callable[[Formula], Formula]) -> Any:
    """`near(x)`, or the C library's `far(x)` where x is too large to reduce by three pieces of pi.

    That choice needs a branch, so the code is a function, with vector variants for LLVM to call.
    """

    def define(function: Any) -> None:
        builder = ir.IRBuilder(function.append_basic_block())
        x = Formula(builder, function.args[0])
        result, is_far = near(x), abs(x) > _by_precision(x, 2.0**15, 2.0**30)
        lanes = getattr(is_far.value.type, "count", None)
        name, some = f"llvm.vector.reduce.or.v{lanes}i1", is_far.value
        with builder.if_then(call_external(builder, name, BIT, [some]) if lanes else some, False):
            builder.ret(result.where(is_far, far(x)).value)
        builder.ret(result.value)

    def formula(x: Formula) -> Formula:
        widest = vector_unit()[0] // x.dtype.itemsize
        name, widths = f"s2sgrad{near.__name__}_{x.dtype.name}", {widest, max(widest // 2, 2)}
        function = keep_for_vectorizer(x.builder.module, name, x.value.type, widths, define)
        return Formula(x.builder, x.builder.call(function, [x.value]))

    return formula


def _intrinsic(formula: Callable[[Formula], Formula]) -> Any:
    return instruction()(lambda _, builder, x: formula(Formula(builder, x)).value)


exp, exp2, expm1, expit = map(_intrinsic, (_exp, _exp2, _expm1, _expit))
sinh, cosh, tanh = map(_intrinsic, (_sinh, _cosh, _tanh))
log, log2, log1p = map(_intrinsic, (_log, _log2, _log1p))
sin = _intrinsic(_periodic(_sin, lambda x: x.intrinsic("sin")))
cos = _intrinsic(_periodic(_cos, lambda x: x.intrinsic("cos")))
tan = _intrinsic(_periodic(_tan, lambda x: x.intrinsic("sin") / x.intrinsic("cos")))
