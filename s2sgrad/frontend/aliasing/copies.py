"""Records the values that NumPy would keep in shared memory, but the translation copies.

Each is checked at a write or a use, so that a difference from Python is refused.
"""

from dataclasses import dataclass, field

from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.restarts import Site, Strategy
from s2sgrad.frontend.values.symbolic import Array, Cell, Number
from s2sgrad.ir.nodes import Value


@dataclass
class Copies:
    views: dict[Cell, Site] = field(default_factory=dict)  # Where each copy of a view was made.
    # The `TypeCode` of each array of mixed numbers, which here has the widest of their types.
    widened: dict[Cell, Value] = field(default_factory=dict)
    # For each identity of a 0-d array: the arrays that hold its element, as they were then.
    elements: dict[int, dict[Cell, Value]] = field(default_factory=dict)
    scalars: dict[int, Site] = field(default_factory=dict)  # Where each identity was made.
    reshaped: set[Array] = field(default_factory=set)  # See `arrays.shapes`.
    outer_numbers: list[Number] = field(default_factory=list)  # The 0-d arrays from outside.
    scratch: set[Cell] = field(default_factory=set)  # See `rules.solver_functions`.

    def keep_in_memory(self, strategy: Strategy) -> None:
        """Restarts with memory for each 0-d array that is part of an array which is written."""
        written = (k for k, cells in self.elements.items() if any(x.is_written for x in cells))
        strategy.in_memory.require(self.scalars[k] for k in written if k in self.scalars)

    def is_stale(self, state: State, scalar: Number) -> bool:
        """Whether an array that shares memory with this 0-d array has been written since."""
        shared = [x for each in scalar.identities for x in self.elements.get(each, {}).items()]
        return any(
            state.is_outdated(cell) or (cell.is_written and state.stored(cell) is not old)
            for cell, old in shared
        )
