"""A linearized function beside its transpose."""

from dataclasses import dataclass

from s2sgrad.ir.dataflow import consumed_in, viewed
from s2sgrad.ir.nodes import Block, Op, Value
from s2sgrad.ir.regions import defined_in


@dataclass
class Adjoint:
    forward: Block
    backward: Block
    mirrors: dict[Op, Op]  # The forward region of each backward one.
    tangents: set[Value]

    def __post_init__(self) -> None:
        self.primals = defined_in(self.forward) - self.tangents
        self.consumed = consumed_in(self.forward.ops)

    def is_stable(self, array: Value) -> bool:
        """Whether the array keeps its contents for as long as it is in scope."""
        return viewed(array) not in self.consumed
