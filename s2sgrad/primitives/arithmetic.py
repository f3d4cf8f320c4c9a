"""Sums, products, quotients and conversions, with their algebra on floats and on indices."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.facts import INT_MAX, INT_MIN, Facts
from s2sgrad.ir.nodes import BOOL, INT, Const, DType, Op, Value, const, known
from s2sgrad.ir.primitive import Cotangents, Tangents
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.spelling import dtype_name


def is_index(op: Op) -> bool:
    """Whether the operands are 64-bit integer scalars, whose arithmetic never overflows."""
    if op.operands and op.operands[0].dtype != INT:
        return False
    return all(each.dtype == INT and not each.shape for each in op.operands)


def _negated(value: Value) -> Value | None:
    maker = value.made_by(negative)
    return None if maker is None else maker.operands[0]


class Linear(Elementwise):
    """An operation that is affine on indices, and linear on tangents."""

    def fold(self, b: Builder, op: Op) -> Value | None:
        form = self.affine(op)
        if form is None:
            return super().fold(b, op)
        if not form.terms:
            # One that is out of range lies behind a check that fails.
            return const(min(max(form.constant, INT_MIN), INT_MAX))
        if (whole := _rejoined(form)) is not None:
            return b.integer(whole)
        atom, factor = form.terms[0]
        if len(form.terms) == 1 and (factor, form.constant) == (1, 0):
            return atom
        # Cancellation leaves less to compute: `(n - 1) + 2` is `n + 1`.
        first, last = op.operands[0], op.operands[-1]
        shifts = isinstance(last, Const) and self is not multiply
        if shifts and affine(first).constant and any(factor > 0 for _, factor in form.terms):
            return b.integer(form - form.constant) + form.constant
        if len(form.terms) < max(len(affine(each).terms) for each in op.operands):
            return b.integer(form)
        if shifts and INT_MIN < known(last) < 0:
            return b.emit(subtract if self is add else add, first, -known(last))
        return None


def _rejoined(form: Affine) -> Affine | None:
    """The form with `x` for `x // n * n + x % n`, if it holds that."""
    for rest, factor in form.terms:
        if (split := rest.made_by(remainder)) is None:
            continue
        whole, n = split.operands
        for atom, weight in form.terms:
            product = atom.made_by(multiply)
            parts = [x for x in product.operands if x is not n] if product else [atom]
            division = parts[0].made_by(floor_divide) if len(parts) == 1 else None
            size = 1 if product else known(n)
            if (
                division
                and division.operands == split.operands
                and size
                and weight == factor * size
            ):
                return form - Affine(((atom, weight),)) + (affine(whole) - affine(rest)) * factor
    return None


class Add(Linear):
    def affine(self, op: Op) -> Affine | None:
        return affine(op.operands[0]) + affine(op.operands[1]) if is_index(op) else None

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        for first, second in ((x, y), (y, x)):
            if known(second) == 0 and _absorbs_zero(b, first):
                return first
            if (positive := _negated(second)) is not None:
                return first - positive
        return 2 * x if x is y and x.is_float else None

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        for operand in op.operands:
            out.add(operand, cotangent)


def _absorbs_zero(b: Builder, x: Value) -> bool:
    """`-0.0 + 0.0` is `0.0`, which `atan2` and `1 / x` can tell in the user's own values."""
    product = x.made_by(multiply)
    is_square = product is not None and product.operands[0] is product.operands[1]
    return b.origin.derived or not x.is_float or is_square


class Subtract(Linear):
    def affine(self, op: Op) -> Affine | None:
        return affine(op.operands[0]) - affine(op.operands[1]) if is_index(op) else None

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        if y is const(0, y.dtype):
            return x
        if known(x) == 0 and b.origin.derived:
            return -y
        positive = _negated(y)
        return None if positive is None else x + positive

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], cotangent)
        out.add(op.operands[1], -cotangent)


class Negative(Linear):
    def affine(self, op: Op) -> Affine | None:
        return -affine(op.operands[0]) if is_index(op) else None

    def simplify(self, b: Builder, op: Op, x: Value) -> Value | None:
        return _negated(x)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], -cotangent)


