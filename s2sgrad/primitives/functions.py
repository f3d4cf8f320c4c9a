"""Elementary functions. A rule takes the operands, the result and one tangent."""

import math
from collections.abc import Iterable

import numpy as np

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.facts import Facts
from s2sgrad.ir.nodes import FLOAT, INT, Op, Value, const, known
from s2sgrad.primitives.arithmetic import is_index, scale, unscale
from s2sgrad.primitives.elementwise import Elementwise, Partial
from s2sgrad.primitives.logic import equal, select
from s2sgrad.primitives.spelling import dtype_name, slots

# Up to here, repeated multiplication is faster than `pow` and about as accurate.
LARGEST_UNROLLED_POWER, LARGEST_HALF_POWER = 16, 5


def _numpy(
    name: str, *partials: Partial, math_name: str = "", cost: float = 20.0, predicate: bool = False
) -> Elementwise:
    """A NumPy ufunc, which compiled code takes from `math` if it has a name there."""
    ufunc = getattr(np, name)
    arguments = ", ".join(slots(range(ufunc.nin)))
    cpu = f"math.{math_name}({arguments})" if math_name else None
    source = f"np.{name}({arguments})"
    return Elementwise(name, ufunc, source, *partials, cpu=cpu, cost=cost, predicate=predicate)


class Absolute(Elementwise):
    def simplify(self, b: Builder, op: Op, x: Value) -> Value | None:
        return x if is_index(op) and b.facts.proves(affine(x)) else None

    def bounds(self, op: Op, facts: Facts) -> Iterable[Affine]:
        low, high = facts.interval(op.operands[0])
        if low == np.iinfo(INT).min:
            return ()
        return affine(op.result), -affine(op.result) + max(-low, high)


class Power(Elementwise):
    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        exponent = known(y)
        if exponent is None or not x.is_float:
            return None
        if abs(exponent) <= LARGEST_UNROLLED_POWER and exponent == int(exponent):
            return integer_power(x, exponent=int(exponent))
        if abs(exponent) < LARGEST_HALF_POWER and exponent % 1 == 0.5:
            return half_power(x, exponent=exponent)
        return None

    def evaluate(self, op: Op) -> Value:
        # An integer to a negative power lies behind a check that fails.
        is_unreached = not op.operands[0].is_float and known(op.operands[1]) < 0
        return op.operands[0] if is_unreached else super().evaluate(op)

    def never_raises(self, op: Op) -> bool:
        return op.operands[0].is_float

    def template(self, op: Op, target: str) -> str:
        if op.result.is_float:
            return "{0} ** {1}"
        return "wrapping_power({0}, {1})" if target == "cpu" else "np.power({0}, {1})"


class IntegerPower(Elementwise):
    """integer_power(x; exponent), for a float `x`."""

    def simplify(self, b: Builder, op: Op, x: Value) -> Value | None:
        return {0: const(1, x.dtype), 1: x}.get(op["exponent"])

    def template(self, op: Op, target: str) -> str:
        exponent = op["exponent"]
        if exponent > 0 or target == "numpy":
            return f"{{0}} ** {exponent}"
        # Numba raises for a negative power of zero.
        return f"{_one(op)} / {{0}}" + (f" ** {-exponent}" if exponent < -1 else "")


class HalfPower(Elementwise):
    """half_power(x; exponent), for an odd number of halves: a root and some products."""

    def simplify(self, b: Builder, op: Op, x: Value) -> Value | None:
        return sqrt(x) if op["exponent"] == 0.5 else None

    def template(self, op: Op, target: str) -> str:
        whole = int(abs(op["exponent"]))
        if target == "numpy":
            return f"{{0}} ** {op['exponent']}"
        power = " * ".join([*["{0}"] * whole, "math.sqrt({0})"])
        return power if op["exponent"] > 0 else f"{_one(op)} / ({power})"


class Logistic(Elementwise):
    def template(self, op: Op, target: str) -> str:
        if target == "numpy":
            return "special.expit({0})"
        return f"{_one(op)} / ({_one(op)} + math.exp(-{{0}}))"


def _one(op: Op) -> str:
    """Numba would widen a float32 beside a bare literal."""
    return "1.0" if op.result.dtype == FLOAT else f"{dtype_name(op.result.dtype)}(1.0)"


def _angle_slope(side: Value, y: Value, x: Value) -> Value:
    radius = hypot(y, x)
    return unscale(unscale(side, radius), radius)


def _share(x: Value, y: Value, log_base: float) -> Value:
    """base ** x / (base ** x + base ** y). Equal infinities share as any other tie does."""
    return expit(log_base * select(isinf(x) & equal(x, y), 0, x - y))


def _log_of_sum(name: str, log_base: float) -> Elementwise:
    return _numpy(
        name,
        lambda x, y, z, dx: scale(_share(x, y, log_base), dx),
        lambda x, y, z, dy: scale(_share(y, x, log_base), dy),
        cost=45.0,
    )


_LN2, _LN10 = math.log(2), math.log(10)

