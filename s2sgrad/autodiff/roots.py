"""The derivatives of a solution of `residual(y, ...) == 0`, however it was found.

Each step y -= inv(J) residual(y), with J fixed at the solution, makes one more order of derivative
right. Only the derivatives of those steps are ever computed.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.autodiff.convergence import Tolerance, is_root
from s2sgrad.autodiff.directions import by_colours, entries, first_rows
from s2sgrad.autodiff.fragments import Compiler, fragment
from s2sgrad.autodiff.linearize import jvp
from s2sgrad.autodiff.sparsity.patterns import POSITION, Detector
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FALSE, FLOAT, INT, TRUE, ZERO, Function, Value, const
from s2sgrad.ir.rewriter import inline
from s2sgrad.primitives.arithmetic import convert, stop_gradient, unscale
from s2sgrad.primitives.checks import Failure, require
from s2sgrad.primitives.creation import empty, iota, zeros_like
from s2sgrad.primitives.functions import absolute
from s2sgrad.primitives.layout import reshape
from s2sgrad.primitives.linalg import routines
from s2sgrad.primitives.linalg.matrices import by_column, by_row, count, diagonal
from s2sgrad.primitives.linalg.solves import solve
from s2sgrad.primitives.logic import not_equal
from s2sgrad.primitives.reductions import max_
from s2sgrad.primitives.rules import is_moving, solve_outside, surrogate

LARGEST_DENSE = 200

Solver = Callable[[Value], Value]


class Nearness(NamedTuple):
    """How near to a root the solution has to be, and what is raised otherwise."""

    tolerance: Tolerance
    failure: Failure


def as_root(
    b: Builder,
    residual: Function,
    arguments: Sequence[Value],
    order: int,
    singular: Failure,
    routine: int | None,
    nearness: Nearness,
) -> Value:
    """The first argument, a number or a vector. `routine` is a `SparseSolver`, if there is one."""
    constants = [stop_gradient(x) if x.is_float else x for x in arguments]
    solution, parameters = constants[0], arguments[1:]

    def refined() -> list[Value]:
        if solution.rank:
            inverse = _vector_solver(b, residual, constants, singular, routine)
        else:
            (slope,) = jvp(b, residual, constants, {0: const(1, solution.dtype)})[1]
            b.effect(require, not_equal(slope, 0), TRUE, failure=singular)
            inverse = functools.partial(_divided, slope=slope)
        is_near = is_root(b, residual, constants, inverse, nearness.tolerance)
        b.effect(require, is_near, TRUE, failure=nearness.failure)

        def step(_: Value, y: Value) -> list[Value]:
            (misfit,) = inline(b, residual, [y, *parameters])
            return [surrogate(solution, y - inverse(b.emit(surrogate, zeros_like(b, y), misfit)))]

        return b.loop(const(order), [solution], step, "k", unroll=2)

    moves: Value = functools.reduce(
        operator.or_, [is_moving(x) for x in parameters if x.is_float], FALSE
    )
    moves &= solution.shape[0] > 0 if solution.rank else TRUE
    return b.branch(moves, refined, lambda: [solution])[0]


def _divided(right: Value, slope: Value) -> Value:
    return unscale(right, slope)


def _vector_solver(
    b: Builder, residual: Function, constants: list[Value], singular: Failure, routine: int | None
) -> Solver:
    solution = constants[0]
    (size,), wide = solution.shape, Value(FLOAT, solution.shape)
    is_small = TRUE if routine is None else size <= LARGEST_DENSE

    def dense() -> list[Value]:
        flipped = by_colours(b, residual, constants, 0, b.emit(iota, size), size, wide)
        flipped = first_rows(b, flipped, size)
        scales = max_(absolute(flipped), axes=(0,))
        flipped /= by_column(b, scales, size)
        balanced = flipped / by_row(b, max_(absolute(flipped), axes=(1,)), size)
        pivots = absolute(diagonal(b, routines.lu_factor(balanced)))
        is_regular = (
            count(~(pivots > _least_pivot(solution.dtype) * convert(size, dtype=FLOAT))) < 1
        )
        b.effect(require, is_regular, TRUE, failure=singular)
        return [flipped, scales]

    def nothing() -> list[Value]:
        return [b.emit(empty, *[ZERO] * rank, dtype=FLOAT) for rank in (2, 1)]

    flipped, scales = b.branch(is_small, dense, nothing)

    def inverse(right: Value) -> Value:
        def here() -> list[Value]:
            column = reshape(convert(right, dtype=FLOAT) / reshape(scales, size), size, 1)
            found = solve(column, reshape(flipped, size, size), transposed=True, guarded=True)
            return [convert(reshape(found, size), dtype=right.dtype)]

        def outside() -> list[Value]:
            return [solve_outside(right, *constants, routine=routine, transposed=False)]

        return b.branch(is_small, here, outside)[0]

    return inverse


def _least_pivot(dtype: Any) -> float:
    """For each unknown, once rows and columns are scaled to 1. Less is no more than rounding."""
    return float(np.finfo(dtype).eps)


class SparseSolver:
    """Factorises the sparse Jacobian of a residual in its first parameter."""

    def __init__(self, residual: Function, compile_: Compiler, singular: Failure) -> None:
        self._residual, self._compile, self._singular = residual, compile_, singular

    @functools.cached_property
    def _detector(self) -> Detector:
        return Detector(self._residual, 0, self._compile, uses_zeros=True)

    @functools.cached_property
    def _entries(self) -> Callable[[list[Any]], list[Any]]:
        def body(
            b: Builder, colours: Value, places: Value, count: Value, *given: Value
        ) -> list[Value]:
            like = Value(FLOAT, given[0].shape)
            return [entries(by_colours(b, self._residual, given, 0, colours, count, like), places)]

        lists = [Value(POSITION, [Value(INT)]) for _ in range(2)]
        given = [*lists, Value(INT), *self._residual.parameters]
        return self._compile(fragment(f"{self._residual.name}_entries", given, body))

    def factorised(self, arguments: list[Any]) -> Callable[[Any, bool], Any]:
        """Gives what solves for a right side, with the matrix or with its transpose."""
        from scipy import sparse

        pairs = zip(arguments, self._detector.reads, strict=True)
        pattern = self._detector.pattern([x if is_read else np.shape(x) for x, is_read in pairs])
        (data,) = self._entries([pattern.colours, pattern.places, pattern.count, *arguments])
        size = len(arguments[0])
        matrix = sparse.csr_array((data, pattern.indices, pattern.indptr), shape=(size, size))
        with np.errstate(all="ignore"):
            rows = 1 / abs(matrix).max(axis=1).toarray().ravel()
            matrix = sparse.diags_array(rows) @ matrix
            columns = 1 / abs(matrix).max(axis=0).toarray().ravel()
            matrix = (matrix @ sparse.diags_array(columns)).tocsc()
        try:
            factors = sparse.linalg.splu(matrix)
        except RuntimeError:
            raise self._singular.exception(()) from None
        if not (abs(factors.U.diagonal()) > _least_pivot(arguments[0].dtype) * size).all():
            raise self._singular.exception(())
        return lambda right, transposed: (
            rows * factors.solve(columns * right, "T")
            if transposed
            else columns * factors.solve(rows * right)
        )
