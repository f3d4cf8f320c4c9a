"""Determinants. As polynomials they have every derivative at a singular matrix too."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import BOOL, FALSE, FLOAT, Op, Value, const, known
from s2sgrad.ir.primitive import Cotangents, Signature, Tangents
from s2sgrad.primitives.arithmetic import convert, scale
from s2sgrad.primitives.creation import iota, pack, positions, zeros_like
from s2sgrad.primitives.functions import absolute, exp, log
from s2sgrad.primitives.indexing import load, update
from s2sgrad.primitives.linalg import routines
from s2sgrad.primitives.linalg.matrices import (
    MatrixOperation,
    by_column,
    by_row,
    count,
    diagonal,
    diagonal_matrix,
    flipped,
    on_diagonal,
    product,
    row_at,
)
from s2sgrad.primitives.linalg.solves import cholesky_behind, inverse_transpose
from s2sgrad.primitives.linalg.spectra import constant_svd
from s2sgrad.primitives.logic import bitwise_and, equal, not_equal, select
from s2sgrad.primitives.reductions import is_small, total

# Up to here cofactors are written out: no minor has more than one subtraction to lose digits in.
LARGEST_WRITTEN_OUT = 3

_ZERO, _ONE = const(0, FLOAT), const(1, FLOAT)


class NumberOfMatrix(MatrixOperation):
    def infer(self, op: Op) -> Signature:
        return FLOAT, ()

    def pivots(self, b: Builder, op: Op) -> Value:
        return diagonal(b, routines.lu_factor(*op.operands))


class IsSingular(NumberOfMatrix):
    """is_singular(a): whether elimination finds no pivot in some column."""

    differentiable = False

    def infer(self, op: Op) -> Signature:
        return BOOL, ()

    def fold(self, b: Builder, op: Op) -> Value | None:
        return None if cholesky_behind(op.operands[0]) is None else FALSE

    def expand(self, b: Builder, op: Op) -> Value:
        return count(equal(self.pivots(b, op), 0)) > 0


class DetSign(NumberOfMatrix):
    differentiable = False

    def expand(self, b: Builder, op: Op) -> Value:
        pivots, order = self.pivots(b, op), op.operands[0].shape[0]
        taken = row_at(b, routines.lu_factor(*op.operands), order)
        swaps = count(not_equal(taken, convert(b.emit(iota, order), dtype=FLOAT)))
        is_odd = equal(bitwise_and(swaps + count(pivots < 0), 1), 1)
        return select(is_singular(*op.operands), 0, select(is_odd, -1, _ONE))


class LogDet(NumberOfMatrix):
    """log_det(a): the logarithm of the magnitude."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        return total(scale(inverse_transpose(b, op.operands[0]), tangents[0]))

    def expand(self, b: Builder, op: Op) -> Value:
        return total(log(absolute(self.pivots(b, op))))


class Det(NumberOfMatrix):
    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        (a,) = op.operands
        is_tiny = is_small(a) and known(a.shape[0]) <= LARGEST_WRITTEN_OUT
        return total(scale(_written_out_cofactors(b, a) if is_tiny else cofactors(a), tangents[0]))

    def expand(self, b: Builder, op: Op) -> Value:
        (a,) = op.operands
        if not is_small(a):
            # A long product could overflow on the way.
            return det_sign(a) * exp(log_det(a))
        pivots = self.pivots(b, op)
        factors = [load(pivots, each) for each in positions([known(a.shape[0])])]
        return det_sign(a) * absolute(math.prod(factors, start=_ONE))


def _written_out_cofactors(b: Builder, a: Value) -> Value:
    order = known(a.shape[0])

    def cofactor(rows: Sequence[int], columns: Sequence[int], i: int, j: int) -> Value:
        rows, columns = [*rows[:i], *rows[i + 1 :]], [*columns[:j], *columns[j + 1 :]]
        terms = [
            load(a, [const(rows[0]), const(column)]) * cofactor(rows, columns, 0, k)
            for k, column in enumerate(columns)
        ]
        minor = sum(terms[1:], terms[0]) if terms else _ONE
        return -minor if (i + j) % 2 else minor

    every = range(order)
    elements = [cofactor(every, every, i, j) for i in every for j in every]
    return b.emit(pack, *elements, sizes=(order, order))


class Cofactors(MatrixOperation):
    """cofactors(a): the gradient of the determinant."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        return cofactors_slope(tangents[0], *op.operands)

    def expand(self, b: Builder, op: Op) -> Value:
        (a,) = op.operands

        def by_inverse() -> list[Value]:
            # However small a pivot is, it cancels between the two factors.
            return [det(a) * inverse_transpose(b, a)]

        def by_svd() -> list[Value]:
            u, s, v = constant_svd(b, a)
            others = _product_without(s, [s])
            return [_rotated_back(u, diagonal_matrix(b, others), v)]

        magnitude, limits = absolute(det(a)), np.finfo(a.dtype)
        is_extreme = (magnitude < float(limits.tiny)) | (magnitude > float(limits.max))
        return b.branch(is_extreme, by_svd, by_inverse)[0]


class CofactorsSlope(MatrixOperation):
    """cofactors_slope(direction, a): the Hessian of the determinant, times a direction."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        (direction, a), (d_direction, d_a) = op.operands, tangents
        start = zeros_like(b, a) if d_direction is None else self(d_direction, a)
        if d_a is None:
            return start

        # The determinant is linear in each row: a derivative is a sum with one row replaced.
        def add_row(i: Value, so_far: Value) -> list[Value]:
            def replaced(matrix: Value, row: Value = _ZERO) -> Value:
                return update.apply(b, [i, None], matrix, row)

            return [so_far + replaced(self(replaced(d_a), replaced(a, row_at(b, direction, i))))]

        return b.loop(a.shape[0], [start], add_row)[0]

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], self(cotangent, op.operands[1]))

    def expand(self, b: Builder, op: Op) -> Value:
        # Through the inverse, terms that grow without bound near a singular matrix would cancel.
        direction, a = op.operands
        (u, s, v), order = constant_svd(b, a), a.shape[0]
        others = _product_without(s, [by_row(b, s, order), by_column(b, s, order)])
        others = select(on_diagonal(b, order), 0, others)
        rotated = product(flipped(u), direction, v)
        along = diagonal_matrix(b, product(others, diagonal(b, rotated)))
        return _rotated_back(u, along - scale(others, flipped(rotated)), v)


def _product_without(values: Value, left_out: Sequence[Value]) -> Value:
    """The product of `values`, none of them negative, less some of its factors."""

    def remaining(of: Callable[[Value], Value]) -> Value:
        return functools.reduce(operator.sub, map(of, left_out), total(of(values)))

    zeros = remaining(lambda x: convert(equal(x, 0), dtype=FLOAT))
    return select(zeros > 0, 0, exp(remaining(lambda x: log(select(equal(x, 0), 1, x)))))


def _rotated_back(u: Value, core: Value, v: Value) -> Value:
    """Cofactors turn with their matrix, and change sign under a reflection."""
    return det_sign(u) * det_sign(v) * product(u, core, flipped(v))


is_singular = IsSingular("is_singular")
det_sign = DetSign("det_sign")
log_det = LogDet("log_det")
det = Det("det")
cofactors = Cofactors("cofactors")
cofactors_slope = CofactorsSlope("cofactors_slope")