class Product(Elementwise):
    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        for factor, other in ((x, y), (y, x)):
            if known(factor) == 1:
                return other
            if known(factor) == -1:
                return -other
            # Signs move outwards, where a sum absorbs them.
            if b.origin.derived and (positive := _negated(factor)) is not None:
                return -(self(positive, y) if factor is x else self(x, positive))
        return None

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        x, y = op.operands
        factor, linear = (y, x) if out.is_linear(x) else (x, y)
        out.add(linear, scale(factor, cotangent))


class Multiply(Product, Linear):
    def affine(self, op: Op) -> Affine | None:
        for factor, other in (op.operands, op.operands[::-1]):
            if is_index(op) and isinstance(factor, Const):
                return affine(other) * int(factor.number)
        return None

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        inner = y.made_by(self)
        merges = b.origin.derived and inner is not None and isinstance(x, Const)
        if merges and inner is not None and isinstance(inner.operands[0], Const):
            merged = x * inner.operands[0]
            if _is_ordinary(merged):
                return merged * inner.operands[1]
        return super().simplify(b, op, x, y)

    def bounds(self, op: Op, facts: Facts) -> Iterable[Affine]:
        first, second = (facts.interval(each) for each in op.operands)
        corners = [a * b for a in first for b in second]
        return affine(op.result) - min(corners), -affine(op.result) + max(corners)


class Scale(Product):
    """A product that is zero if either factor is, even beside inf or NaN: it scales tangents."""

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        for factor, other in ((x, y), (y, x)):
            if known(factor) == 0:
                return const(0, x.dtype)
            if _is_ordinary(factor):
                return factor * other
        return super().simplify(b, op, x, y)


def _is_ordinary(value: Value) -> bool:
    return isinstance(value, Const) and value.number != 0 and math.isfinite(value.number)


class Divide(Elementwise):
    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        if known(y) == 1:
            return x
        positive = _negated(x) if b.origin.derived else None
        return None if positive is None else -self(positive, y)

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        # (dx - z dy) / y: one division, and no y ** 2 to overflow or underflow.
        dx, dy = (const(0, op.result.dtype) if each is None else each for each in tangents)
        return self._spread(b, unscale(dx - scale(op.result, dy), op.operands[1]), op)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], unscale(cotangent, op.operands[1]))


class Unscale(Divide):
    """`scale(x, 1 / y)`, without forming the reciprocal."""

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        if known(x) == 0:
            return x
        return x / y if _is_ordinary(y) or _is_ordinary(x) else super().simplify(b, op, x, y)


class Floored(Elementwise):
    """`//` and `%`, which round down."""

    def never_raises(self, op: Op) -> bool:
        return op.operands[1].is_float or bool(known(op.operands[1]))

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        if not is_index(op):
            return None
        if known(y) == 1:
            return x if self is floor_divide else const(0)
        for turns in (0, -1, 1):
            rest = affine(x) - affine(y) * turns
            if b.facts.proves(rest) and b.facts.proves(affine(y) - rest - 1):
                return const(turns) if self is floor_divide else b.integer(rest)
        return None

    def bounds(self, op: Op, facts: Facts) -> Iterable[Affine]:
        (x, y), result = map(affine, op.operands), affine(op.result)
        if not facts.proves(y - 1):
            return ()
        if self is remainder:
            return result, y - result - 1
        if not y.terms:
            rest = x - result * y.constant
            return rest, -rest + (y.constant - 1)
        return (result, x - result) if facts.proves(x) else ()


