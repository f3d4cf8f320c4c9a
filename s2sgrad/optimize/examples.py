"""What the integers of a function come to, for one set of arguments."""

from collections.abc import Sequence
from typing import Any

from s2sgrad.core.errors import OtherSizesError
from s2sgrad.ir.nodes import Const, Function, Op, Value, const
from s2sgrad.primitives.checks import Failure
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.elementwise import Elementwise

# What a guard raises, where code takes something about its example for granted.
OTHER_SIZES = Failure(OtherSizesError, "this code is for other sizes")


class Example:
    def __init__(
        self, function: Function, arguments: Sequence[Any], *, checked: bool = False
    ) -> None:
        """Unless the arguments are `checked`, what has to wait for a check has no number."""
        self._arguments, self._checked = (
            dict(zip(function.parameters, arguments, strict=True)),
            checked,
        )
        self._numbers: dict[Value, Value | None] = {}

    def number(self, value: Value) -> Value | None:
        """A constant, or None if it takes more than the sizes and numbers among the arguments."""
        if value not in self._numbers:
            self._numbers[value] = self._evaluate(value)
        return self._numbers[value]

    def _evaluate(self, value: Value) -> Value | None:
        op = value.op
        if isinstance(value, Const) or value.rank:
            return None if value.rank else value
        if op is None:
            number = self._arguments.get(value)
            return None if number is None else const(number, value.dtype)
        if op.primitive is size:
            array = self._arguments.get(op.operands[0])
            return None if array is None else const(array.shape[op["axis"]])
        if not isinstance(op.primitive, Elementwise) or not (
            self._checked or op.primitive.can_speculate(op)
        ):
            return None
        operands = [number for each in op.operands if (number := self.number(each)) is not None]
        is_known = len(operands) == len(op.operands)
        return (
            op.primitive.evaluate(Op(op.primitive, operands, op.attributes)) if is_known else None
        )