sign = _numpy("sign", cost=2.0)
floor = _numpy("floor", cost=1.0)
ceil = _numpy("ceil", cost=1.0)
trunc = _numpy("trunc", cost=1.0)
rint = _numpy("rint", cost=1.0)
isnan = _numpy("isnan", math_name="isnan", cost=1.0, predicate=True)
isinf = _numpy("isinf", math_name="isinf", cost=1.0, predicate=True)
isfinite = _numpy("isfinite", math_name="isfinite", cost=1.0, predicate=True)
absolute = Absolute("absolute", np.absolute, "abs({0})", lambda x, y, dx: scale(sign(x), dx))
copysign: Elementwise = Elementwise(
    "copysign",
    np.copysign,
    "np.copysign({0}, {1})",
    lambda x, y, z, dx: scale(sign(x) * copysign(1, y), dx),
    None,
    cpu="math.copysign({0}, {1})",
)
nextafter = Elementwise(
    "nextafter", np.nextafter, "np.nextafter({0}, {1})", lambda x, y, z, dx: dx, None, cost=5.0
)
fmod = _numpy("fmod", lambda x, y, z, dx: dx, lambda x, y, z, dy: -scale(rint((x - z) / y), dy))

power: Elementwise = Power(
    "power",
    np.power,
    "",
    lambda x, y, z, dx: scale(scale(y, power(x, y - 1)), dx),
    lambda x, y, z, dy: scale(scale(z, log(x)), dy),
    cost=50.0,
)
integer_power: Elementwise = IntegerPower(
    "integer_power",
    lambda x, exponent: x**exponent,
    "",
    lambda x, y, dx, exponent: scale(exponent * integer_power(x, exponent=exponent - 1), dx),
)
half_power: Elementwise = HalfPower(
    "half_power",
    lambda x, exponent: x**exponent,
    "",
    lambda x, y, dx, exponent: scale(exponent * half_power(x, exponent=exponent - 1), dx),
    cost=9.0,
)
sqrt = _numpy("sqrt", lambda x, y, dx: unscale(dx, 2 * y), math_name="sqrt", cost=6.0)
cbrt = _numpy("cbrt", lambda x, y, dx: unscale(dx, 3 * y * y))
hypot = _numpy(
    "hypot",
    lambda x, y, z, dx: scale(unscale(x, z), dx),
    lambda x, y, z, dy: scale(unscale(y, z), dy),
    math_name="hypot",
)

exp = _numpy("exp", lambda x, y, dx: scale(y, dx), math_name="exp")
exp2 = _numpy("exp2", lambda x, y, dx: scale(_LN2 * y, dx))
expm1 = _numpy("expm1", lambda x, y, dx: scale(exp(x), dx), math_name="expm1")
log: Elementwise = _numpy("log", lambda x, y, dx: unscale(dx, x), math_name="log")
log2 = _numpy("log2", lambda x, y, dx: unscale(dx, _LN2 * x), math_name="log2")
log10 = _numpy("log10", lambda x, y, dx: unscale(dx, x) / _LN10, math_name="log10")
log1p = _numpy("log1p", lambda x, y, dx: unscale(dx, 1 + x), math_name="log1p")
logaddexp = _log_of_sum("logaddexp", 1.0)
logaddexp2 = _log_of_sum("logaddexp2", _LN2)
# 1 - y would lose the slope where y rounds to 1.
expit: Elementwise = Logistic(
    "expit",
    lambda x: 1 / (1 + np.exp(-x)),
    "",
    lambda x, y, dx: scale(y * expit(-x), dx),
    cost=25.0,
)

sin = _numpy("sin", lambda x, y, dx: scale(cos(x), dx), math_name="sin")
cos: Elementwise = _numpy("cos", lambda x, y, dx: -scale(sin(x), dx), math_name="cos")
tan = _numpy("tan", lambda x, y, dx: scale(1 + y * y, dx), math_name="tan")
arcsin = _numpy("arcsin", lambda x, y, dx: unscale(dx, sqrt((1 - x) * (1 + x))), math_name="asin")
arccos = _numpy("arccos", lambda x, y, dx: -unscale(dx, sqrt((1 - x) * (1 + x))), math_name="acos")
arctan = _numpy("arctan", lambda x, y, dx: unscale(dx, 1 + x * x), math_name="atan")
arctan2 = _numpy(
    "arctan2",
    lambda y, x, z, dy: scale(_angle_slope(x, y, x), dy),
    lambda y, x, z, dx: -scale(_angle_slope(y, y, x), dx),
    math_name="atan2",
)

sinh = _numpy("sinh", lambda x, y, dx: scale(cosh(x), dx), math_name="sinh")
cosh: Elementwise = _numpy("cosh", lambda x, y, dx: scale(sinh(x), dx), math_name="cosh")
tanh = _numpy("tanh", lambda x, y, dx: scale(1 - y * y, dx), math_name="tanh")
arcsinh = _numpy("arcsinh", lambda x, y, dx: unscale(dx, hypot(x, 1)), math_name="asinh")
arccosh = _numpy(
    "arccosh", lambda x, y, dx: unscale(dx, sqrt(x - 1) * sqrt(x + 1)), math_name="acosh"
)
arctanh = _numpy("arctanh", lambda x, y, dx: unscale(dx, (1 - x) * (1 + x)), math_name="atanh")
