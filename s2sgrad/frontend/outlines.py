"""What a translation knows about the helpers that it keeps as functions of their own."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from s2sgrad.frontend.reading.syntax import Definition
from s2sgrad.frontend.restarts import Site
from s2sgrad.frontend.values.symbolic import Cell, Object
from s2sgrad.ir.fingerprint import Anchors, Fingerprints


class NotOutlinable(Exception):  # noqa: N818 - it is control flow, not an error
    """A helper does something that a call cannot describe, so it has to be inlined."""


@dataclass
class Open:
    """A helper that is being outlined."""

    depth: int  # How many frames lie outside it.
    reads: set[Cell | Object] = field(default_factory=set)  # Outer arrays and objects.


@dataclass
class Outlines:
    # By helper and the form of its arguments. None: that one has to be inlined.
    made: dict[tuple[Hashable, ...], Any] = field(default_factory=dict)
    open: list[Open] = field(default_factory=list)
    # For each helper that has been inlined: the weight of its code at each site.
    inlined: dict[Definition, dict[Site, int]] = field(default_factory=dict)
    repeated: int = 0  # The weight of all copies of helpers but the first.
    fingerprint: Fingerprints = field(default_factory=lambda: Fingerprints(Anchors()))

    def forbid(self) -> None:
        """Called ahead of anything that only works where the caller's code is at hand."""
        if self.open:
            raise NotOutlinable

    def note_read(self, holder: Cell | Object) -> None:
        is_outer = holder.initial is not None if isinstance(holder, Cell) else holder.fetch
        if self.open and is_outer:
            self.open[-1].reads.add(holder)
