"""What `lower.threads` adds to a program."""

from s2sgrad.ir.nodes import Op
from s2sgrad.ir.primitive import Primitive, Signature
from s2sgrad.primitives.elementwise import Elementwise


class OwnCopy(Primitive):
    """own_copy(total; kind): the operand, of which each thread needs a copy. It leaves no code.

    `kind` is the argument of `prange` that says how the copies are combined.
    """

    writes_in_place = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def spell(self, op: Op, target: str) -> str:
        return "{0}"


own_copy = OwnCopy("own_copy")
threads_for = Elementwise(
    "threads_for", lambda most, worth: max(int(min(most, worth)), 1), "threads_for({0}, {1})"
)
