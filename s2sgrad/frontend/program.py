"""A translated function, and how its IR relates to Python's arguments and results."""

from dataclasses import dataclass, field
from typing import Any

from s2sgrad.frontend.arguments import Captures
from s2sgrad.frontend.values import Symbolic
from s2sgrad.ir.nodes import Function


class Output(Symbolic):
    """Stands for a number or an array in the tree of results."""

    def __init__(self, position: int, weak: bool = False) -> None:
        self.position, self.weak = position, weak


@dataclass
class Pullback:
    """Takes the last outputs of its program, then a cotangent for each of the outputs `seeded`."""

    function: Function
    result: Any
    seeded: list[int]


@dataclass
class Program:
    """The parameters are the leaves of the arguments, and then the inputs of `captures`."""

    function: Function
    result: Any
    captures: Captures
    # The array parameters that the user's code sees, and those of them that it writes to.
    arrays: list[int] = field(default_factory=list)
    written: list[int] = field(default_factory=list)
    row_major: list[int] = field(default_factory=list)  # Those whose reshapes were taken for views.
    # Whether their final contents follow the result among the outputs. A derivative drops them.
    writes_back: bool = False
    never_returns: bool = False
    pullback: Pullback | None = None

    def results_only(self) -> Function:
        outputs = self.function.outputs
        del outputs[len(outputs) - len(self.written) * self.writes_back :]
        self.writes_back = False
        return self.function
