"""Linear systems. Each is linear in its right side, which is a matrix and comes first."""

from typing import Any

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import PRIMITIVES, Op, Value, known
from s2sgrad.ir.primitive import Cotangents, Tangents
from s2sgrad.primitives.arithmetic import scale
from s2sgrad.primitives.creation import zeros_like
from s2sgrad.primitives.gathering import gather, scatter_add
from s2sgrad.primitives.indexing import index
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
    """solve(b, a, factors; transposed, guarded)

    The factors are added when it is first emitted. They serve the derivative too, which is by `a`
    alone. With `guarded`, as in every derivative, a zero column of `b` gives zeros whatever `a`
    holds.
    """

    arity = 2  # Without the factors.

    def fold(self, b: Builder, op: Op) -> Value | None:
        """A Cholesky factor needs no elimination."""
        if self is solve and cholesky_behind(op.operands[1]) is not None:
            lower = op.operands[1].made_by(transpose) is None
            return solve_triangular(*op.operands[:2], lower=lower, unit=False, **op.attributes)
        if len(op.operands) > self.arity:
            return None
        return self(*op.operands, self.factors(*op.operands[1:]), **op.attributes)

    def factors(self, *matrix: Value) -> Value:
        return routines.lu_factor(*matrix)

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
        right, _, factors = op.operands
        return routines.lu_solve(right, factors, transposed=op["transposed"])

    def _again(self, op: Op, right: Value, **changes: Any) -> Value:
        return self(right, *op.operands[1:], **op.attributes | changes | {"guarded": True})


class SolvePositive(Solve):
    """For a matrix that is symmetric and positive definite."""

    def factors(self, *matrix: Value) -> Value:
        return routines.cholesky_factor(*matrix)

    def solution(self, op: Op) -> Value:
        x, _, factor = op.operands
        for transposed in (False, True):
            x = routines.triangular_solve(x, factor, lower=True, unit=False, transposed=transposed)
        return x


class SolveByTriangles(Solve):
    """For a matrix whose L and U are given, in one square."""

    def solution(self, op: Op) -> Value:
        (x, _, lu), transposed = op.operands, op["transposed"]
        for lower in (not transposed, transposed):
            x = routines.triangular_solve(x, lu, lower=lower, unit=lower, transposed=transposed)
        return x


class SolveTriangular(Solve):
    """solve_triangular(b, a; lower, unit, transposed, guarded) reads only its triangle."""

    def fold(self, b: Builder, op: Op) -> Value | None:
        right, matrix = op.operands
        if (flip := matrix.made_by(transpose)) is not None:
            turned = {"lower": not op["lower"], "transposed": not op["transposed"]}
            return self(right, flip.operands[0], **op.attributes | turned)
        laid = matrix.made_by(overlay)
        if laid is not None and laid["lower"] == op["lower"]:
            return self(right, laid.operands[0], **op.attributes)
        first = _as_made(right).made_by(self)
        return _joined(first, op) if first is not None and first.operands[1] is matrix else None

    def times_solution(self, b: Builder, op: Op, matrix: Value) -> Value:
        part = triangle(b, matrix, lower=op["lower"], strict=op["unit"])
        return super().times_solution(b, op, part)

    def solution(self, op: Op) -> Value:
        options = {name: op[name] for name in ("lower", "unit", "transposed")}
        return routines.triangular_solve(*op.operands, **options)


class SolveBanded(Solve):
    """solve_banded(b, bands, above, factors; ...), where a[i, j] is bands[above + i - j, j]."""

    arity = 3

    def factors(self, *matrix: Value) -> Value:
        return routines.band_factor(*matrix)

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
        right, _, above, factors = op.operands
        return routines.band_solve(right, factors, above, transposed=op["transposed"])


class Overlay(MatrixOperation):
    """overlay(factor, a; lower): that triangle of the factor, and the rest of `a`."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        sides = zip(tangents, (op["lower"], not op["lower"]), (False, True), strict=True)
        shares = [triangle(b, x, lower=y, strict=z) for x, y, z in sides if x is not None]
        return sum(shares[1:], shares[0])

    def expand(self, b: Builder, op: Op) -> Value:
        row, column = grid(b, *op.operands[0].shape)
        return select(row >= column if op["lower"] else row <= column, *op.operands)


overlay = Overlay("overlay")
solve = Solve("solve")
solve_by_triangles = SolveByTriangles("solve_by_triangles")
solve_positive = SolvePositive("solve_positive")
solve_triangular = SolveTriangular("solve_triangular")
solve_banded = SolveBanded("solve_banded")


def _as_made(right: Value) -> Value:
    """Sees through a matrix of one column that has been a vector in between."""
    spread = right.made_by(broadcast) if known(right.shape[1]) == 1 else None
    column = spread.operands[0].made_by(index) if spread and spread["kept"] == (0,) else None
    is_whole = column and column["axes"] == ":i" and known(column.operands[0].shape[1]) == 1
    return column.operands[0] if column and is_whole else right


def _joined(first: Op, second: Op) -> Value | None:
    """Solves with both factors of a matrix are one with it, whose derivative needs no factor's."""
    right, factor = first.operands
    steps = [(op["lower"], op["unit"], op["transposed"]) for op in (first, second)]
    options = {"transposed": first["transposed"], "guarded": first["guarded"]}
    if first["guarded"] != second["guarded"] or factor.op is None:
        return None
    if factor.made_by(PRIMITIVES["cholesky"]) and steps == [
        (True, False, x) for x in (False, True)
    ]:
        return solve_positive(right, factor.op.operands[0], **options)
    turned = first["transposed"]
    in_turn = [(lower, lower, turned) for lower in (not turned, turned)]
    if factor.made_by(PRIMITIVES["triangles"]) and steps == in_turn:
        return solve_by_triangles(right, *factor.op.operands[::-1], **options)
    return None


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
