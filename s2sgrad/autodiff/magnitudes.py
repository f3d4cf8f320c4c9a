"""Forward mode in which nothing cancels, so that each output is measured in its own units."""

from collections.abc import Sequence
from dataclasses import replace

from s2sgrad.autodiff.linearize import Linearizer
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Function, Op, Value
from s2sgrad.ir.primitive import Tangents
from s2sgrad.primitives.bilinear import Bilinear
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.functions import absolute
from s2sgrad.primitives.gathering import Picking
from s2sgrad.primitives.indexing import Access
from s2sgrad.primitives.layout import LinearInArray
from s2sgrad.primitives.products import Matmul


def spread(b: Builder, function: Function, arguments: Sequence[Value], change: Value) -> Value:
    """`|J| |change|`: how far the terms of the only output move as the first argument does."""
    return _Magnitudes(b, function, change, counts_results=False).of(function, arguments)


def terms(b: Builder, function: Function, arguments: Sequence[Value]) -> Value:
    """The size of the terms of the only output. Times epsilon, it bounds the rounding error.

    For `exp(y) - 1` at a tiny `y` it is 1, where both `y` and the output are tiny.
    """
    return _Magnitudes(b, function, arguments[0], counts_results=True).of(function, arguments)


class _Magnitudes(Linearizer):
    def __init__(
        self, b: Builder, function: Function, change: Value, *, counts_results: bool
    ) -> None:
        super().__init__(b, function, [{0: absolute(change)}], None)
        self._counts_results = counts_results

    def of(self, function: Function, arguments: Sequence[Value]) -> Value:
        self.inline(function.body, arguments)
        return self.tangent(function.outputs[0])

    def by_rule(self, old: Value, op: Op, tangents: Tangents) -> Value | None:
        if isinstance(op.primitive, Bilinear | Matmul):
            op = replace(op, operands=[absolute(x) if x.is_float else x for x in op.operands])
        if not isinstance(op.primitive, Elementwise):
            whole = super().by_rule(old, op, tangents)
            # To go over an array for each element that is written would take quadratic time.
            is_moved = isinstance(op.primitive, Access | Picking | LinearInArray)
            return whole if whole is None or is_moved else absolute(whole)
        shares = [op.result] if self._counts_results else []
        for k in (k for k, each in enumerate(tangents) if each is not None):
            alone = [each if j == k else None for j, each in enumerate(tangents)]
            if (share := op.primitive.jvp(self.b, op, alone)) is not None:
                shares.append(share)
        sizes = list(map(absolute, shares))
        return sum(sizes[1:], sizes[0]) if sizes else None
