"""Reading and writing at arrays of positions, which are in bounds and not negative.

`axes` lists the axes that have an index: a scalar, or an array of the one shape that all share.
That shape stands where NumPy puts it: in place of adjacent axes, and otherwise first.
"""

from collections.abc import Sequence

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import INT, Op, Value, const
from s2sgrad.ir.primitive import Cotangents, Indices, Primitive, Read, Signature, Tangents
from s2sgrad.primitives.creation import element_count, empty, full, iota, uniform, zeros_like
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.logic import equal, select


def index_shape(indices: Sequence[Value]) -> tuple[Value, ...]:
    return next((each.shape for each in indices if each.rank), ())


def leading_axes(axes: Sequence[int]) -> int:
    """How many axes without an index come before the shape of the indices."""
    return axes[0] if axes[-1] - axes[0] + 1 == len(axes) else 0


class Picking(Primitive):
    first_index = 1

    def indices(self, op: Op) -> list[Value]:
        return op.operands[self.first_index :]

    def picked_shape(self, op: Op) -> list[Value]:
        rest = [size for k, size in enumerate(op.operands[0].shape) if k not in op["axes"]]
        lead = leading_axes(op["axes"])
        return [*rest[:lead], *index_shape(self.indices(op)), *rest[lead:]]

    def locate(self, op: Op, position: Indices, read: Read) -> list[Value]:
        """Where an element of the picked part lies in the whole array."""
        start = leading_axes(op["axes"])
        stop = start + len(index_shape(self.indices(op)))
        picked = [read(x, position[start:stop]) if x.rank else x for x in self.indices(op)]
        found, rest = (
            dict(zip(op["axes"], picked, strict=True)),
            iter([*position[:start], *position[stop:]]),
        )
        return [found[k] if k in found else next(rest) for k in range(op.operands[0].rank)]

    def subscript(self, op: Op) -> str:
        slots = {axis: f"{{{slot}}}" for slot, axis in enumerate(op["axes"], self.first_index)}
        return ", ".join(slots.get(axis, ":") for axis in range(op["axes"][-1] + 1))


class Gather(Picking):
    """gather(array, *indices; axes)"""

    fusible = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, self.picked_shape(op)

    def fold(self, b: Builder, op: Op) -> Value | None:
        filling = uniform(op.operands[0])
        return None if filling.rank else b.emit(full, filling, *self.picked_shape(op))

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        return self(tangents[0], *self.indices(op), **op.attributes)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        indices = self.indices(op)
        out.amend(
            op.operands[0], lambda total: scatter_add(total, cotangent, *indices, **op.attributes)
        )

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        return read(op.operands[0], self.locate(op, indices, read))

    def spell(self, op: Op, target: str) -> str:
        return f"{{0}}[{self.subscript(op)}]"


class Scatter(Picking):
    """scatter(array, values, *indices; axes): of several writes to one place, the last stays."""

    first_index = 2
    writes_in_place = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        array = zeros_like(b, op.operands[0]) if tangents[0] is None else tangents[0]
        values = const(0, array.dtype) if tangents[1] is None else tangents[1]
        return self(array, values, *self.indices(op), **op.attributes)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        (array, values), indices = op.operands[:2], self.indices(op)
        if out.is_linear(values):
            picked = gather(cotangent, *indices, **op.attributes)
            out.add(values, picked if self is scatter_add else select(self.stays(b, op), picked, 0))
        if out.is_linear(array) and self is scatter:
            cotangent = self(cotangent, const(0, array.dtype), *indices, **op.attributes)
        out.add(array, cotangent)

    def stays(self, b: Builder, op: Op) -> Value:
        """Which of the writes are not overwritten: those that find their own number afterwards."""
        shape, indices = self.picked_shape(op), self.indices(op)
        numbers = reshape(b.emit(iota, element_count(Value(INT, shape))), *shape)
        blank = b.emit(empty, *op.operands[0].shape, dtype=INT)
        writers = self(blank, numbers, *indices, **op.attributes).called("last_writer")
        return equal(gather(writers, *indices, **op.attributes), numbers)

    def spell(self, op: Op, target: str) -> str:
        if self is scatter:
            return f"{{0}}[{self.subscript(op)}] = {{1}}"
        key = self.subscript(op)
        return f"np.add.at({{0}}, {f'np.s_[{key}]' if ':' in key else f'({key})'}, {{1}})"


class Nonzero(Primitive):
    """nonzero(flags, count): the positions of the `count` flags that are set."""

    differentiable = False

    def infer(self, op: Op) -> Signature:
        return INT, op.operands[1:]

    def spell(self, op: Op, target: str) -> str:
        return "nonzero({0}, {1})" if target == "cpu" else "np.flatnonzero({0})"


gather = Gather("gather")
scatter = Scatter("scatter")
scatter_add = Scatter("scatter_add")
nonzero = Nonzero("nonzero")
