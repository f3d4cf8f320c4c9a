"""Primitives that exist only while a recurrence is being made."""

from s2sgrad.ir.nodes import Op
from s2sgrad.ir.primitive import Primitive, Signature
from s2sgrad.ir.rewriter import Rewriter
from s2sgrad.primitives.arithmetic import scale, unscale
from s2sgrad.primitives.creation import zeros_like
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.functions import log, power


class _Marker(Primitive):
    def __init__(self, name: str, *, differentiable: bool = True) -> None:
        super().__init__(name)
        self.differentiable = differentiable

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape


theta = _Marker("theta")  # t x'(t), whose coefficient k is k times that of x.
at_start = _Marker("at_start", differentiable=False)  # x(0)
displacement = _Marker("displacement")  # x(t) - x(0)

# Its rule needs no further power, but it divides by the base.
regular_power = Elementwise(
    "regular_power",
    power.function,
    "",
    lambda x, y, z, dx: scale(y * z, unscale(dx, x)),
    lambda x, y, z, dy: scale(scale(z, log(x)), dy),
)


class AtStart(Rewriter):
    """Copies code as it runs at t = 0."""

    def visit(self, op: Op) -> None:
        if op.primitive in (theta, displacement):
            self.bind(op.result, zeros_like(self.b, self[op.operands[0]]))
        elif op.primitive is at_start:
            self.bind(op.result, self[op.operands[0]])
        elif op.primitive is regular_power:
            self.bind(op.result, self.b.emit(power, *self.all(op.operands)))
        else:
            super().visit(op)
