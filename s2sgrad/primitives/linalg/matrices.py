"""The base of the matrix operations, and the notation that their rules are written in."""

import functools
import math
from collections.abc import Sequence

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, INT, ZERO, Op, Value, const, known
from s2sgrad.ir.primitive import Primitive, Signature
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import iota, pack
from s2sgrad.primitives.gathering import gather
from s2sgrad.primitives.indexing import Span, index, load
from s2sgrad.primitives.layout import broadcast, transpose
from s2sgrad.primitives.logic import equal, select
from s2sgrad.primitives.products import scale_matmul
from s2sgrad.primitives.reductions import is_small, total

NAN = const(math.nan, FLOAT)


class MatrixOperation(Primitive):
    """No back end spells one: `lower.matrices` puts its expansion in its place."""

    cost = 100.0

    def infer(self, op: Op) -> Signature:
        return FLOAT, op.operands[0].shape

    def expand(self, b: Builder, op: Op) -> Value:
        """The result, from operations that need not be differentiable."""
        raise self._lacks("expansion")


class Sized(Primitive):
    """For a result whose sizes take arithmetic, which `infer` may not emit.

    They are computed when the operation is first emitted, and follow its `arity` own operands.
    """

    arity = 1

    def sizes(self, op: Op) -> Sequence[Value]:
        raise self._lacks("type")

    def fold(self, b: Builder, op: Op) -> Value | None:
        if len(op.operands) > self.arity:
            return None
        return b.emit(self, *op.operands, *self.sizes(op), **op.attributes)

    def infer(self, op: Op) -> Signature:
        return FLOAT, op.operands[self.arity :]


def product(*matrices: Value) -> Value:
    return functools.reduce(scale_matmul, matrices)


def flipped(matrix: Value) -> Value:
    return transpose(matrix, order=(1, 0))


def by_row(b: Builder, vector: Value, columns: Value) -> Value:
    """The matrix whose row `i` is filled with `vector[i]`."""
    return b.emit(broadcast, vector, vector.shape[0], columns, kept=(0,))


def by_column(b: Builder, vector: Value, rows: Value) -> Value:
    """The matrix whose column `j` is filled with `vector[j]`."""
    return b.emit(broadcast, vector, rows, vector.shape[0], kept=(1,))


def grid(b: Builder, rows: Value, columns: Value) -> tuple[Value, Value]:
    """The row and the column of each element."""
    return by_row(b, b.emit(iota, rows), columns), by_column(b, b.emit(iota, columns), rows)


def on_diagonal(b: Builder, order: Value) -> Value:
    return equal(*grid(b, order, order))


def identity(b: Builder, order: Value) -> Value:
    return convert(on_diagonal(b, order), dtype=FLOAT)


def triangle(b: Builder, matrix: Value, *, lower: bool, strict: bool = False) -> Value:
    row, column = grid(b, *matrix.shape)
    larger, smaller = (row, column) if lower else (column, row)
    return select(larger > smaller if strict else larger >= smaller, matrix, 0)


def diagonal(b: Builder, matrix: Value) -> Value:
    """Of a matrix that is not wide."""
    positions = b.emit(iota, matrix.shape[1])
    if not is_small(positions):
        return gather(matrix, positions, positions, axes=(0, 1))
    # A gather would keep a small matrix out of registers.
    order = known(matrix.shape[1])
    return b.emit(pack, *(load(matrix, [const(k)] * 2) for k in range(order)), sizes=(order,))


def diagonal_matrix(b: Builder, vector: Value) -> Value:
    (order,) = vector.shape
    return select(on_diagonal(b, order), by_row(b, vector, order), 0)


def row_at(b: Builder, matrix: Value, position: Value) -> Value:
    return index.apply(b, [position, None], matrix)


def rows_of(b: Builder, matrix: Value, length: Value, start: Value = ZERO) -> Value:
    return index.apply(b, [Span(start, length), None], matrix)


def count(flags: Value) -> Value:
    return total(convert(flags, dtype=INT))


def nan_where(flags: Value, otherwise: Value | float = 1.0) -> Value:
    """A factor for tangents that do not exist: `scale` makes it NaN just where they are used."""
    return select(flags, NAN, otherwise)


def anywhere(flags: Value) -> Value:
    return count(flags) > 0 if flags.rank else flags


def everywhere(flags: Value) -> Value:
    return count(~flags) < 1 if flags.rank else flags
