"""Products of matrices and vectors."""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value, const
from s2sgrad.ir.primitive import Cotangents, Indices, Primitive, Read, Signature, Tangents
from s2sgrad.primitives.arithmetic import convert, multiply, scale, wrapping_multiply
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.indexing import Access
from s2sgrad.primitives.layout import broadcast, transpose
from s2sgrad.primitives.reductions import SMALL_ARRAY, is_small, sum_


class Matmul(Primitive):
    """`a @ b`, whose elements are multiplied by `times`.

    Each operand is a vector or a matrix, or both are stacks of matrices with the same leading axes.
    """

    fusible = True
    cost = 16.0

    def __init__(self, name: str, times: Elementwise, source: str) -> None:
        super().__init__(name)
        self._times, self.source = times, source

    def times(self, x: Value, y: Value) -> Value:
        return self._times(x, y) if x.is_float else wrapping_multiply(x, y)

    def infer(self, op: Op) -> Signature:
        left, right = op.operands
        return left.dtype, [*left.shape[:-1], *right.shape[max(right.rank - 1, 1) :]]

    def fold(self, b: Builder, op: Op) -> Value | None:
        """Beside a vector, a transposed matrix changes sides, and is then read along its rows."""
        operands = op.operands[::-1]
        for k, (matrix, vector) in enumerate((operands, op.operands)):
            if (matrix.rank, vector.rank) == (2, 1) and (flip := matrix.made_by(transpose)):
                operands[k] = flip.operands[0]
                return b.emit(self, *operands)
        return None

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        (left, right), (d_left, d_right) = op.operands, tangents
        shares = [] if d_left is None else [scale_matmul(d_left, right)]
        shares += [] if d_right is None else [scale_matmul(left, d_right)]
        return sum(shares[1:], shares[0])

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        left, right = op.operands
        if out.is_linear(left) and right.rank == 1:
            out.add(left, _outer(b, cotangent, right))
        elif out.is_linear(left):
            pair = (right, cotangent) if left.rank == 1 else (cotangent, _flipped(right))
            out.add(left, scale_matmul(*pair))
        elif left.rank == 1:
            out.add(right, _outer(b, left, cotangent))
        else:
            pair = (cotangent, left) if right.rank == 1 else (_flipped(left), cotangent)
            out.add(right, scale_matmul(*pair))

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        left, right = op.operands
        row, column = indices[: left.rank - 1], indices[left.rank - 1 :]
        stack = row[:-1]
        small = has_small_matrices(op) or (right.rank > 1 and has_small_right_factor(op))
        dtype = left.dtype if small else sum_.working_dtype(left.dtype)

        def step(k: Value, total: Value) -> list[Value]:
            term = self.times(read(left, [*row, k]), read(right, [*stack, k, *column]))
            term = convert(term, dtype=dtype)
            return [term if total is const(0, dtype) else sum_.combine(total.called("total"), term)]

        (total,) = b.loop(left.shape[-1], [const(0, dtype)], step, "k", SMALL_ARRAY if small else 1)
        return convert(total, dtype=left.dtype)

    def spell(self, op: Op, target: str) -> str:
        return self.source


def has_small_matrices(op: Op) -> bool:
    return all(is_small(Value(each.dtype, each.shape[-2:])) for each in op.operands)


def has_small_right_factor(op: Op) -> bool:
    return is_small(Value(op.operands[1].dtype, op.operands[1].shape[-2:]))


def _flip_order(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def _flipped(matrices: Value) -> Value:
    return transpose(matrices, order=_flip_order(matrices.rank))


def _outer(b: Builder, column: Value, row: Value) -> Value:
    if not (column.rank and row.rank):
        return scale(column, row)
    shape = (*column.shape, *row.shape)
    columns = b.emit(broadcast, column, *shape, kept=(0,))
    return scale(columns, b.emit(broadcast, row, *shape, kept=(1,)))


class Gemm(Access):
    """gemm(array, a, b, *selectors; axes, adds, threads): a part of the array is set to `a @ b`."""

    first_selector = 3
    writes_in_place = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def fold(self, b: Builder, op: Op) -> Value | None:
        return None

    def spell(self, op: Op, target: str) -> str:
        part = "{0}" if op["axes"] == "::" else self.subscript(op)
        arguments = f"{part}, {{1}}, {{2}}, adds={op['adds']}"
        if op["threads"] == 1:
            return f"multiply_matrices({arguments})"
        return f"multiply_matrices_in_parallel({arguments}, threads={op['threads']})"


matmul = Matmul("matmul", multiply, "{0} @ {1}")
scale_matmul = Matmul("scale_matmul", scale, "scale_matmul({0}, {1})")
gemm = Gemm("gemm")
