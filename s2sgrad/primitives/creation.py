"""Arrays made from scalars, and the sizes of arrays."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from s2sgrad.ir.affine import Affine, affine
from s2sgrad.ir.builder import UNMEASURED, Builder
from s2sgrad.ir.facts import Facts
from s2sgrad.ir.nodes import FLOAT, INT, PRIMITIVES, Op, Value, const, known
from s2sgrad.ir.primitive import Cotangents, Indices, Primitive, Read, Signature, Tangents
from s2sgrad.primitives.spelling import dtype_name, shape_slots, slots

# No machine addresses more elements, and index arithmetic below this cannot overflow.
LARGEST_SIZE = 2**48


class Size(Primitive):
    """size(array; axis)"""

    differentiable = False

    def infer(self, op: Op) -> Signature:
        return INT, ()

    def fold(self, b: Builder, op: Op) -> Value | None:
        size: Value = op.operands[0].shape[op["axis"]]
        return None if size is UNMEASURED else size

    def bounds(self, op: Op, facts: Facts) -> Iterable[Affine]:
        return affine(op.result), -affine(op.result) + LARGEST_SIZE

    def spell(self, op: Op, target: str) -> str:
        return "len({0})" if op.operands[0].rank == 1 else f"{{0}}.shape[{op['axis']}]"


class Empty(Primitive):
    """empty(*shape; dtype)"""

    allocates = True
    differentiable = False
    cost = 0.0

    def infer(self, op: Op) -> Signature:
        return op["dtype"], op.operands

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        return const(0, op["dtype"])

    def spell(self, op: Op, target: str) -> str:
        return f"np.empty({shape_slots(0, len(op.operands))}{_dtype_argument(op)})"


class Full(Primitive):
    """full(scalar, *shape)"""

    allocates = True
    fusible = True
    cost = 0.0

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[1:]

    def fold(self, b: Builder, op: Op) -> Value | None:
        return op.operands[0] if len(op.operands) == 1 else None

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        return None if tangents[0] is None else b.emit(self, tangents[0], *op.operands[1:])

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], cotangent)

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        return op.operands[0]

    def spell(self, op: Op, target: str) -> str:
        shape = shape_slots(1, op.result.rank)
        if op.operands[0] is const(0, op.result.dtype):
            return f"np.zeros({shape}{_dtype_argument(op)})"
        return f"np.full({shape}, {{0}}{_dtype_argument(op)})"


class Iota(Primitive):
    """iota(count): the integers from 0."""

    fusible = True
    cost = 0.0

    def infer(self, op: Op) -> Signature:
        return INT, op.operands

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        return indices[0]

    def spell(self, op: Op, target: str) -> str:
        return "np.arange({0})"


class Pack(Primitive):
    """pack(*scalars; sizes): an array written out in row-major order."""

    allocates = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, [const(size) for size in op["sizes"]]

    def can_speculate(self, op: Op) -> bool:
        return True

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        zero = const(0, op.result.dtype)
        return b.emit(self, *(zero if t is None else t for t in tangents), **op.attributes)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        axes = "i" * cotangent.rank
        for operand, position in zip(op.operands, positions(op["sizes"]), strict=True):
            if out.is_linear(operand):
                out.add(operand, b.emit(PRIMITIVES["index"], cotangent, *position, axes=axes))

    def spell(self, op: Op, target: str) -> str:
        nested = np.array(slots(range(len(op.operands)))).reshape(op["sizes"]).tolist()
        return f"np.array({nested}{_dtype_argument(op)})".replace("'", "")


size = Size("size")
empty = Empty("empty")
full = Full("full")
iota = Iota("iota")
pack = Pack("pack")


def _dtype_argument(op: Op) -> str:
    return "" if op.result.dtype == FLOAT else f", {dtype_name(op.result.dtype)}"


def positions(sizes: Sequence[int]) -> list[list[Value]]:
    """Every index of an array of a known shape, in row-major order."""
    return [[const(k) for k in position] for position in np.ndindex(*sizes)]


def zeros_like(b: Builder, value: Value) -> Value:
    return b.emit(full, const(0, value.dtype), *value.shape)


def uniform(value: Value) -> Value:
    """The scalar that fills `value`, if one does; else `value`."""
    maker = value.made_by(full)
    return value if maker is None else maker.operands[0]


def number_in(value: Value) -> Any:
    """The constant that `value` is, or is filled with; else None."""
    return known(uniform(value))


def static_count(value: Value) -> int | None:
    """How many elements `value` has, where that is known when compiling."""
    sizes = [known(each) for each in value.shape]
    return None if None in sizes else math.prod(sizes)


def element_count(value: Value) -> Value:
    count: Value = const(1)
    for each in value.shape:
        count = count * each
    return count
