"""Marks on the values that `watch` reports on. Both give their first operand as it is."""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.primitive import Primitive, Signature, Tangents
from s2sgrad.primitives.arithmetic import convert
from s2sgrad.primitives.creation import element_count
from s2sgrad.primitives.indexing import Span, index, load
from s2sgrad.primitives.layout import reshape


class Tap(Primitive):
    """tap(x; site). Only the first value of an assignment has a site. An integer has no result."""

    has_effect = True
    runs_once = True
    allocates = True

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        return tangents[0]


class Nudge(Primitive):
    """nudge(x, nudges, start): `x` plus a stretch of `nudges`, which are zero and never read.

    So the cotangent of that stretch is the gradient at `x`.
    """

    cost = 0.0

    def infer(self, op: Op) -> Signature:
        return op.operands[0].dtype, op.operands[0].shape

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        (x, _, start), (dx, d_nudges, _) = op.operands, tangents
        assert d_nudges is not None
        if x.rank:
            share = reshape(index.apply(b, [Span(start, element_count(x))], d_nudges), *x.shape)
        else:
            share = load(d_nudges, [start])
        share = convert(share, dtype=x.dtype)
        return share if dx is None else dx + share


tap = Tap("tap")
nudge = Nudge("nudge")
