"""What the products that are left to support code have in common."""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.primitive import Primitive, Tangents


class Bilinear(Primitive):
    """Its operands are two factors, two arrays of positions and a length."""

    cost = 16.0

    def __init__(self, name: str, *, guarded: bool) -> None:
        super().__init__(f"scale_{name}" if guarded else name)
        self.routine, self.guarded = name, guarded

    def scaling(self) -> "Bilinear":
        """The same, with products formed by `scale`."""
        raise NotImplementedError

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        (left, right, *rest), (d_left, d_right, *_) = op.operands, tangents
        pairs = [] if d_left is None else [(d_left, right)]
        pairs += [] if d_right is None else [(left, d_right)]
        shares = [self.scaling()(*pair, *rest, **op.attributes) for pair in pairs]
        return sum(shares[1:], shares[0])

    def spell(self, op: Op, target: str) -> str:
        options = "".join(f", {name}={value}" for name, value in op.attributes.items())
        return f"{self.routine}({{0}}, {{1}}, {{2}}, {{3}}, {{4}}{options}, guarded={self.guarded})"
