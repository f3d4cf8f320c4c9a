"""Evaluates the scalars of a function for one set of arguments, without running the function."""

from collections.abc import Sequence
from typing import Any

from s2sgrad.core.errors import OtherSizesError
from s2sgrad.ir.affine import Affine
from s2sgrad.ir.nodes import Const, Function, Op, Value, const, known
from s2sgrad.primitives.checks import Failure
from s2sgrad.primitives.creation import size
from s2sgrad.primitives.elementwise import Elementwise

# What a guard raises when a call differs from the example that the code was specialised for.
OTHER_SIZES = Failure(OtherSizesError, "this code is for other sizes")
REPEATED_AXIS = Failure(OtherSizesError, "this code repeats no axis of a computed length")


class Example:
    def __init__(
        self, function: Function, arguments: Sequence[Any], *, checked: bool = False
    ) -> None:
        """Unless the arguments are `checked`, an operation that needs a check gives no number."""
        self._arguments = dict(zip(function.parameters, arguments, strict=True))
        self._checked = checked
        self._numbers: dict[Value, Value | None] = {}

    def number(self, value: Value) -> Value | None:
        """A constant, or None if it takes more than the sizes and numbers among the arguments."""
        if value not in self._numbers:
            self._numbers[value] = self._evaluate(value)
        return self._numbers[value]

    def evaluated(self, form: Affine) -> int | None:
        total = form.constant
        for atom, factor in form.terms:
            if (number := self.number(atom)) is None:
                return None
            total += factor * known(number)
        return total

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
        is_safe = self._checked or op.primitive.can_speculate(op)
        if not (is_safe and isinstance(op.primitive, Elementwise)):
            return None
        operands = [number for each in op.operands if (number := self.number(each)) is not None]
        if len(operands) < len(op.operands):
            return None
        return op.primitive.evaluate(Op(op.primitive, operands, op.attributes))
