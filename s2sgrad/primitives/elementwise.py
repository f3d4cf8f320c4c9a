"""The engine behind every primitive that maps over elements.

Operands are scalars, or arrays of one shape: broadcasting and promotion are explicit in the IR.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from s2sgrad.ir.builder import Builder
from s2sgrad.ir.nodes import BOOL, INT, Const, DType, Op, Operand, Value, const, known
from s2sgrad.ir.primitive import Indices, Primitive, Read, Signature, Tangents
from s2sgrad.primitives.creation import full, uniform
from s2sgrad.primitives.spelling import dtype_name

# Takes the operands, the result and the tangent of one operand; gives that tangent's share.
Partial = Callable[..., Value]

_SHAPE = attrgetter("shape")


class Elementwise(Primitive):
    """`function` computes it on NumPy scalars; `source` spells it, or `scalar` or `cpu` does."""

    fusible = True

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        source: str,
        *partials: Partial | None,
        scalar: str | None = None,
        cpu: str | None = None,
        cost: float = 1.0,
        predicate: bool = False,
    ) -> None:
        super().__init__(name)
        self.function = function
        self.partials = partials
        self.differentiable = bool(partials)
        self.cost = cost
        self.predicate = predicate
        self._array_source = source
        self._scalar_source = scalar or source
        self._cpu_source = cpu or scalar or source

    def coerce(self, operands: Sequence[Operand]) -> list[Value]:
        values = [each for each in operands if isinstance(each, Value)]
        if len(values) == len(operands):
            return values
        dtype = values[0].dtype if values else INT
        return [each if isinstance(each, Value) else const(each, dtype) for each in operands]

    def dtype(self, op: Op) -> DType:
        return BOOL if self.predicate else op.operands[0].dtype

    def infer(self, op: Op) -> Signature:
        for each in op.operands:
            if each.shape:
                return self.dtype(op), each.shape
        return self.dtype(op), ()

    def evaluate(self, op: Op) -> Value:
        numbers = [each.dtype.type(known(each)) for each in op.operands]
        with np.errstate(all="ignore"):
            return const(self.function(*numbers, **op.attributes), self.dtype(op))

    def fold(self, b: Builder, op: Op) -> Value | None:
        operands = [uniform(each) if each.shape else each for each in op.operands]
        simpler: Value | None
        if operands != op.operands:
            simpler = b.emit(self, *operands, **op.attributes)
        elif isinstance(operands[0], Const) and all(isinstance(x, Const) for x in operands):
            simpler = self.evaluate(op)
        else:
            simpler = self.simplify(b, op, *operands)
        return None if simpler is None else self._spread(b, simpler, op)

    def simplify(self, b: Builder, op: Op, /, *operands: Any) -> Value | None:
        """An algebraic identity. A scalar may stand for an array that is full of it."""
        return None

    def can_speculate(self, op: Op) -> bool:
        # Arrays rely on a check that their shapes agree.
        return not any(map(_SHAPE, op.operands)) and self.never_raises(op)

    def never_raises(self, op: Op) -> bool:
        return True

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        shares = [
            partial(*op.operands, op.result, tangent, **op.attributes)
            for partial, tangent in zip(self.partials, tangents, strict=True)
            if partial is not None and tangent is not None
        ]
        return self._spread(b, sum(shares[1:], shares[0]), op) if shares else None

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        elements = [read(each, indices) if each.rank else each for each in op.operands]
        return b.emit(self, *elements, **op.attributes)

    def template(self, op: Op, target: str) -> str:
        if target == "cpu":
            return self._cpu_source
        return self._array_source if op.result.rank else self._scalar_source

    def spell(self, op: Op, target: str) -> str:
        source, dtype = self.template(op, target), op.result.dtype
        # Numba widens integers to 64 bits, where NumPy wraps in the type of the operands.
        widens = target == "cpu" and dtype.kind in "iu" and dtype != INT
        return f"{dtype_name(dtype)}({source})" if widens else source

    def _spread(self, b: Builder, value: Value, op: Op) -> Value:
        shape = () if value.shape else self.infer(op)[1]
        return b.emit(full, value, *shape) if shape else value
