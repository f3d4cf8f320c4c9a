"""The error function, the normal distribution, and their relatives."""

import math

from s2sgrad.ir.nodes import Value
from s2sgrad.primitives.arithmetic import scale
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.functions import absolute, exp
from s2sgrad.primitives.logic import select
from s2sgrad.primitives.special.base import Special

_ERF_SLOPE, _ROOT_2PI = 2 / math.sqrt(math.pi), math.sqrt(2 * math.pi)
# From here on, six terms of the asymptotic series are exact to rounding.
_FAR = 50.0


def _from_math(name: str, sign: int) -> Elementwise:
    """`math.erf` or `erfc`. Unlike a `Special` it keeps float32, as neural networks need."""
    return Elementwise(
        name,
        getattr(math, name),
        f"special.{name}({{0}})",
        lambda x, y, dx: scale(sign * _ERF_SLOPE * exp(-(x * x)), dx),
        cpu=f"math.{name}({{0}})",
        cost=40.0,
    )


def _less_one(product: Value, x: Value, is_far: Value, sign: int) -> Value:
    """`product - 1`, where that cancels to the sum of (2k - 1)!! (sign / 2x^2)^k over k >= 1."""
    far = select(is_far, x, _FAR)
    ratio = sign / 2 / far / far
    series = 11 * ratio
    for odd in (9, 7, 5, 3, 1):
        series = odd * ratio * (1 + series)
    return select(is_far, series, product - 1)


def _log_ndtr_slope(x: Value, y: Value) -> Value:
    # Far to the left, the logarithms of the density and of the distribution cancel.
    is_left = x < 0
    left = 2 / _ROOT_2PI / erfcx(select(is_left, -math.sqrt(0.5) * x, 0))
    return select(is_left, left, exp(-0.5 * x * x - select(is_left, 0, y)) / _ROOT_2PI)


def _owens_t_in_h(h: Value, a: Value, y: Value) -> Value:
    return -0.5 / _ROOT_2PI * exp(-0.5 * h * h) * erf(math.sqrt(0.5) * scale(a, h))


def _owens_t_in_a(h: Value, a: Value, y: Value) -> Value:
    product = scale(a, h)
    return exp(-0.5 * (h * h + product * product)) / (2 * math.pi * (1 + a * a))


erf, erfc = _from_math("erf", 1), _from_math("erfc", -1)
erfi = Special("erfi", lambda x, y: _ERF_SLOPE * exp(x * x))
erfcx = Special(
    "erfcx", lambda x, y: _ERF_SLOPE * _less_one(math.sqrt(math.pi) * x * y, x, x > _FAR, -1)
)
dawsn = Special("dawsn", lambda x, y: -_less_one(2 * x * y, x, absolute(x) > _FAR, 1))
erfinv = Special("erfinv", lambda x, y: exp(y * y) / _ERF_SLOPE)
erfcinv = Special("erfcinv", lambda x, y: -exp(y * y) / _ERF_SLOPE)

ndtr = Special("ndtr", lambda x, y: exp(-0.5 * x * x) / _ROOT_2PI, cost=40.0)
log_ndtr = Special("log_ndtr", _log_ndtr_slope)
ndtri = Special("ndtri", lambda x, y: _ROOT_2PI * exp(0.5 * y * y))
owens_t = Special("owens_t", _owens_t_in_h, _owens_t_in_a, cost=200.0)
