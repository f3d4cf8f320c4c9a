"""The same elements, moved along an axis. Readers find each where it was, so nothing is copied."""

from collections.abc import Sequence

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import TRUE, ZERO, Op, Value
from s2sgrad.ir.primitive import Cotangents, Indices, Read, Signature
from s2sgrad.primitives.checks import wrap
from s2sgrad.primitives.layout import LinearInArray, Rearrangement
from s2sgrad.primitives.logic import select


class Roll(Rearrangement):
    """roll(array, shift, size; axis), for a shift from 0 to the size of that axis."""

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def simplify(self, b: Builder, op: Op, array: Value) -> Value | None:
        return array if op.operands[1] in (ZERO, op.operands[2]) else None

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        array, shift, size = op.operands
        out.add(array, self(cotangent, size - shift, size, **op.attributes))

    def source(self, op: Op, axis: int, position: Value) -> Value:
        """Where along an axis the operand has what the result has at `position`."""
        return wrap(position - op.operands[1], op.operands[2]) if axis == op["axis"] else position

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        return read(op.operands[0], [self.source(op, *pair) for pair in enumerate(indices)])

    def spell(self, op: Op, target: str) -> str:
        return f"np.roll({{0}}, {{1}}, {op['axis']})"


class Pad(LinearInArray):
    """pad(array, when, *starts, *sizes): zeros, with the array in them if `when` holds.

    The array is not empty. Only lowering makes one, and expands it again.
    """

    is_view = True
    fusible = True
    cost = 0.0

    def geometry(self, op: Op) -> tuple[Sequence[Value], Sequence[Value]]:
        rank = op.operands[0].rank
        return op.operands[2 : 2 + rank], op.operands[2 + rank :]

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, self.geometry(op)[1]

    def fold(self, b: Builder, op: Op) -> Value | None:
        array, when = op.operands[:2]
        if not array.rank:
            return select(when, array, 0)
        is_whole = when is TRUE and not any(self.is_padded(op, k) for k in range(array.rank))
        return array if is_whole else None

    def is_padded(self, op: Op, axis: int) -> bool:
        return self.geometry(op)[1][axis] is not op.operands[0].shape[axis]

    def source(self, op: Op, axis: int, position: Value) -> tuple[Value, Value]:
        """The operand's nearest position along an axis, and whether it is that very one."""
        if not self.is_padded(op, axis):
            return position, TRUE
        at, length = position - self.geometry(op)[0][axis], op.operands[0].shape[axis]
        below, above = at >= 0, at < length
        return select(below, select(above, at, length - 1), ZERO), below & above

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        places, when = list[Value](), op.operands[1]
        for axis, position in enumerate(indices):
            place, is_inside = self.source(op, axis, position)
            places, when = [*places, place], when & is_inside
        return select(when, read(op.operands[0], places), 0)


roll = Roll("roll")
pad = Pad("pad")
