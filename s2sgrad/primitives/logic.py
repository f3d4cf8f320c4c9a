"""Comparisons, conditions, selection and bit operations."""

from collections.abc import Iterable, Sequence

import numpy as np

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.facts import Facts
from s2sgrad.ir.nodes import BOOL, FALSE, INT, TRUE, Const, DType, Op, Operand, Value, const, known
from s2sgrad.ir.primitive import Cotangents, Tangents
from s2sgrad.primitives.arithmetic import is_index, scale
from s2sgrad.primitives.elementwise import Elementwise


class Order(Elementwise):
    """On integers it holds where `sign * (y - x) - strict` is not negative."""

    def __init__(self, name: str, symbol: str, opposite: str) -> None:
        super().__init__(name, getattr(np, name), f"{{0}} {symbol} {{1}}", predicate=True)
        self.sign, self.strict, self.opposite = (-1, 1)["<" in symbol], "=" not in symbol, opposite

    def margin(self, op: Op) -> Affine:
        x, y = map(affine, op.operands)
        return (y - x) * self.sign - int(self.strict)

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        if not is_index(op):
            return None
        margin = self.margin(op)
        return TRUE if b.facts.proves(margin) else FALSE if b.facts.proves(-margin - 1) else None

    def implies(self, op: Op, holds: bool, facts: Facts) -> None:
        if is_index(op):
            facts.learn_nonnegative(self.margin(op) if holds else -self.margin(op) - 1)


class Equality(Elementwise):
    def __init__(self, name: str, symbol: str, opposite: str) -> None:
        super().__init__(name, getattr(np, name), f"{{0}} {symbol} {{1}}", predicate=True)
        self.when_equal, self.opposite = symbol == "==", opposite

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        if not is_index(op):
            return None
        gap = affine(x) - affine(y)
        if b.facts.proves(gap - 1) or b.facts.proves(-gap - 1):
            return const(not self.when_equal, BOOL)
        return const(self.when_equal, BOOL) if b.facts.equal(x, y) else None

    def implies(self, op: Op, holds: bool, facts: Facts) -> None:
        if not is_index(op):
            return
        difference = affine(op.operands[0]) - affine(op.operands[1])
        for gap in (difference, -difference):
            if holds == self.when_equal:
                facts.learn_nonnegative(gap)
            elif facts.proves(gap):
                facts.learn_nonnegative(gap - 1)


class Connective(Elementwise):
    """`and` or `or`. Either operand being `decisive` settles it."""

    def __init__(self, name: str, symbol: str, word: str, decisive: bool) -> None:
        array, scalar = f"{{0}} {symbol} {{1}}", f"{{0}} {word} {{1}}"
        super().__init__(name, getattr(np, name), array, scalar=scalar)
        self.decisive = decisive

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        for first, second in ((x, y), (y, x)):
            if isinstance(first, Const):
                return first if first.number == self.decisive else second
        return x if x is y else None

    def implies(self, op: Op, holds: bool, facts: Facts) -> None:
        if holds != self.decisive:
            for operand in op.operands:
                facts.learn(operand, holds)


class Not(Elementwise):
    def simplify(self, b: Builder, op: Op, x: Value) -> Value | None:
        if x.op is None:
            return None
        maker = x.op.primitive
        if maker is self:
            return x.op.operands[0]
        # With a NaN, `not x < y` is not `x >= y`.
        is_total = isinstance(maker, Order) and not x.op.operands[0].is_float
        if isinstance(maker, Equality | Order) and (is_total or isinstance(maker, Equality)):
            return b.emit(_COMPARISONS[maker.opposite], *x.op.operands)
        return None

    def implies(self, op: Op, holds: bool, facts: Facts) -> None:
        facts.learn(op.operands[0], not holds)


class Select(Elementwise):
    """select(condition, x, y). The side that is not taken contributes exactly 0."""

    needs_typed_constants = True

    def coerce(self, operands: Sequence[Operand]) -> list[Value]:
        return [*super().coerce(operands[:1]), *super().coerce(operands[1:])]

    def dtype(self, op: Op) -> DType:
        return op.operands[1].dtype

    def simplify(self, b: Builder, op: Op, condition: Value, x: Value, y: Value) -> Value | None:
        truth = b.facts.truth(condition)
        if truth is not None or x is y:
            return x if truth else y
        if x.dtype == BOOL and isinstance(x, Const):
            return condition | y if x.number else ~condition & y
        if x.dtype == BOOL and isinstance(y, Const):
            return ~condition | x if y.number else condition & x
        return None

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        dx, dy = (const(0, op.result.dtype) if each is None else each for each in tangents[1:])
        return self._spread(b, self(op.operands[0], dx, dy), op)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        condition, x, y = op.operands
        out.add(x, self(condition, cotangent, 0))
        out.add(y, self(condition, 0, cotangent))

    def alternatives(self, op: Op) -> Sequence[Value]:
        return op.operands[1:]


