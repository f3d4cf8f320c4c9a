"""What the compiler can prove, for library code whose ranks depend on sizes."""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FALSE, TRUE, Op, Value
from s2sgrad.ir.primitive import Primitive


class IsCertain(Primitive):
    """is_certain(condition): whether it holds in every run. This always folds to a constant."""

    def fold(self, b: Builder, op: Op) -> Value | None:
        return TRUE if b.facts.truth(op.operands[0]) else FALSE


is_certain = IsCertain("is_certain")
