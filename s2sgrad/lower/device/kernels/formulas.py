"""Expands the scalar operations that CUDA's math library lacks into those that it has.

y = expit(x)        ->      y = 1 / (1 + exp(-x))
y = maximum(a, b)   ->      y = a if a >= b or a != a else b
"""

import math
from collections.abc import Callable
from typing import Any

from s2sgrad.ir.nodes import BOOL, FALSE, Function, Op, Value, const
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives import arithmetic, checks, functions, logic
from s2sgrad.primitives.arithmetic import wrapping_add, wrapping_subtract
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.functions import absolute, copysign, exp, floor, fmod, log, log1p, sqrt
from s2sgrad.primitives.logic import bitwise_and, bitwise_xor, equal, not_equal, select
from s2sgrad.primitives.special import gammas, hypergeometric, logarithms
from s2sgrad.primitives.special.gammas import betaln, gamma, gammaln


def expand_formulas(kernel: Function) -> Function:
    return _Expander().run(kernel)


class _Expander(Rewriter):
    def visit(self, op: Op) -> None:
        super().visit(op)
        # The builder may have folded the operation, or made it another.
        maker = self[op.result].op if isinstance(op.primitive, Elementwise) else None
        if maker is not None and (formula := _FORMULAS.get(maker.primitive)):
            self.bind(op.result, formula(*maker.operands, **maker.attributes))


# Arithmetic


def _isnan(x: Value) -> Value:
    return not_equal(x, x)


def _isinf(x: Value) -> Value:
    return equal(absolute(x), math.inf)


def _maximum(x: Value, y: Value) -> Value:
    return x | y if x.dtype == BOOL else select((x >= y) | _is_missing(x), x, y)


def _minimum(x: Value, y: Value) -> Value:
    return x & y if x.dtype == BOOL else select((x <= y) | _is_missing(x), x, y)


def _is_missing(x: Value) -> Value:
    return _isnan(x) if x.is_float else FALSE


def _sign(x: Value) -> Value:
    zero = select(_is_missing(x), x, 0)
    return select(x > 0, const(1, x.dtype), select(x < 0, const(-1, x.dtype), zero))


def _floored(x: Value, y: Value) -> tuple[Value, Value]:
    """NumPy's `divmod`: the remainder is exact, and has the sign of `y`."""
    rest = fmod(x, y)
    is_past = not_equal(rest, 0) & not_equal(y < 0, rest < 0)
    ratio = (x - rest) / y - select(is_past, const(1, x.dtype), 0)
    whole = select(ratio - floor(ratio) > 0.5, floor(ratio) + 1, floor(ratio))
    quotient = select(equal(y, 0), x / y, select(equal(ratio, 0), copysign(0, x / y), whole))
    return quotient, select(equal(rest, 0), copysign(0, y), select(is_past, rest + y, rest))


def _integer_power(x: Value, exponent: int) -> Value:
    if exponent < 2:
        return x if exponent == 1 else 1 / _integer_power(x, -exponent)
    half = _integer_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _half_power(x: Value, exponent: float) -> Value:
    whole = int(abs(exponent))
    power = _integer_power(x, whole) * sqrt(x) if whole else sqrt(x)
    return power if exponent > 0 else 1 / power


def _sum_fits(x: Value, y: Value) -> Value:
    total = wrapping_add(x, y)
    return bitwise_and(bitwise_xor(x, total), bitwise_xor(y, total)) >= 0


def _difference_fits(x: Value, y: Value) -> Value:
    return bitwise_and(bitwise_xor(x, y), bitwise_xor(x, wrapping_subtract(x, y))) >= 0


# Exponentials and logarithms


def _log_of_sum(x: Value, y: Value, power: Any, log_base: float) -> Value:
    apart = _maximum(x, y) + log1p(power(-absolute(x - y))) * (1 / log_base)
    return select(equal(x, y), x + math.log(2) / log_base, apart)


def _logit(x: Value) -> Value:
    centred = 2 * (x - 0.5)
    return select(absolute(centred) > 0.3, log(x / (1 - x)), log1p(centred) - log1p(-centred))


