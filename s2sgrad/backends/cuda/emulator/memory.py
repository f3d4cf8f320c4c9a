"""Pointers that check each access: its bounds, its type, and whether it is in a race."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import InternalError

READ, ATOMIC, WRITE = "reads", "atomically adds to", "writes"
_SEVERAL = -1


class EmulationError(InternalError):
    """Emitted code did what a GPU would not allow, or would get wrong."""


class RaceError(EmulationError):
    """Two threads touch one element, with no barrier between them, and one of them changes it."""


class AccessLog:
    """Records how each address was touched, and by which owner: a thread or a whole block."""

    def __init__(self) -> None:
        self.owner = 0
        self.entries: dict[int, tuple[str, int]] = {}

    def record(self, address: int, how: str) -> str | None:
        """What another thread did there, if the two conflict."""
        before, who = self.entries.setdefault(address, (how, self.owner))
        if who == self.owner:
            if before is not how:
                self.entries[address] = WRITE, who
        elif before is how and how is not WRITE:
            self.entries[address] = how, _SEVERAL
        else:
            return before
        return None


class Pointer:
    """A load gives a Python integer or a NumPy float. A store must have that same type."""

    def __init__(self, name: str, elements: Any, logs: Sequence[AccessLog]) -> None:
        self.name, self.elements, self.logs = name, elements, logs
        self.start, self.itemsize = elements.ctypes.data, elements.itemsize
        self.kind: type = elements.dtype.type if elements.dtype.kind == "f" else int

    def touch(self, position: int, how: str) -> None:
        if not 0 <= position < len(self.elements):
            raise EmulationError(f"a thread {how} {self.name}[{position}], which is out of bounds")
        for log in self.logs:
            if other := log.record(self.address(position), how):
                raise RaceError(f"one thread {how} {self.name}[{position}], and another {other} it")

    def address(self, position: int) -> int:
        return int(self.start + position * self.itemsize)

    def __getitem__(self, position: int) -> Any:
        self.touch(position, READ)
        return self.elements.item(position) if self.kind is int else self.elements[position]

    def __setitem__(self, position: int, value: Any) -> None:
        self.touch(position, WRITE)
        self._check(value)
        # Python's integers have not wrapped, as a register would have.
        self.elements[position] = (value + 2**63) % 2**64 - 2**63 if self.kind is int else value

    def add(self, position: int, term: Any) -> None:
        self.touch(position, ATOMIC)
        self._check(term)
        np.add.at(self.elements, position, self.elements.dtype.type(term))

    def _check(self, value: Any) -> None:
        if type(value) is not self.kind:
            raise EmulationError(f"{value!r} is stored in {self.name}, of {self.elements.dtype}")
