"""A primitive whose values come from SciPy's own code, on every target."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import FLOAT, Op, Value
from s2sgrad.ir.primitive import Tangents
from s2sgrad.primitives.arithmetic import convert, scale
from s2sgrad.primitives.elementwise import Elementwise
from s2sgrad.primitives.spelling import slots

# Takes the operands and the result, and gives a partial derivative. A name stands for a
# parameter in which the derivative has no closed form.
Slope = Callable[..., Value] | str


class Special(Elementwise):
    """`scipy.special.<name>`, with one slope for each operand.

    It is computed in float64, as SciPy mostly does, and so are its slopes. If `has_degree`, the
    first operand holds whole numbers and is passed as an integer. `source` and `cpu` are for a
    function that the target finds elsewhere.
    """

    def __init__(
        self,
        name: str,
        *slopes: Slope,
        has_degree: bool = False,
        source: str | None = None,
        cpu: str | None = None,
        cost: float = 80.0,
    ) -> None:
        operands = slots(range(len(slopes)))
        if has_degree:
            operands[0] = "np.int64({0})"
        arguments = ", ".join(operands)
        source = source or f"special.{name}({arguments})"
        cpu = cpu or f"scipy_special('{name}', {arguments})"
        super().__init__(name, self._call, source, cpu=cpu, cost=cost)
        self.slopes, self.has_degree, self.differentiable = slopes, has_degree, True

    def _call(self, first: Any, *rest: Any) -> Any:
        function = getattr(import_module("scipy.special"), self.name)
        return function(np.int64(first) if self.has_degree else first, *rest)

    def fold(self, b: Builder, op: Op) -> Value | None:
        if self.dtype(op) == FLOAT:
            return super().fold(b, op)
        wide = b.emit(self, *(convert(each, dtype=FLOAT) for each in op.operands))
        return convert(wide, dtype=self.dtype(op))

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        shares = []
        for slope, tangent in zip(self.slopes, tangents, strict=True):
            if tangent is None:
                continue
            if isinstance(slope, str):
                raise UnsupportedError(
                    f"the derivative of scipy.special.{self.name} in its {slope} is not supported",
                    "Keep that parameter out of `wrt`, or pass it through sg.stop_gradient.",
                    op.origin.location,
                )
            shares.append(scale(slope(*op.operands, op.result), tangent))
        return self._spread(b, sum(shares[1:], shares[0]), op)
