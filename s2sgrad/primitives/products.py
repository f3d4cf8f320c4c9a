"""Products of matrices and vectors."""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value, const
from s2sgrad.ir.primitive import Cotangents, Indices, Primitive, Read, Signature, Tangents
from s2sgrad.primitives.arithmetic import convert, multiply, scale
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.layout import broadcast, transpose
from s2sgrad.primitives.reductions import SMALL_ARRAY, is_small, sum_


class Matmul(Primitive):
    """`a @ b` for operands of rank 1 or 2, whose elements are multiplied by `times`."""

    fusible = True
    cost = 16.0

    def __init__(self, name: str, times: Elementwise, source: str) -> None:
        super().__init__(name)
        self.times, self.source = times, source

    def infer(self, op: Op) -> Signature:
        left, right = op.operands
        return left.dtype, [*left.shape[:-1], *right.shape[1:]]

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
        small = is_small(left) and is_small(right)
        dtype = left.dtype if small else sum_.working_dtype(left.dtype)

        def step(k: Value, total: Value) -> list[Value]:
            term = self.times(read(left, [*row, k]), read(right, [k, *column]))
            term = convert(term, dtype=dtype)
            return [term if total is const(0, dtype) else total.called("total") + term]

        (total,) = b.loop(left.shape[-1], [const(0, dtype)], step, "k", SMALL_ARRAY if small else 1)
        return convert(total, dtype=left.dtype)

    def spell(self, op: Op, target: str) -> str:
        return self.source


def _flipped(matrix: Value) -> Value:
    return transpose(matrix, order=(1, 0))


def _outer(b: Builder, column: Value, row: Value) -> Value:
    if not (column.rank and row.rank):
        return scale(column, row)
    shape = (*column.shape, *row.shape)
    columns = b.emit(broadcast, column, *shape, kept=(0,))
    return scale(columns, b.emit(broadcast, row, *shape, kept=(1,)))


class Gemm(Primitive):
    """gemm(out, a, b; flips): BLAS writes the product of two matrices, each perhaps transposed."""

    writes_in_place = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def spell(self, op: Op, target: str) -> str:
        return "gemm({{0}}, {{1}}, {{2}}, {}, {})".format(*op["flips"])


matmul = Matmul("matmul", multiply, "{0} @ {1}")
scale_matmul = Matmul("scale_matmul", scale, "scale_matmul({0}, {1})")
gemm = Gemm("gemm")
