"""Unrolls factorisations and solves of small matrices: a call would cost more than the work.

                                    x_0 = b_0 / a_00
x = triangular_solve(b, a)  ->      x_1 = (b_1 - a_10 * x_0) / a_11
                                    x = pack(x_0, x_1)
"""

from collections.abc import Callable

from s2sgrad.ir.nodes import FLOAT, TRUE, Function, Op, Value, const, known
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives.creation import pack
from s2sgrad.primitives.functions import absolute, sqrt
from s2sgrad.primitives.indexing import load
from s2sgrad.primitives.linalg import routines
from s2sgrad.primitives.logic import equal, select

LARGEST_ORDER = 4

Rows = list[list[Value]]


def unroll_routines(function: Function) -> Function:
    return _Unroller().run(function)


class _Unroller(Rewriter):
    def visit(self, op: Op) -> None:
        matrices = [self[each] for each in op.operands if each.rank and op.primitive in _UNROLLED]
        if not matrices or not all(map(_is_small, matrices)):
            return super().visit(op)
        rows = _UNROLLED[op.primitive](*map(_elements, matrices), **op.attributes)
        elements = [element for row in rows for element in row]
        return self.bind(op.result, self.b.emit(pack, *elements, sizes=(len(rows), len(rows[0]))))


def _is_small(matrix: Value) -> bool:
    """The result of `lu_factor` has one more row, for the pivots."""
    rows, columns = matrix.type.sizes
    return bool(rows and columns and columns <= LARGEST_ORDER and rows <= LARGEST_ORDER + 1)


def _elements(matrix: Value) -> Rows:
    rows, columns = (range(known(size)) for size in matrix.shape)
    return [[load(matrix, [const(i), const(j)]) for j in columns] for i in rows]


def _flipped(rows: Rows) -> Rows:
    return [list(column) for column in zip(*rows, strict=True)]


def _swap_if(condition: Value, rows: Rows, i: int, k: int) -> None:
    pairs = list(zip(rows[i], rows[k], strict=True))
    rows[i] = [select(condition, y, x) for x, y in pairs]
    rows[k] = [select(condition, x, y) for x, y in pairs]


def _lu_factor(a: Rows) -> Rows:
    pivots = []
    for k in range(len(a)):
        later = range(k + 1, len(a))
        pivot: Value = const(k, FLOAT)
        largest = absolute(a[k][k])
        for i in later:
            beats = absolute(a[i][k]) > largest
            pivot, largest = select(beats, i, pivot), select(beats, absolute(a[i][k]), largest)
        pivots.append(pivot)
        for i in later:
            _swap_if(equal(pivot, i), a, i, k)
        for i in later:
            a[i][k] /= select(equal(a[k][k], 0), 1, a[k][k])
            for j in later:
                a[i][j] -= a[i][k] * a[k][j]
    return [*_flipped(a), pivots]


def _lu_solve(x: Rows, factors: Rows, transposed: bool) -> Rows:
    lu, pivots = _flipped(factors[:-1]), factors[-1]

    def permuted(x: Rows, steps: range) -> Rows:
        for k in steps:
            for i in range(k + 1, len(x)):
                _swap_if(equal(pivots[k], i), x, i, k)
        return x

    x = x if transposed else permuted(x, range(len(x)))
    for lower in (not transposed, transposed):
        x = _triangular_solve(x, lu, lower=lower, unit=lower, transposed=transposed)
    return permuted(x, range(len(x))[::-1]) if transposed else x


def _triangular_solve(x: Rows, a: Rows, lower: bool, unit: bool, transposed: bool) -> Rows:
    a, steps = _flipped(a) if transposed else a, range(len(a))[:: 1 if lower != transposed else -1]
    for done, i in enumerate(steps):
        for k in steps[:done]:
            x[i] = [own - a[i][k] * other for own, other in zip(x[i], x[k], strict=True)]
        x[i] = x[i] if unit else [each / a[i][i] for each in x[i]]
    return x


def _cholesky_factor(a: Rows) -> Rows:
    factor: Rows = [[const(0, FLOAT) for _ in a] for _ in a]
    for j in range(len(a)):
        for i in range(j, len(a)):
            rest = a[i][j]
            for k in range(j):
                rest -= factor[i][k] * factor[j][k]
            factor[i][j] = select(rest <= 0, -1, sqrt(rest)) if i == j else rest / factor[j][j]
    return factor


def _keep_zero_columns(x: Rows, right: Rows) -> Rows:
    vanishing: list[Value] = [TRUE for _ in right[0]]
    for row in right:
        vanishing = [flag & equal(each, 0) for flag, each in zip(vanishing, row, strict=True)]
    return [[select(flag, 0, each) for flag, each in zip(vanishing, row, strict=True)] for row in x]


_UNROLLED: dict[Primitive, Callable[..., Rows]] = {
    routines.lu_factor: _lu_factor,
    routines.lu_solve: _lu_solve,
    routines.triangular_solve: _triangular_solve,
    routines.cholesky_factor: _cholesky_factor,
    routines.keep_zero_columns: _keep_zero_columns,
}
