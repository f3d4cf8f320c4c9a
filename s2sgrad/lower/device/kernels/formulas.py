"""Scalar operations that CUDA's math library lacks, in terms of those that it has."""

import math
from collections.abc import Callable
from typing import Any

from s2sgrad.ir.nodes import BOOL, FALSE, Function, Op, Value, const
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives.arithmetic import wrapping_add, wrapping_subtract
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.functions import (
    absolute,
    copysign,
    exp,
    exp2,
    expm1,
    floor,
    fmod,
    log,
    log1p,
    sqrt,
)
from s2sgrad.primitives.logic import bitwise_and, bitwise_xor, equal, not_equal, select
from s2sgrad.primitives.special.gammas import betaln, gamma, gammaln

_FORMULAS: dict[str, Callable[..., Value]] = {}


def expand_formulas(kernel: Function) -> Function:
    return _Expander().run(kernel)


class _Expander(Rewriter):
    def visit(self, op: Op) -> None:
        super().visit(op)
        # The builder may have folded the operation, or made it another.
        maker = self[op.result].op if isinstance(op.primitive, Elementwise) else None
        if maker is not None and (formula := _FORMULAS.get(maker.primitive.name)):
            self.bind(op.result, formula(*maker.operands, **maker.attributes))


def _formula(function: Callable[..., Value]) -> Callable[..., Value]:
    _FORMULAS[function.__name__.lstrip("_")] = function
    return function


# Arithmetic


@_formula
def _isnan(x: Value) -> Value:
    return not_equal(x, x)


@_formula
def _isinf(x: Value) -> Value:
    return equal(absolute(x), math.inf)


@_formula
def _isfinite(x: Value) -> Value:
    return absolute(x) < math.inf


@_formula
def _scale(x: Value, y: Value) -> Value:
    return select(equal(x, 0) | equal(y, 0), 0, x * y)


@_formula
def _unscale(x: Value, y: Value) -> Value:
    return select(equal(x, 0) | _isinf(y), 0, x / y)


@_formula
def _maximum(x: Value, y: Value) -> Value:
    return x | y if x.dtype == BOOL else select((x >= y) | _is_missing(x), x, y)


@_formula
def _minimum(x: Value, y: Value) -> Value:
    return x & y if x.dtype == BOOL else select((x <= y) | _is_missing(x), x, y)


def _is_missing(x: Value) -> Value:
    return _isnan(x) if x.is_float else FALSE


@_formula
def _sign(x: Value) -> Value:
    zero = select(_is_missing(x), x, 0)
    return select(x > 0, const(1, x.dtype), select(x < 0, const(-1, x.dtype), zero))


def _floored(x: Value, y: Value) -> tuple[Value, Value]:
    """As NumPy's `divmod`: the remainder is exact, and has the sign of `y`."""
    rest = fmod(x, y)
    is_past = not_equal(rest, 0) & not_equal(y < 0, rest < 0)
    ratio = (x - rest) / y - select(is_past, const(1, x.dtype), 0)
    whole = select(ratio - floor(ratio) > 0.5, floor(ratio) + 1, floor(ratio))
    quotient = select(equal(y, 0), x / y, select(equal(ratio, 0), copysign(0, x / y), whole))
    return quotient, select(equal(rest, 0), copysign(0, y), select(is_past, rest + y, rest))


@_formula
def _floor_divide(x: Value, y: Value) -> Value:
    return _floored(x, y)[0] if x.is_float else x // y


@_formula
def _remainder(x: Value, y: Value) -> Value:
    return _floored(x, y)[1] if x.is_float else x % y


@_formula
def _integer_power(x: Value, exponent: int) -> Value:
    if exponent < 2:
        return x if exponent == 1 else 1 / _integer_power(x, -exponent)
    half = _integer_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


@_formula
def _half_power(x: Value, exponent: float) -> Value:
    whole = int(abs(exponent))
    power = _integer_power(x, whole) * sqrt(x) if whole else sqrt(x)
    return power if exponent > 0 else 1 / power


