"""What the compiler asks of an operation. Each primitive answers in one place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from s2sgrad.core.errors import InternalError
from s2sgrad.ir.nodes import PRIMITIVES, DType, Op, Operand, Value, const

if TYPE_CHECKING:
    from s2sgrad.ir.affine import Affine
    from s2sgrad.ir.builder import Builder
    from s2sgrad.ir.facts import Facts

Indices = Sequence[Value]
Read = Callable[[Value, Indices], Value]
Tangents = Sequence[Value | None]
Signature = tuple[DType, Sequence[Value]]


class Cotangents:
    """What a transpose rule adds to: one accumulator for each linear value."""

    def is_linear(self, value: Value) -> bool:
        raise NotImplementedError

    def add(self, value: Value, term: Value) -> None:
        """Add `term` to the cotangent of `value`, unless `value` is not linear."""
        raise NotImplementedError

    def amend(self, value: Value, change: Callable[[Value], Value]) -> None:
        """Replace the cotangent of `value`, which starts as zeros, with `change` of it."""
        raise NotImplementedError


class Primitive:
    has_effect = False  # It is never dropped, merged or recomputed, and may have no result.
    runs_once = False  # Nor may a derivative run the code around it a second time.
    differentiable = True  # False where the derivative is zero.
    writes_in_place = False  # The result takes over the memory of operand 0.
    changes_memory = False  # It may write to any array. Only after outlining for a device.
    is_view = False  # An array result shares the memory of operand 0.
    allocates = False  # The result is memory to write to, so two are never merged.
    fusible = False  # `element` works at any index.
    needs_typed_constants = False  # A bare literal among its operands would change its dtype.
    cost = 1.0  # Of one element, in additions.

    def __init__(self, name: str) -> None:
        self.name = name
        PRIMITIVES[name] = self

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *operands: Operand, **attributes: Any) -> Value:
        """Add this operation to the builder of its operands."""
        values = self.coerce(operands)
        for value in values:
            if value.builder is not None:
                return value.builder.emit(self, *values, **attributes)
        return self.evaluate(Op(self, values, attributes))

    def coerce(self, operands: Sequence[Operand]) -> list[Value]:
        """Operands as values, where a rule wrote plain numbers."""
        return [each if isinstance(each, Value) else const(each) for each in operands]

    def evaluate(self, op: Op) -> Value:
        """The result, when every operand is a constant."""
        raise self._lacks("constant")

    def infer(self, op: Op) -> Signature:
        """The dtype and shape of the result. It may not emit, even to compute a size."""
        raise self._lacks("type")

    def fold(self, b: Builder, op: Op) -> Value | None:
        """Something simpler that equals the result. An effect gives any value to be dropped."""
        return None

    def can_speculate(self, op: Op) -> bool:
        """Whether it is harmless to run where the program would not have."""
        return False

    def part(self, op: Op, position: int) -> Sequence[Any] | None:
        """A selector for each axis of an array operand, outside which it reads and writes nothing.

        None: it may touch every element.
        """
        return None

    def jvp(self, b: Builder, op: Op, tangents: Tangents) -> Value | None:
        """The tangent of the result. None, here and among `tangents`, is a symbolic zero."""
        raise self._lacks("forward")

    def transpose(self, b: Builder, op: Op, cotangent: Value, out: Cotangents) -> None:
        """For a linear operation: pass the cotangent of the result on to the operands."""
        raise self._lacks("transpose")

    def element(self, b: Builder, op: Op, indices: Indices, read: Read) -> Value:
        """One element of the result, from elements of the operands."""
        raise self._lacks("element")

    def spell(self, op: Op, target: str) -> str:
        """Python source for the operation, with `{0}`, `{1}` and so on for its operands."""
        raise self._lacks(f"{target} spelling")

    def affine(self, op: Op) -> Affine | None:
        """An integer result as a sum of multiples of other integers."""
        return None

    def bounds(self, op: Op, facts: Facts) -> Iterable[Affine]:
        """Forms in an integer result that are never negative."""
        return ()

    def alternatives(self, op: Op) -> Sequence[Value]:
        """Values of which an integer result always equals one."""
        return ()

    def implies(self, op: Op, holds: bool, facts: Facts) -> None:
        """Tell `facts` what follows once a condition, or a check, is known to hold or to fail."""

    def _lacks(self, rule: str) -> InternalError:
        return InternalError(f"the primitive {self.name} has no {rule} rule")
