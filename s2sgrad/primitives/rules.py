"""Values whose derivative does not follow from how they were computed."""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import BOOL, FALSE, Op, Value, const
from s2sgrad.ir.primitive import Cotangents, Primitive, Signature, Tangents
from s2sgrad.primitives.creation import number_in, zeros_like
from s2sgrad.primitives.python import call_python


class Identity(Primitive):
    """It gives its first operand, and is removed after the last differentiation."""

    cost = 0.0

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape


class Surrogate(Identity):
    """surrogate(x, y): the value of `x`, with the derivatives of `y`."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        return tangents[1]


class IsGuarded(Primitive):
    """is_guarded(): whether this is the run in which zero times infinity is zero."""

    differentiable = False

    def infer(self, op: Op) -> Signature:
        return BOOL, ()


class IsMoving(Primitive):
    """is_moving(x): false, until a derivative is taken in which `x` has a tangent."""

    differentiable = False

    def infer(self, op: Op) -> Signature:
        return BOOL, ()

    def evaluate(self, op: Op) -> Value:
        return FALSE

    def fold(self, b: Builder, op: Op) -> Value | None:
        return FALSE if number_in(op.operands[0]) is not None else None


class Shaped(Primitive):
    """Its first `rank` operands are the shape of its result."""

    def infer(self, op: Op) -> Signature:
        return op["dtype"], op.operands[: op["rank"]]


class Pushed(Shaped):
    """pushed(*shape, *tangents, *residuals; backward, count, dtype, rank)

    A tangent of which only the transpose is known. `backward` takes a cotangent and the residuals.
    """

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        operands = op.operands[op["rank"] :]
        tangents, residuals = operands[: op["count"]], operands[op["count"] :]
        for k, each in enumerate(tangents):
            kind = {"dtype": each.dtype, "rank": each.rank}
            options = {"backward": op["backward"], "output": k, **kind}
            out.add(each, b.emit(pulled, *each.shape, cotangent, *residuals, **options))


class SolveOutside(Primitive):
    """solve_outside(right, *constants; routine, transposed): Python solves a linear system."""

    cost = 100.0

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def fold(self, b: Builder, op: Op) -> Value | None:
        return zeros_like(b, op.operands[0]) if number_in(op.operands[0]) == 0 else None

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        return self(tangents[0], *op.operands[1:], **op.attributes)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        flipped = op.attributes | {"transposed": not op["transposed"]}
        out.add(op.operands[0], self(cotangent, *op.operands[1:], **flipped))

    def expand(self, b: Builder, op: Op) -> Value:
        right = op.operands[0]
        operands = [*right.shape, const(op["transposed"]), *op.operands]
        kind = {"dtype": right.dtype, "rank": 1, "pure": True}
        return b.emit(call_python, *operands, routine=op["routine"], label="solve", **kind)


# with_rule(y, *arguments; rule): `y`, which is differentiated by a `Rule` of `autodiff`.
with_rule = Identity("with_rule")
surrogate = Surrogate("surrogate")
is_guarded = IsGuarded("is_guarded")
is_moving = IsMoving("is_moving")
pushed = Pushed("pushed")
# pulled(*shape, *arguments; backward, output, dtype, rank). The backward sweep inlines it.
pulled = Shaped("pulled")
solve_outside = SolveOutside("solve_outside")