class Extreme(Elementwise):
    """NumPy's `maximum` or `minimum`: NaN wins, and a tie shares the derivative equally."""

    def __init__(self, name: str, builtin: str, beats: Order) -> None:
        def share(x: Value, y: Value) -> Value:
            half = const(0.5, x.dtype)
            return select(beats(x, y), const(1, x.dtype), select(equal(x, y), half, 0))

        super().__init__(
            name,
            getattr(np, name),
            f"np.{name}({{0}}, {{1}})",
            lambda x, y, z, dx: scale(share(x, y), dx),
            lambda x, y, z, dy: scale(share(y, x), dy),
        )
        self.builtin, self.sign = builtin, -beats.sign

    def simplify(self, b: Builder, op: Op, x: Value, y: Value) -> Value | None:
        for first, second in ((x, y), (y, x)):
            if is_index(op) and b.facts.proves((affine(first) - affine(second)) * self.sign):
                return first
        return x if x is y else None

    def bounds(self, op: Op, facts: Facts) -> Iterable[Affine]:
        return [(affine(op.result) - affine(each)) * self.sign for each in op.operands]

    def alternatives(self, op: Op) -> Sequence[Value]:
        return op.operands

    def template(self, op: Op, target: str) -> str:
        return f"{self.builtin}({{0}}, {{1}})" if is_index(op) else super().template(op, target)


class BitwiseAnd(Elementwise):
    def bounds(self, op: Op, facts: Facts) -> Iterable[Affine]:
        for mask in map(affine, op.operands):
            if facts.proves(mask):
                yield affine(op.result)
                yield mask - affine(op.result)


class Shift(Elementwise):
    """By a count within the width of the type: see `shifted`."""

    def never_raises(self, op: Op) -> bool:
        return known(op.operands[1]) is not None

    def template(self, op: Op, target: str) -> str:
        # Python's integers would not wrap.
        wraps = target == "numpy" and self is left_shift
        return "np.left_shift({0}, {1})" if wraps else super().template(op, target)

    def bounds(self, op: Op, facts: Facts) -> Iterable[Affine]:
        count = known(op.operands[1])
        if self is left_shift or count is None or not 0 <= count < 63 or op.result.dtype != INT:
            return ()
        rest = affine(op.operands[0]) - affine(op.result) * 2**count
        return rest, -rest + (2**count - 1)


less = Order("less", "<", "greater_equal")
less_equal = Order("less_equal", "<=", "greater")
greater = Order("greater", ">", "less_equal")
greater_equal = Order("greater_equal", ">=", "less")
equal = Equality("equal", "==", "not_equal")
not_equal = Equality("not_equal", "!=", "equal")
_COMPARISONS = {p.name: p for p in (less, less_equal, greater, greater_equal, equal, not_equal)}

logical_and = Connective("logical_and", "&", "and", decisive=False)
logical_or = Connective("logical_or", "|", "or", decisive=True)
logical_not = Not("logical_not", np.logical_not, "~{0}", scalar="not {0}")

select = Select("select", np.where, "np.where({0}, {1}, {2})", None, scalar="{1} if {0} else {2}")
maximum = Extreme("maximum", "max", greater)
minimum = Extreme("minimum", "min", less)

bitwise_and = BitwiseAnd("bitwise_and", np.bitwise_and, "{0} & {1}")
bitwise_or = Elementwise("bitwise_or", np.bitwise_or, "{0} | {1}")
bitwise_xor = Elementwise("bitwise_xor", np.bitwise_xor, "{0} ^ {1}")
invert = Elementwise("invert", np.invert, "~{0}")
left_shift = Shift("left_shift", np.left_shift, "{0} << {1}")
right_shift = Shift("right_shift", np.right_shift, "{0} >> {1}")


def shifted(shift: Shift, x: Value, count: Value) -> Value:
    """By any count. A processor would take it modulo the width."""
    last = 8 * x.dtype.itemsize - 1
    is_within = (count >= 0) & (count <= last)
    moved = shift(x, select(is_within, count, last))
    return moved if shift is right_shift and x.dtype.kind == "i" else select(is_within, moved, 0)


def all_of(conditions: Iterable[Value]) -> Value:
    holds: Value = TRUE
    for condition in conditions:
        holds &= condition
    return holds
