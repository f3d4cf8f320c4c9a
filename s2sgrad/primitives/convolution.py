"""Convolution, for any spatial rank, stride and dilation, and the two transposes of it.

Space is one flat axis. Window `p` covers the places `corners[p] + offsets[t]`, which are in bounds.
Both tables ascend, and neither is empty. Each primitive is the derivative of one sum with respect
to one of its three factors:

    sum of inputs[n, corners[p] + offsets[t], c] * kernel[t, c, o] * outputs[n, p, o]

So it takes the other two, and its own transposes are among the three.
"""

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import Op, Value
from s2sgrad.ir.primitive import Cotangents, Signature
from s2sgrad.primitives.bilinear import Bilinear

FACTORS = ("inputs", "kernel", "outputs")


class Convolution(Bilinear):
    """convolution_<factor>(*other factors, corners, offsets, places; threads)"""

    def __init__(self, factor: str, *, guarded: bool) -> None:
        super().__init__(f"convolution_{factor}", guarded=guarded)
        self.factor, self.others = factor, [each for each in FACTORS if each != factor]

    def scaling(self) -> Bilinear:
        return SCALING[self.factor]

    def infer(self, op: Op) -> Signature:
        first, second, corners, offsets, places = op.operands
        shapes = {
            "inputs": [second.shape[0], places, first.shape[1]],
            "kernel": [offsets.shape[0], first.shape[2], second.shape[2]],
            "outputs": [first.shape[0], corners.shape[0], second.shape[2]],
        }
        return first.dtype, shapes[self.factor]

    def extents(self, op: Op) -> list[Value]:
        """Of the five indices of the sum."""
        factors = dict(zip([*self.others, self.factor], [*op.operands[:2], op.result], strict=True))
        return [*factors["outputs"].shape[:2], *factors["kernel"].shape]

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        factors = dict(zip(self.others, op.operands, strict=False))
        linear = next(name for name, each in factors.items() if out.is_linear(each))
        factors[self.factor], transposed = cotangent, SCALING[linear]
        operands = [factors[name] for name in transposed.others]
        out.add(factors[linear], transposed(*operands, *op.operands[2:], **op.attributes))


PLAIN = {factor: Convolution(factor, guarded=False) for factor in FACTORS}
SCALING = {factor: Convolution(factor, guarded=True) for factor in FACTORS}
