"""Removes the markers, guards and assumptions that only differentiation and the optimiser need.

assume(n > 4)
y = stop_gradient(x)        ->      y = x
d_x = scale(y, d_y)                 d_x = y * d_y
"""

from s2sgrad.autodiff.checkpoints import OVER_BUDGET
from s2sgrad.ir.calls import all_ops, functions_of
from s2sgrad.ir.dataflow import flows, reached_from
from s2sgrad.ir.nodes import FALSE, TRUE, Function, Op
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.regions import is_call, is_region
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.numerics.reciprocals import worth_inverting
from s2sgrad.primitives import arithmetic, convolution, functions, layout, sparse
from s2sgrad.primitives.arithmetic import convert, divide, multiply, scale, stop_gradient, unscale
from s2sgrad.primitives.checks import assume, assume_size, require
from s2sgrad.primitives.creation import full, pack, size
from s2sgrad.primitives.gathering import gather, scatter_add
from s2sgrad.primitives.indexing import accumulate, index, update
from s2sgrad.primitives.layout import grow
from s2sgrad.primitives.logic import select
from s2sgrad.primitives.products import matmul, scale_matmul
from s2sgrad.primitives.reductions import sum_
from s2sgrad.primitives.rules import is_guarded
from s2sgrad.primitives.shifts import roll
from s2sgrad.primitives.watching import nudge

# Where one of these differs from its plain form, the plain form gives NaN.
_PLAIN: dict[Primitive, Primitive] = {
    scale: multiply,
    unscale: divide,
    scale_matmul: matmul,
    sparse.scale_product: sparse.product,
    sparse.scale_sampled_product: sparse.sampled_product,
    **{convolution.SCALING[factor]: each for factor, each in convolution.PLAIN.items()},
}
# These and their derivatives give NaN for a NaN operand, or else do not depend on that operand.
_PROPAGATE_NAN = {
    *_PLAIN,
    *(arithmetic.add, arithmetic.negative, arithmetic.subtract, divide, matmul, multiply, sum_),
    *(functions.cos, functions.exp, functions.log, functions.sin, functions.sqrt, functions.tanh),
    *(functions.half_power, functions.integer_power),
    *(accumulate, full, gather, grow, index, pack, scatter_add, select, size, update),
    *(layout.broadcast, layout.reshape, layout.shrink, layout.stretch, layout.transpose),
    roll,
}


def has_guards(function: Function) -> bool:
    return any(op.primitive in _PLAIN for op in all_ops(function))


def minds_guards(function: Function) -> bool:
    """Whether its own code differs when it is guarded."""
    return any(op.primitive in _PLAIN or op.primitive is is_guarded for op in function.body.walk())


def may_hide_nan(function: Function) -> bool:
    """Whether a NaN from an unguarded product could steer the function, and so leave no trace."""
    ops = list(function.body.walk())
    edges = ((x, y) for x, y in flows(ops) if y.is_float)
    tainted = reached_from((op.result for op in ops if op.primitive in _PLAIN), edges)
    users = (
        op
        for op in ops
        if (is_call(op) or not is_region(op)) and not tainted.isdisjoint(op.operands)
    )
    return not all(map(_propagates_nan, users))


def _propagates_nan(op: Op) -> bool:
    return op.primitive in _PROPAGATE_NAN or (op.primitive is convert and op.result.is_float)


def remove_markers(function: Function, *, guarded: bool, invert: bool) -> Function:
    """Unless `guarded`, zero times infinity is left to give NaN, which is much faster."""
    inverted = worth_inverting(function.body.ops) if invert and not guarded else set()
    return _MarkerRemover({} if guarded else _PLAIN, inverted).run(function)


def is_budget_check(op: Op) -> bool:
    return op.primitive is require and op["failure"] == OVER_BUDGET


def remove_budget_checks(function: Function, *, of_growing_tapes: bool = False) -> Function:
    """Works in place. A growing tape keeps its check by default, since no argument bounds it."""
    functions = functions_of(function) if of_growing_tapes else [function]
    for block in (block for each in functions for block in each.blocks()):
        if of_growing_tapes or not any(op.primitive is grow for op in block.ops):
            block.ops = [op for op in block.ops if not is_budget_check(op)]
    return function


def remove_assumptions(function: Function) -> Function:
    """Works in place."""
    for block in function.blocks():
        block.ops = [op for op in block.ops if op.primitive not in (assume, assume_size)]
    return function


class _MarkerRemover(Rewriter):
    def __init__(self, replacements: dict[Primitive, Primitive], inverted: set[Op]) -> None:
        super().__init__()
        self.replacements, self.inverted = replacements, inverted

    def visit(self, op: Op) -> None:
        if op.primitive in (stop_gradient, nudge):
            self.bind(op.result, self[op.operands[0]])
        elif op.primitive is is_guarded:
            self.bind(op.result, FALSE if self.replacements else TRUE)
        elif op in self.inverted:
            self.bind(op.result, self[op.operands[0]] * (1 / self[op.operands[1]]))
        elif op.primitive in self.replacements:
            plain = self.replacements[op.primitive]
            self.bind(op.result, self.b.emit(plain, *self.all(op.operands), **op.attributes))
        else:
            super().visit(op)
