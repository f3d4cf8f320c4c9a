"""Removes custom and implicit rules, and with them all that only a derivative would have needed.

t = rint(x)                         y = rint(x)
y = with_rule(t, x; rule)   ->
if is_moving(x): ...
"""

from s2sgrad.ir.nodes import FALSE, Function, Op
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.optimize.pipeline import clean_up, run_passes
from s2sgrad.primitives.rules import Identity, IsMoving, SolveOutside, solve_outside


def remove_rules(function: Function) -> Function:
    """Leaves `function` as it was."""
    if not any(
        isinstance(op.primitive, Identity | IsMoving | SolveOutside) for op in function.body.walk()
    ):
        return function
    # A call to Python is never dropped, so the solves that are dead have to go first.
    return run_passes(clean_up(_RuleRemover().run(function)), _SolveExpander().run)


class _RuleRemover(Rewriter):
    def visit(self, op: Op) -> None:
        if isinstance(op.primitive, IsMoving):
            return self.bind(op.result, FALSE)
        if not isinstance(op.primitive, Identity):
            return super().visit(op)
        return self.bind(op.result, self[op.operands[0]])


class _SolveExpander(Rewriter):
    def visit(self, op: Op) -> None:
        if op.primitive is not solve_outside:
            return super().visit(op)
        return self.bind(op.result, solve_outside.expand(self.b, self.remapped(op)))