def _exprel(x: Value) -> Value:
    return select(absolute(x) < 1e-16, 1, select(equal(x, math.inf), x, functions.expm1(x) / x))


def _xlogy(x: Value, y: Value) -> Value:
    return select(equal(x, 0) & ~_isnan(y), 0, x * log(y))


def _xlog1py(x: Value, y: Value) -> Value:
    return select(equal(x, 0) & ~_isnan(y), 0, x * log1p(y))


def _rel_entr(x: Value, y: Value) -> Value:
    ratio = x / y
    near, far = log1p((x - y) / y), log(x) - log(y)
    inside = x * select((ratio > 0.5) & (ratio < 2), near, far)
    outside = select(equal(x, 0) & (y >= 0), const(0, x.dtype), math.inf)
    return select(((x > 0) & (y > 0)) | _isnan(x) | _isnan(y), inside, outside)


def _kl_div(x: Value, y: Value) -> Value:
    entropy = _rel_entr(x, y)
    return select(equal(entropy, math.inf), entropy, entropy - x + y)


# The gamma family


def _is_pole(x: Value) -> Value:
    return (x <= 0) & equal(x, floor(x))


def _gammasgn(x: Value) -> Value:
    one = const(1, x.dtype)
    signs = select(x > 0, one, select(equal(fmod(floor(x), 2), 0), one, -1))
    is_undefined = _isnan(x) | (_is_pole(x) & (x < 0))
    return select(is_undefined, math.nan, select(equal(x, 0), copysign(1, x), signs))


def _beta(a: Value, b: Value) -> Value:
    signs = _gammasgn(a) * _gammasgn(b) * _gammasgn(a + b)
    return select(_isnan(signs), 1, signs) * exp(betaln(a, b))


_FORMULAS: dict[Primitive, Callable[..., Value]] = {
    arithmetic.floor_divide: lambda x, y: _floored(x, y)[0] if x.is_float else x // y,
    arithmetic.remainder: lambda x, y: _floored(x, y)[1] if x.is_float else x % y,
    arithmetic.scale: lambda x, y: select(equal(x, 0) | equal(y, 0), 0, x * y),
    arithmetic.unscale: lambda x, y: select(equal(x, 0) | _isinf(y), 0, x / y),
    checks.difference_fits: _difference_fits,
    checks.sum_fits: _sum_fits,
    functions.expit: lambda x: 1 / (1 + exp(-x)),
    functions.half_power: _half_power,
    functions.integer_power: _integer_power,
    functions.isfinite: lambda x: absolute(x) < math.inf,
    functions.isinf: _isinf,
    functions.isnan: _isnan,
    functions.logaddexp2: lambda x, y: _log_of_sum(x, y, functions.exp2, math.log(2)),
    functions.logaddexp: lambda x, y: _log_of_sum(x, y, exp, 1.0),
    functions.sign: _sign,
    gammas.beta: _beta,
    gammas.gammasgn: _gammasgn,
    gammas.loggamma: lambda x: select(x < 0, math.nan, gammaln(x)),
    gammas.rgamma: lambda x: select(_is_pole(x), 0, 1 / gamma(x)),
    hypergeometric.exprel: _exprel,
    logarithms.beta_kernel: lambda x, a, b, c: exp(_xlogy(a, x) + _xlog1py(b, -x) + c),
    logarithms.entr: lambda x: select(x < 0, -math.inf, -_xlogy(x, x)),
    logarithms.gamma_kernel: lambda x, a, c: exp(_xlogy(a, x) + c),
    logarithms.kl_div: _kl_div,
    logarithms.log_expit: lambda x: select(x < 0, x, 0) - log1p(exp(-absolute(x))),
    logarithms.logit: _logit,
    logarithms.rel_entr: _rel_entr,
    logarithms.xlog1py: _xlog1py,
    logarithms.xlogy: _xlogy,
    logic.maximum: _maximum,
    logic.minimum: _minimum,
}
