"""Removes what mattered only until the last differentiation."""

from s2sgrad.ir.nodes import Function, Op
from s2sgrad.ir.primitive import Primitive
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.lower.reciprocals import worth_inverting
from s2sgrad.primitives import sparse
from s2sgrad.primitives.arithmetic import divide, multiply, scale, stop_gradient, unscale
from s2sgrad.primitives.checks import assume
from s2sgrad.primitives.products import matmul, scale_matmul

# Where one of these differs from its plain form, the plain form gives NaN.
_PLAIN: dict[Primitive, Primitive] = {
    scale: multiply,
    unscale: divide,
    scale_matmul: matmul,
    sparse.scale_product: sparse.product,
    sparse.scale_sampled_product: sparse.sampled_product,
}


def has_guards(function: Function) -> bool:
    return any(op.primitive in _PLAIN for op in function.body.walk())


def remove_markers(function: Function, *, guarded: bool, invert: bool) -> Function:
    """Unless `guarded`, zero times infinity is left to give NaN, which is much faster."""
    inverted = worth_inverting(function.body.ops) if invert and not guarded else set()
    return _MarkerRemover({} if guarded else _PLAIN, inverted).run(function)


def remove_assumptions(function: Function) -> Function:
    """Works in place."""
    blocks = [function.body, *(block for op in function.body.walk() for block in op.blocks)]
    for block in blocks:
        block.ops = [op for op in block.ops if op.primitive is not assume]
    return function


class _MarkerRemover(Rewriter):
    def __init__(self, replacements: dict[Primitive, Primitive], inverted: set[Op]) -> None:
        super().__init__()
        self.replacements, self.inverted = replacements, inverted

    def visit(self, op: Op) -> None:
        if op.primitive is stop_gradient:
            self.bind(op.result, self[op.operands[0]])
        elif op in self.inverted:
            self.bind(op.result, self[op.operands[0]] * (1 / self[op.operands[1]]))
        elif op.primitive in self.replacements:
            plain = self.replacements[op.primitive]
            self.bind(op.result, self.b.emit(plain, *self.all(op.operands), **op.attributes))
        else:
            super().visit(op)