@_formula
def _sum_fits(x: Value, y: Value) -> Value:
    total = wrapping_add(x, y)
    return bitwise_and(bitwise_xor(x, total), bitwise_xor(y, total)) >= 0


@_formula
def _difference_fits(x: Value, y: Value) -> Value:
    return bitwise_and(bitwise_xor(x, y), bitwise_xor(x, wrapping_subtract(x, y))) >= 0


# Exponentials and logarithms


@_formula
def _expit(x: Value) -> Value:
    return 1 / (1 + exp(-x))


def _log_of_sum(x: Value, y: Value, power: Any, log_base: float) -> Value:
    apart = _maximum(x, y) + log1p(power(-absolute(x - y))) * (1 / log_base)
    return select(equal(x, y), x + math.log(2) / log_base, apart)


@_formula
def _logaddexp(x: Value, y: Value) -> Value:
    return _log_of_sum(x, y, exp, 1.0)


@_formula
def _logaddexp2(x: Value, y: Value) -> Value:
    return _log_of_sum(x, y, exp2, math.log(2))


@_formula
def _log_expit(x: Value) -> Value:
    return select(x < 0, x, 0) - log1p(exp(-absolute(x)))


@_formula
def _logit(x: Value) -> Value:
    centred = 2 * (x - 0.5)
    return select(absolute(centred) > 0.3, log(x / (1 - x)), log1p(centred) - log1p(-centred))


@_formula
def _exprel(x: Value) -> Value:
    return select(absolute(x) < 1e-16, 1, select(equal(x, math.inf), x, expm1(x) / x))


@_formula
def _xlogy(x: Value, y: Value) -> Value:
    return select(equal(x, 0) & ~_isnan(y), 0, x * log(y))


@_formula
def _xlog1py(x: Value, y: Value) -> Value:
    return select(equal(x, 0) & ~_isnan(y), 0, x * log1p(y))


@_formula
def _entr(x: Value) -> Value:
    return select(x < 0, -math.inf, -_xlogy(x, x))


@_formula
def _rel_entr(x: Value, y: Value) -> Value:
    ratio = x / y
    near, far = log1p((x - y) / y), log(x) - log(y)
    inside = x * select((ratio > 0.5) & (ratio < 2), near, far)
    outside = select(equal(x, 0) & (y >= 0), const(0, x.dtype), math.inf)
    return select(((x > 0) & (y > 0)) | _isnan(x) | _isnan(y), inside, outside)


@_formula
def _kl_div(x: Value, y: Value) -> Value:
    entropy = _rel_entr(x, y)
    return select(equal(entropy, math.inf), entropy, entropy - x + y)


@_formula
def _gamma_kernel(x: Value, a: Value, c: Value) -> Value:
    return exp(_xlogy(a, x) + c)


@_formula
def _beta_kernel(x: Value, a: Value, b: Value, c: Value) -> Value:
    return exp(_xlogy(a, x) + _xlog1py(b, -x) + c)


# The gamma family


def _is_pole(x: Value) -> Value:
    return (x <= 0) & equal(x, floor(x))


@_formula
def _gammasgn(x: Value) -> Value:
    one = const(1, x.dtype)
    signs = select(x > 0, one, select(equal(fmod(floor(x), 2), 0), one, -1))
    is_undefined = _isnan(x) | (_is_pole(x) & (x < 0))
    return select(is_undefined, math.nan, select(equal(x, 0), copysign(1, x), signs))


@_formula
def _rgamma(x: Value) -> Value:
    return select(_is_pole(x), 0, 1 / gamma(x))


@_formula
def _loggamma(x: Value) -> Value:
    return select(x < 0, math.nan, gammaln(x))


@_formula
def _beta(a: Value, b: Value) -> Value:
    signs = _gammasgn(a) * _gammasgn(b) * _gammasgn(a + b)
    return select(_isnan(signs), 1, signs) * exp(betaln(a, b))
