"""Hypergeometric functions and their special cases: orthogonal polynomials and some integrals."""

import math
from collections.abc import Callable

from s2sgrad.ir.nodes import Value
from s2sgrad.primitives.arithmetic import scale
from s2sgrad.primitives.functions import absolute, exp, sign
from s2sgrad.primitives.logic import maximum, select
from s2sgrad.primitives.special.base import Slope, Special

_FIXED = "parameters"

hyp0f1: Special = Special("hyp0f1", _FIXED, lambda b, x, y: hyp0f1(b + 1, x) / b, cost=500.0)
hyp1f1: Special = Special(
    "hyp1f1", *[_FIXED] * 2, lambda a, b, x, y: scale(a / b, hyp1f1(a + 1, b + 1, x)), cost=500.0
)
hyp2f1: Special = Special(
    "hyp2f1",
    *[_FIXED] * 3,
    lambda a, b, c, x, y: scale(a * b / c, hyp2f1(a + 1, b + 1, c + 1, x)),
    cost=500.0,
)


def _exprel_slope(x: Value, y: Value) -> Value:
    is_small = absolute(x) < 1
    far = select(is_small, 1, x)
    quotient = select(far > 0, y - (y - 1) / far, (exp(select(far > 0, 0, far)) - y) / far)
    return select(is_small, 0.5 * hyp1f1(2, 3, select(is_small, x, 0)), quotient)


exprel = Special("exprel", _exprel_slope, cost=30.0)
# In two halves, because exp(x) overflows a little before the quotient does.
expi = Special("expi", lambda x, y: exp(0.5 * x) / x * exp(0.5 * x))
exp1 = Special("exp1", lambda x, y: -exp(-x) / x)
# The usual quotients of elliptic integrals are 0 / 0 at m = 0.
ellipk = Special("ellipk", lambda m, y: math.pi / 8 * hyp2f1(1.5, 1.5, 2, m))
ellipe = Special("ellipe", lambda m, y: -math.pi / 8 * hyp2f1(0.5, 1.5, 2, m))


def _polynomial(name: str, slope: Slope, parameters: int = 0) -> Special:
    return Special(f"eval_{name}", "degree", *[_FIXED] * parameters, slope, has_degree=True)


def _below(function: Callable[..., Value], n: Value, *rest: Value | float) -> Value:
    """The polynomial of degree n - 1, or zero if there is none."""
    return select(n > 0, function(maximum(n - 1, 0), *rest), 0)


# SciPy continues these three to negative degrees by reflection.
legendre = _polynomial("legendre", lambda n, x, y: _below(gegenbauer, maximum(n, -n - 1), 1.5, x))
chebyt = _polynomial("chebyt", lambda n, x, y: absolute(n) * _below(chebyu, absolute(n), x))
chebyu: Special = _polynomial(
    "chebyu", lambda n, x, y: 2 * sign(n + 1) * _below(gegenbauer, absolute(n + 1) - 1, 2, x)
)
gegenbauer: Special = _polynomial(
    "gegenbauer", lambda n, a, x, y: 2 * a * _below(gegenbauer, n, a + 1, x), 1
)
jacobi: Special = _polynomial(
    "jacobi", lambda n, a, b, x, y: (n + a + b + 1) / 2 * _below(jacobi, n, a + 1, b + 1, x), 2
)
hermite: Special = _polynomial("hermite", lambda n, x, y: 2 * n * _below(hermite, n, x))
hermitenorm: Special = _polynomial("hermitenorm", lambda n, x, y: n * _below(hermitenorm, n, x))
laguerre = _polynomial("laguerre", lambda n, x, y: -_below(genlaguerre, n, 1, x))
genlaguerre: Special = _polynomial(
    "genlaguerre", lambda n, a, x, y: -_below(genlaguerre, n, a + 1, x), 1
)
POLYNOMIALS = (
    *(legendre, chebyt, chebyu, gegenbauer, jacobi),
    *(hermite, hermitenorm, laguerre, genlaguerre),
)
