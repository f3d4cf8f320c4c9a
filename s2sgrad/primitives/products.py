"""Products of matrices and vectors."""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value, const
from s2sgrad.ir.primitive import Cotangents, Indices, Primitive, Read, Signature, Tangents
from s2sgrad.primitives.arithmetic import convert, multiply, scale
from s2sgrad.primitives.elementwise import Elementwise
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
        self.times, self.source = times, source

    def infer(self, op: Op) -> Signature:
        left, right = op.operands
        return left.dtype, [*left.shape[:-1], *right.shape[max(right.rank - 1, 1) :]]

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
        stack, small = row[:-1], has_small_matrices(op)
        dtype = left.dtype if small else sum_.working_dtype(left.dtype)

        def step(k: Value, total: Value) -> list[Value]:
            term = self.times(read(left, [*row, k]), read(right, [*stack, k, *column]))
            term = convert(term, dtype=dtype)
            return [term if total is const(0, dtype) else total.called("total") + term]

        (total,) = b.loop(left.shape[-1], [const(0, dtype)], step, "k", SMALL_ARRAY if small else 1)
        return convert(total, dtype=left.dtype)

    def spell(self, op: Op, target: str) -> str:
        return self.source


def has_small_matrices(op: Op) -> bool:
    return all(is_small(Value(each.dtype, each.shape[-2:])) for each in op.operands)


def _flip_order(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def _flipped(matrices: Value) -> Value:
    return transpose(matrices, order=_flip_order(matrices.rank))


def unflipped(matrices: Value) -> Value | None:
    """What `matrices` were made from, if that was by transposing each of them."""
    maker = matrices.made_by(transpose)
    is_flip = maker is not None and maker["order"] == _flip_order(matrices.rank)
    return maker.operands[0] if maker is not None and is_flip else None


def _outer(b: Builder, column: Value, row: Value) -> Value:
    if not (column.rank and row.rank):
        return scale(column, row)
    shape = (*column.shape, *row.shape)
    columns = b.emit(broadcast, column, *shape, kept=(0,))
    return scale(columns, b.emit(broadcast, row, *shape, kept=(1,)))


class Gemm(Primitive):
    """gemm(out, a, b; flips): BLAS writes `a @ b`, with the matrices of each perhaps transposed."""

    writes_in_place = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def spell(self, op: Op, target: str) -> str:
        return "gemm({{0}}, {{1}}, {{2}}, {}, {})".format(*op["flips"])


matmul = Matmul("matmul", multiply, "{0} @ {1}")
scale_matmul = Matmul("scale_matmul", scale, "scale_matmul({0}, {1})")
gemm = Gemm("gemm")
