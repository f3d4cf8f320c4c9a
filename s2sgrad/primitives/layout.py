"""The same elements in another arrangement."""

import numpy as np

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import INT, PRIMITIVES, Op, Value, const, known
from s2sgrad.ir.primitive import Cotangents, Indices, Primitive, Read, Signature, Tangents
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import full, pack, uniform
from s2sgrad.primitives.logic import equal, not_equal, select
from s2sgrad.primitives.spelling import shape_slots


class LinearInArray(Primitive):
    """An operation that is linear in operand 0. The other operands are integers."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        return b.emit(self, tangents[0], *op.operands[1:], **op.attributes)


class Rearrangement(LinearInArray):
    is_view = True
    fusible = True
    cost = 0.0

    def fold(self, b: Builder, op: Op) -> Value | None:
        array = op.operands[0]
        if not uniform(array).rank:
            return b.emit(full, uniform(array), *self.infer(op)[1])
        return self.simplify(b, op, array)

    def simplify(self, b: Builder, op: Op, array: Value) -> Value | None:
        raise NotImplementedError


class Broadcast(Rearrangement):
    """broadcast(array, *shape; kept): repeated along new axes. `kept` lists the old ones."""

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[1:]

    def simplify(self, b: Builder, op: Op, array: Value) -> Value | None:
        return array if array.rank == len(op.operands) - 1 else None

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        axes = tuple(axis for axis in range(cotangent.rank) if axis not in op["kept"])
        out.add(op.operands[0], b.emit(PRIMITIVES["sum"], cotangent, axes=axes))

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        return read(op.operands[0], [indices[axis] for axis in op["kept"]])

    def spell(self, op: Op, target: str) -> str:
        rank = op.result.rank
        view = f"{{0}}[{', '.join(':' if k in op['kept'] else 'None' for k in range(rank))}]"
        if all(known(op.operands[1 + k]) == 1 for k in range(rank) if k not in op["kept"]):
            return view
        return f"np.broadcast_to({view}, {shape_slots(1, rank)})"


class Resize(LinearInArray):
    """An axis takes a new size: operands are the array, its old size and the new one."""

    fusible = True

    def infer(self, op: Op) -> Signature:
        array, _, size = op.operands
        return array.dtype, [size if k == op["axis"] else old for k, old in enumerate(array.shape)]

    def fold(self, b: Builder, op: Op) -> Value | None:
        array, old, new = op.operands
        narrow = old if self is stretch else new
        is_same = b.facts.equal(old, new) or known(equal(narrow, 1)) is False
        return array if is_same else None

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        array, old, new = op.operands
        inverse = shrink if self is stretch else stretch
        out.add(array, b.emit(inverse, cotangent, new, old, **op.attributes))

    def spell(self, op: Op, target: str) -> str:
        return f"{self.name}({{0}}, {{2}}, axis={op['axis']})"


class Stretch(Resize):
    """Broadcasts an axis that only the run can tell to have the new size already, or size 1."""

    is_view = True
    cost = 0.0

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        array, old, _ = op.operands
        step = convert(not_equal(old, 1), dtype=INT)
        return read(array, [i * step if k == op["axis"] else i for k, i in enumerate(indices)])


class Shrink(Resize):
    """The transpose of `stretch`: sums the axis if its new size is 1."""

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        array, old, new = op.operands

        def add_one(step: Value, total: Value) -> list[Value]:
            position = [i + step if k == op["axis"] else i for k, i in enumerate(indices)]
            return [total + read(array, position)]

        return b.loop(select(equal(new, 1), old, 1), [const(0, array.dtype)], add_one, "k")[0]


class Transpose(Rearrangement):
    """transpose(array; order): axis `k` of the result is axis `order[k]`."""

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, [op.operands[0].shape[axis] for axis in op["order"]]

    def simplify(self, b: Builder, op: Op, array: Value) -> Value | None:
        if op["order"] == tuple(range(array.rank)):
            return array
        inner = array.made_by(self)
        if inner is not None and inner["order"] == _inverse(op["order"]):
            return inner.operands[0]
        return None

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], self(cotangent, order=_inverse(op["order"])))

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        return read(op.operands[0], [indices[axis] for axis in _inverse(op["order"])])

    def spell(self, op: Op, target: str) -> str:
        return "{0}.T" if op["order"] == (1, 0) else f"{{0}}.transpose{op['order']}"


def _inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(np.argsort(order).tolist())


class Reshape(Rearrangement):
    """reshape(array, *shape), in row-major order."""

    fusible = False

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[1:]

    def simplify(self, b: Builder, op: Op, array: Value) -> Value | None:
        literal, sizes = array.made_by(pack), tuple(known(size) for size in op.operands[1:])
        if literal is not None and None not in sizes and np.prod(sizes) == len(literal.operands):
            return b.emit(pack, *literal.operands, sizes=sizes)
        if (inner := array.made_by(self)) is not None:
            return self(inner.operands[0], *op.operands[1:])
        return array if array.shape == tuple(op.operands[1:]) else None

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], self(cotangent, *op.operands[0].shape))

    def spell(self, op: Op, target: str) -> str:
        return f"{{0}}.reshape({shape_slots(1, op.result.rank)})"


class Copy(LinearInArray):
    """copy(array): memory of its own. Only `lower.ownership` makes one."""

    allocates = True
    fusible = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        return read(op.operands[0], indices)

    def spell(self, op: Op, target: str) -> str:
        return "{0}.copy()"


class Overwrite(Primitive):
    """overwrite(array, value): all of it, in its own memory. Unlike `update`, it never folds."""

    writes_in_place = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def spell(self, op: Op, target: str) -> str:
        return "overwrite({0}, {1})" if target == "cpu" else "{0}[...] = {1}"


overwrite = Overwrite("overwrite")


class Grow(LinearInArray):
    """grow(tape, capacity): more rows, which hold nothing yet."""

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, [op.operands[1], *op.operands[0].shape[1:]]

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        # The cotangent keeps its extra rows: a tape is only ever accessed by position.
        out.add(op.operands[0], cotangent)

    def spell(self, op: Op, target: str) -> str:
        return "grow({0}, {1})"


class Extend(Grow):
    """extend(buffer, capacity): the same for a buffer that several lists may share."""

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        buffer = op.operands[0]
        out.add(buffer, b.emit(PRIMITIVES["index"], cotangent, 0, buffer.shape[0], 1, axes="s"))


broadcast = Broadcast("broadcast")
stretch = Stretch("stretch")
shrink = Shrink("shrink")
transpose = Transpose("transpose")
reshape = Reshape("reshape")
copy = Copy("copy")
grow = Grow("grow")
extend = Extend("extend")
