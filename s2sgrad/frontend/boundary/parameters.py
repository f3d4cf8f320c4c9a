"""Records where each IR parameter and each captured value of a translation comes from."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.values.symbolic import Cell, Object
from s2sgrad.ir.nodes import Value
from s2sgrad.signature.call import Call, Getter


@dataclass
class Inputs:
    call: Call  # The one that is being compiled for.
    # For each parameter of the IR, in order: its key, and how a call finds it.
    sources: dict[Value, tuple[Hashable, Getter]] = field(default_factory=dict)
    captured: dict[Hashable, Any] = field(default_factory=dict)  # The abstract value of each key.
    cells: dict[int, Cell] = field(default_factory=dict)  # For the array parameters, by position.
    # Containers by their ids. Holding each keeps its id valid.
    objects: dict[Any, tuple[Any, Object]] = field(default_factory=dict)
    row_major: set[Cell] = field(default_factory=set)  # Arrays whose layout the result depends on.
    # Parameters that Python is given, with the refusal for a derivative by one.
    held_constant: dict[Value, UnsupportedError] = field(default_factory=dict)

    def is_argument(self, parameter: Value) -> bool:
        """Whether `parameter` is an argument, whose key is its position, and not a capture."""
        key = self.sources[parameter][0]
        return type(key) is int and key < len(self.call.given)

    def array_getters(self) -> dict[Cell, Getter]:
        """The function that fetches each array parameter from a call."""
        getters = [fetch for _, fetch in self.sources.values()]
        return {cell: getters[k] for k, cell in self.cells.items()}
