"""The Cholesky, LU and QR factorisations."""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.primitive import Tangents
from s2sgrad.primitives.linalg import routines
from s2sgrad.primitives.linalg.matrices import (
    MatrixOperation,
    flipped,
    grid,
    on_diagonal,
    product,
    triangle,
)
from s2sgrad.primitives.linalg.solves import left_divide, right_divide
from s2sgrad.primitives.logic import select


class Cholesky(MatrixOperation):
    """cholesky(a): L, for a symmetric matrix."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        # inv(L) da inv(L') is inv(L) dL, which is lower triangular, plus its transpose.
        assert tangents[0] is not None
        factor = op.result
        both = left_divide(
            factor, flipped(left_divide(factor, tangents[0], lower=True)), lower=True
        )
        halved = select(on_diagonal(b, factor.shape[0]), 0.5 * both, both)
        return product(factor, triangle(b, halved, lower=True))

    def expand(self, b: Builder, op: Op) -> Value:
        return routines.cholesky_factor(*op.operands)


class Triangles(MatrixOperation):
    """triangles(lu, a): `lu`, which holds L and U, as a function of their product `a`."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        # inv(L) da is (inv(L) dL) U + dU, so below the diagonal inv(L) da inv(U) is inv(L) dL.
        # That part does not depend on the last pivot, which may be 0.
        assert tangents[1] is not None
        lu = op.result
        moved = left_divide(lu, tangents[1], lower=True, unit=True)
        row, column = grid(b, *lu.shape)
        regular = select(row + column + 2 < 2 * lu.shape[0], lu, 1)
        below = triangle(b, right_divide(moved, regular), lower=True, strict=True)
        d_lower = below + product(triangle(b, lu, lower=True, strict=True), below)
        d_upper = moved - product(below, triangle(b, lu, lower=False))
        return d_lower + triangle(b, d_upper, lower=False)

    def expand(self, b: Builder, op: Op) -> Value:
        return op.operands[0]


class OrthonormalBasis(MatrixOperation):
    """orthonormal_basis(a): the Q of a matrix that is not wide."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        # Q' da inv(R) is Q' dQ, which is skew, plus dR inv(R), which is upper triangular.
        assert tangents[0] is not None
        q = op.result
        moved = right_divide(tangents[0], product(flipped(q), op.operands[0]))
        both = product(flipped(q), moved)
        below = triangle(b, both, lower=True, strict=True)
        return moved + product(q, below - flipped(below) - both)

    def expand(self, b: Builder, op: Op) -> Value:
        return routines.householder_basis(op.operands[0], op.operands[0].shape[1])


cholesky = Cholesky("cholesky")
triangles = Triangles("triangles")
orthonormal_basis = OrthonormalBasis("orthonormal_basis")
