"""Linear systems. Each is linear in its right side, which is a matrix and comes first."""

from typing import Any

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import PRIMITIVES, Op, Value
from s2sgrad.ir.primitive import Cotangents, Tangents
from s2sgrad.primitives.arithmetic import scale
from s2sgrad.primitives.creation import zeros_like
from s2sgrad.primitives.gathering import gather, scatter_add
from s2sgrad.primitives.layout import broadcast, transpose
from s2sgrad.primitives.linalg import routines
from s2sgrad.primitives.linalg.matrices import (
    MatrixOperation,
    flipped,
    grid,
    identity,
    product,
    triangle,
)
from s2sgrad.primitives.logic import select
from s2sgrad.primitives.reductions import sum_


class Solve(MatrixOperation):
    """solve(b, a; transposed, guarded)

    With `guarded`, as in every derivative, a zero column of `b` gives zeros whatever `a` holds.
    """

    def fold(self, b: Builder, op: Op) -> Value | None:
        """A Cholesky factor needs no elimination."""
        if self is not solve or (factor := cholesky_behind(op.operands[1])) is None:
            return None
        transposed = op["transposed"] != (factor is not op.operands[1])
        options = {"lower": True, "unit": False, "transposed": transposed, "guarded": op["guarded"]}
        return solve_triangular(op.operands[0], factor, **options)

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        # dx = inv(a) (db - da x)
        d_right, d_matrix = tangents[:2]
        shares = [] if d_right is None else [d_right]
        shares += [] if d_matrix is None else [-self.times_solution(b, op, d_matrix)]
        return self._again(op, sum(shares[1:], shares[0]))

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], self._again(op, cotangent, transposed=not op["transposed"]))

    def expand(self, b: Builder, op: Op) -> Value:
        solution = self.solution(op)
        return routines.keep_zero_columns(solution, op.operands[0]) if op["guarded"] else solution

    def times_solution(self, b: Builder, op: Op, matrix: Value) -> Value:
        """The product of the result and a matrix that is stored as the system's own is."""
        return product(flipped(matrix) if op["transposed"] else matrix, op.result)

    def solution(self, op: Op) -> Value:
        right, matrix = op.operands
        return routines.lu_solve(right, routines.lu_factor(matrix), transposed=op["transposed"])

    def _again(self, op: Op, right: Value, **changes: Any) -> Value:
        return self(right, *op.operands[1:], **op.attributes | changes | {"guarded": True})


class SolvePositive(Solve):
    """For a matrix that is symmetric and positive definite."""

    def solution(self, op: Op) -> Value:
        x, factor = op.operands[0], routines.cholesky_factor(op.operands[1])
        for transposed in (False, True):
            x = routines.triangular_solve(x, factor, lower=True, unit=False, transposed=transposed)
        return x


class SolveTriangular(Solve):
    """solve_triangular(b, a; lower, unit, transposed, guarded) reads only its triangle."""

    def times_solution(self, b: Builder, op: Op, matrix: Value) -> Value:
        part = triangle(b, matrix, lower=op["lower"], strict=op["unit"])
        return super().times_solution(b, op, part)

    def solution(self, op: Op) -> Value:
        options = {name: op[name] for name in ("lower", "unit", "transposed")}
        return routines.triangular_solve(*op.operands, **options)


class SolveBanded(Solve):
    """solve_banded(b, bands, above; transposed, guarded): a[i, j] is bands[above + i - j, j]."""

    def times_solution(self, b: Builder, op: Op, matrix: Value) -> Value:
        x, (band, column) = op.result, grid(b, *matrix.shape)
        row = column + band - op.operands[2]
        is_inside = (row >= 0) & (row < matrix.shape[1])
        row, shape = select(is_inside, row, 0), (*matrix.shape, x.shape[1])
        entries = b.emit(broadcast, select(is_inside, matrix, 0), *shape, kept=(0, 1))
        if op["transposed"]:
            return sum_(scale(entries, gather(x, row, axes=(0,))), axes=(0,))
        terms = scale(entries, b.emit(broadcast, x, *shape, kept=(1, 2)))
        return scatter_add(zeros_like(b, x), terms, row, axes=(0,))

    def solution(self, op: Op) -> Value:
        right, bands, above = op.operands
        factors = routines.band_factor(bands, above)
        return routines.band_solve(right, factors, above, transposed=op["transposed"])


solve = Solve("solve")
solve_positive = SolvePositive("solve_positive")
solve_triangular = SolveTriangular("solve_triangular")
solve_banded = SolveBanded("solve_banded")


def cholesky_behind(matrix: Value) -> Value | None:
    """The Cholesky factor that `matrix` is, or is the transpose of."""
    flip = matrix.made_by(transpose)
    factor = matrix if flip is None else flip.operands[0]
    return factor if factor.made_by(PRIMITIVES["cholesky"]) else None


def inverse_transpose(b: Builder, a: Value) -> Value:
    return solve(identity(b, a.shape[0]), a, transposed=True, guarded=False)


def left_divide(factor: Value, tangent: Value, *, lower: bool, unit: bool = False) -> Value:
    """inv(factor) tangent, for a triangular factor."""
    return solve_triangular(tangent, factor, lower=lower, unit=unit, transposed=False, guarded=True)


def right_divide(tangent: Value, upper: Value) -> Value:
    """tangent inv(upper)"""
    options = {"lower": False, "unit": False, "transposed": True, "guarded": True}
    return flipped(solve_triangular(flipped(tangent), upper, **options))
