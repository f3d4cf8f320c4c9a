"""Running sums and products along an axis. With `reverse`, a scan starts from the far end."""

from typing import Any

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.primitive import Cotangents, Primitive, Signature, Tangents
from s2sgrad.primitives.arithmetic import scale
from s2sgrad.primitives.spelling import slots


class Scan(Primitive):
    """scan(*arrays; axis, reverse), for arrays of one shape."""

    cost = 4.0

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def spell(self, op: Op, target: str) -> str:
        arrays = ", ".join(slots(range(len(op.operands))))
        return f"{self.name}({arrays}, {op['axis']}, {op['reverse']})"


def _opposite(op: Op) -> dict[str, Any]:
    return {"axis": op["axis"], "reverse": not op["reverse"]}


class RunningSum(Scan):
    """y[i] = y[i - 1] + x[i]"""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        return self(tangents[0], **op.attributes)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        out.add(op.operands[0], self(cotangent, **_opposite(op)))


class ProductsBefore(Scan):
    """y[0] = 1 and y[i + 1] = x[i] y[i]. No derivative divides, so zeros need no care."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        assert tangents[0] is not None
        return linear_recurrence(op.operands[0], scale(op.result, tangents[0]), **op.attributes)


class LinearRecurrence(Scan):
    """y[0] = 0 and y[i + 1] = scale(factors[i], y[i]) + terms[i]. It is linear in `terms`."""

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        d_factors, d_terms = tangents
        shares = [] if d_factors is None else [scale(op.result, d_factors)]
        shares += [] if d_terms is None else [d_terms]
        return self(op.operands[0], sum(shares[1:], shares[0]), **op.attributes)

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        # Term i reaches y[j] through the factors strictly between them, which is symmetric.
        factors, terms = op.operands
        out.add(terms, self(factors, cotangent, **_opposite(op)))


running_sum = RunningSum("running_sum")
products_before = ProductsBefore("products_before")
linear_recurrence = LinearRecurrence("linear_recurrence")
