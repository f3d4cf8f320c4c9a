"""Replaces matrix operations with LAPACK's routines, once no more derivatives are taken.

x = solve(b, a, lu)         ->      x = lu_solve(b, lu)
"""

from s2sgrad.ir.nodes import Function, Op
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.arrays.small_matrices import unroll_routines
from s2sgrad.optimize.pipeline import clean_up, run_passes
from s2sgrad.optimize.scalarize import scalarize
from s2sgrad.primitives.linalg.matrices import MatrixOperation


def expand_matrix_operations(function: Function, *, whole_arrays: bool) -> Function:
    """Leaves `function` as it was. Unless `whole_arrays`, small matrices become scalars."""
    if not _has_matrix_operations(function):
        return function
    # One expansion may use another.
    while _has_matrix_operations(function):
        function = _Expander().run(function)
    return function if whole_arrays else run_passes(clean_up(function), unroll_routines, scalarize)


def _has_matrix_operations(function: Function) -> bool:
    return any(isinstance(op.primitive, MatrixOperation) for op in function.body.walk())


class _Expander(Rewriter):
    def visit(self, op: Op) -> None:
        if not isinstance(op.primitive, MatrixOperation):
            return super().visit(op)
        return self.bind(op.result, op.primitive.expand(self.b, self.remapped(op)))
