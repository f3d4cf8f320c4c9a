"""The stack frames of the calls that are being inlined."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from s2sgrad.core.errors import Location
from s2sgrad.frontend.reading.syntax import Definition, Node
from s2sgrad.frontend.restarts import Site
from s2sgrad.ir.nodes import Value
from s2sgrad.signature.paths import Place
from s2sgrad.signature.placeholders import next_age


@dataclass(eq=False)
class Frame:
    definition: Definition
    function: FunctionType  # It supplies the globals and the closure.
    enclosing: Frame | None = None  # For an inner function: where it was defined.
    is_library: bool = False
    signature: Hashable = None
    recursion: Any = None  # Its `Recursion`, if it calls itself.
    loops: list[Node] = field(default_factory=list)
    has_closures: bool = False
    site: Site = ()  # Where the call was made.
    place: Place = 0  # Of the call, or of the current pass of its loop.
    called_at: Location | None = None
    consumer: Consumer | None = None  # For a generator.
    latest_call: Node = None  # Tells two probes on one line apart.
    called_for_effect: Any = None  # What the latest call ran, if its result is unused.
    age: int = field(default_factory=next_age)

    def owner_of(self, name: str) -> Frame | None:
        """The frame, from this one outwards, that has such a variable. None for a global."""
        frame: Frame | None = self
        while frame is not None and name not in frame.definition.globals:
            if name in frame.definition.locals:
                return frame
            frame = frame.enclosing
        return None


@dataclass
class Consumer:
    """The loop over a generator. Its body is inlined at each `yield`."""

    frame: Frame
    loop: Node
    may_stop: bool
    take: Callable[[Any], Value]  # Runs a pass on an item, and gives whether the loop has ended.
