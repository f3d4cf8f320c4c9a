"""Positions in sorted order, where NaN comes last. None of these has a derivative."""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FALSE, FLOAT, INT, ZERO, Op, Value
from s2sgrad.ir.primitive import Indices, Primitive, Read, Signature
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.functions import ceil, isnan, log2
from s2sgrad.primitives.logic import minimum, select

SHORT_TABLE = 8  # Up to here, bisection is as quick as a guess.
LARGEST_GUESS = 2.0**48


def _precedes(x: Value, y: Value) -> Value:
    return (x < y) | (isnan(y) & ~isnan(x)) if x.is_float else x < y


class Argsort(Primitive):
    """argsort(array; axis). Equal elements keep their order."""

    differentiable = False
    cost = 64.0

    def infer(self, op: Op) -> Signature:
        return INT, op.operands[0].shape

    def spell(self, op: Op, target: str) -> str:
        if target == "cpu":
            return f"stable_argsort({{0}}, {op['axis']})"
        return f"np.argsort({{0}}, {op['axis']}, stable=True)"


class Ranked(Primitive):
    """ranked(array, ranks; axis): `argsort` taken at `ranks`, in linear time if they are few."""

    differentiable = False
    cost = 16.0

    def infer(self, op: Op) -> Signature:
        return INT, op.operands[1].shape

    def spell(self, op: Op, target: str) -> str:
        axis = op["axis"]
        if target == "cpu":
            return f"ranked({{0}}, {{1}}, {axis})"
        return f"np.take_along_axis(np.argsort({{0}}, {axis}, stable=True), {{1}}, {axis})"


class Search(Primitive):
    """search(table, values; side): where each value would go in the sorted vector `table`."""

    differentiable = False
    fusible = True
    cost = 32.0

    def infer(self, op: Op) -> Signature:
        return INT, op.operands[1].shape

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        table, values = op.operands
        value, (size,) = read(values, indices) if values.rank else values, table.shape

        def is_later(position: Value) -> Value:
            entry = read(table, [position])
            return _precedes(entry, value) if op["side"] == "left" else ~_precedes(value, entry)

        # Each step halves the places that are left, with no branch to mispredict.
        def step(_: Value, first: Value, places: Value) -> list[Value]:
            half = places // 2
            following = select(is_later(first + half - 1), first + half, first)
            return [following.called("first"), places - half]

        def bisected() -> list[Value]:
            steps = convert(ceil(log2(convert(size + 1, dtype=FLOAT))), dtype=INT)
            return b.loop(steps, [ZERO, size + 1], step, "k")[:1]

        def guessed() -> list[Value]:
            """On an even grid, one proportion gives the place."""
            low, high, last = read(table, [ZERO]), read(table, [size - 1]), size - 2
            cell = (value - low) * (convert(size - 1, dtype=value.dtype) / (high - low))
            is_inside = (cell >= 0) & (cell < LARGEST_GUESS)
            below = minimum(convert(select(is_inside, cell, 0), dtype=INT), last)
            is_right = is_later(below) & ~is_later(below + 1)
            return b.branch(is_right, lambda: [below + 1], bisected)

        return b.branch(size > SHORT_TABLE if value.is_float else FALSE, guessed, bisected)[0]

    def spell(self, op: Op, target: str) -> str:
        return f"np.searchsorted({{0}}, {{1}}, {op['side']!r})"


argsort = Argsort("argsort")
ranked = Ranked("ranked")
search = Search("search")
