"""Bessel functions. A slope is a sum of the neighbouring orders, so none divides by zero at 0."""

from s2sgrad.ir.nodes import Value, known
from s2sgrad.primitives.arithmetic import add
from s2sgrad.primitives.functions import absolute, sign
from s2sgrad.primitives.logic import maximum, select
from s2sgrad.primitives.special.base import Special


def _shifted(v: Value, step: int) -> Value:
    """`v + step`, merged with an earlier step so that higher derivatives share their orders."""
    earlier = v.made_by(add)
    if earlier is not None and earlier.origin.derived and known(earlier.operands[1]) is not None:
        v, step = earlier.operands[0], step + known(earlier.operands[1])
    return v + step if step else v


def _neighbours(function: Special, v: Value, x: Value, sign_above: int) -> Value:
    return 0.5 * function(_shifted(v, -1), x) + 0.5 * sign_above * function(_shifted(v, 1), x)


def _i1e_slope(x: Value, y: Value) -> Value:
    # SciPy's `ive` gives up on large arguments, where the quotient is safe.
    is_small = absolute(x) < 1
    near = 0.5 * (i0e(x) + ive(2, select(is_small, x, 0)))
    return select(is_small, near, i0e(x) - y / select(is_small, 1, x)) - sign(x) * y


def _spherical(name: str) -> Special:
    def slope(n: Value, x: Value, y: Value) -> Value:
        below = select(n > 0, n * primitive(maximum(n - 1, 0), x), 0)
        return (below - (n + 1) * primitive(n + 1, x)) / (2 * n + 1)

    primitive: Special = Special(name, "order", slope, has_degree=True, cost=200.0)
    return primitive


j0 = Special("j0", lambda x, y: -j1(x))
j1: Special = Special("j1", lambda x, y: 0.5 * (j0(x) - jv(2, x)))
y0 = Special("y0", lambda x, y: -y1(x))
y1: Special = Special("y1", lambda x, y: y0(x) - y / x)
i0 = Special("i0", lambda x, y: i1(x))
i1: Special = Special("i1", lambda x, y: 0.5 * i0(x) + 0.5 * iv(2, x))
k0 = Special("k0", lambda x, y: -k1(x))
k1: Special = Special("k1", lambda x, y: -k0(x) - y / x)
i0e = Special("i0e", lambda x, y: i1e(x) - sign(x) * y)
i1e: Special = Special("i1e", _i1e_slope)
k0e = Special("k0e", lambda x, y: y - k1e(x))
k1e: Special = Special("k1e", lambda x, y: y - k0e(x) - y / x)

jv: Special = Special("jv", "order", lambda v, x, y: _neighbours(jv, v, x, -1), cost=500.0)
yv: Special = Special("yv", "order", lambda v, x, y: _neighbours(yv, v, x, -1), cost=500.0)
iv: Special = Special("iv", "order", lambda v, x, y: _neighbours(iv, v, x, 1), cost=500.0)
kv: Special = Special("kv", "order", lambda v, x, y: -_neighbours(kv, v, x, 1), cost=500.0)
ive: Special = Special(
    "ive", "order", lambda v, x, y: _neighbours(ive, v, x, 1) - sign(x) * y, cost=500.0
)
kve: Special = Special("kve", "order", lambda v, x, y: y - _neighbours(kve, v, x, 1), cost=500.0)

# For x >= 0.
spherical_jn, spherical_yn = _spherical("spherical_jn"), _spherical("spherical_yn")