class Convert(Elementwise):
    """convert(x; dtype). Floats are truncated towards zero."""

    def dtype(self, op: Op) -> DType:
        dtype: DType = op["dtype"]
        return dtype

    def simplify(self, b: Builder, op: Op, x: Value) -> Value | None:
        if x.dtype == op["dtype"]:
            return x
        inner = x.made_by(self)
        if inner is not None and _is_exact(inner.operands[0].dtype, x.dtype):
            return self(inner.operands[0], dtype=op["dtype"])
        return None

    def never_raises(self, op: Op) -> bool:
        return op["dtype"].kind == "f" or not op.operands[0].is_float

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], self(cotangent, dtype=op.operands[0].dtype))

    def bounds(self, op: Op, facts: Facts) -> Iterable[Affine]:
        source = op.operands[0].dtype
        if source.kind == "f" or source.itemsize == 8:
            return ()
        low, high = (0, 1) if source == BOOL else (np.iinfo(source).min, np.iinfo(source).max)
        return affine(op.result) - int(low), -affine(op.result) + min(int(high), INT_MAX)

    def spell(self, op: Op, target: str) -> str:
        name, (x,) = dtype_name(op["dtype"]), op.operands
        if x.rank:
            return f"{{0}}.astype({name})"
        if op["dtype"] == BOOL:
            return "{0} != 0"
        if op["dtype"].kind in "iu" and op["dtype"] != INT:
            # Through 64 bits, so that a value out of range wraps on every target.
            return f"{name}(np.int64({{0}}))" if op["dtype"].itemsize < 8 else f"{name}({{0}})"
        return f"{name}({{0}})"


def _is_exact(source: DType, target: DType) -> bool:
    narrow = source.kind in "bf" or target.kind != "f"
    return narrow and bool(np.can_cast(source, target))


def _guarded_product(x: Any, y: Any) -> Any:
    return 0 if x == 0 or y == 0 else x * y


def _guarded_quotient(x: Any, y: Any) -> Any:
    return 0 if x == 0 or np.isinf(y) else x / y


_PRODUCT_RULE = (lambda x, y, z, dx: scale(y, dx), lambda x, y, z, dy: scale(x, dy))

add = Add("add", np.add, "{0} + {1}", lambda x, y, z, dx: dx, lambda x, y, z, dy: dy)
subtract = Subtract(
    "subtract", np.subtract, "{0} - {1}", lambda x, y, z, dx: dx, lambda x, y, z, dy: -dy
)
negative = Negative("negative", np.negative, "-{0}", lambda x, y, dx: -dx, cost=0.0)
multiply = Multiply("multiply", np.multiply, "{0} * {1}", *_PRODUCT_RULE)
scale: Elementwise = Scale("scale", _guarded_product, "scale({0}, {1})", *_PRODUCT_RULE)
divide = Divide("divide", np.divide, "{0} / {1}", None, None, cost=5.0)
unscale = Unscale("unscale", _guarded_quotient, "unscale({0}, {1})", None, None, cost=5.0)
floor_divide = Floored("floor_divide", np.floor_divide, "{0} // {1}", cost=8.0)
remainder = Floored(
    "remainder",
    np.remainder,
    "{0} % {1}",
    lambda x, y, z, dx: dx,
    lambda x, y, z, dy: -scale(x // y, dy),
    cost=8.0,
)
convert: Elementwise = Convert(
    "convert", lambda x, dtype: x, "", lambda x, y, dx, dtype: convert(dx, dtype=dtype)
)
stop_gradient = Elementwise("stop_gradient", lambda x: x, "{0}", cost=0.0)
# It rounds a product before it adds it, as Python does.
unfused_add = Elementwise("unfused_add", np.add, "{0} + {1}", cpu="unfused_add({0}, {1})")


class Wrapping(Elementwise):
    """NumPy's integers wrap around. Neither our reasoning about indices nor Numba's `+` does."""

    def __init__(self, name: str, symbol: str) -> None:
        scalar, cpu = f"np.{name}({{0}}, {{1}})", f"wrapping_{name}({{0}}, {{1}})"
        source = f"{{0}} {symbol} {{1}}"
        super().__init__(f"wrapping_{name}", getattr(np, name), source, scalar=scalar, cpu=cpu)

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        for operand, other in ((y, x),) if self is wrapping_subtract else ((y, x), (x, y)):
            if known(operand) == int(self is wrapping_multiply):
                return other
            if known(operand) == 0:
                return operand
        is_sum = self is not wrapping_multiply and is_index(op)
        if is_sum and all(abs(end) < 2**62 for each in (x, y) for end in b.facts.interval(each)):
            return x + y if self is wrapping_add else x - y
        return None


wrapping_add = Wrapping("add", "+")
wrapping_subtract = Wrapping("subtract", "-")
wrapping_multiply = Wrapping("multiply", "*")
