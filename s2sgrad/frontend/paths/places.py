"""Names the points of the inlined program, and keeps what a translation knows about its exits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.ir.nodes import Value
from s2sgrad.signature.paths import Place

_BITS = 32


def in_any_pass(place: Place) -> int:
    """What a place has in common with the same one in the other passes of unrolled loops."""
    return place & (1 << _BITS) - 1


def _after(place: Place, *parts: int) -> Place:
    return hash((place, *parts)) << _BITS | in_any_pass(hash((in_any_pass(place), *parts)))


class Places:
    """A place is a hash of its statement's, and of how many calls and branches came before it."""

    def __init__(self) -> None:
        self.current: tuple[Place, int] = 0, 0

    def next(self) -> Place:
        base, count = self.current
        self.current = base, count + 1
        return _after(base, count)

    def next_pass(self, place: Place) -> Place:
        """What takes the `place` of a call in a pass of its loop."""
        return self.next() >> _BITS << _BITS | in_any_pass(place)

    def enter(self, place: Place, *parts: int) -> None:
        """Starts to count anew, in a statement or an arm."""
        self.current = _after(place, *parts), 0


@dataclass(eq=False)
class Arm:
    """What runs where `condition` is `side`."""

    place: Place
    condition: Value
    side: bool
    is_optional: bool = False  # Whether it may be left out though it could be translated.


class LeaveOut(Exception):  # noqa: N818 - it is control flow, not an error
    """An open arm is not worth translating before a call takes it."""

    def __init__(self, arm: Arm) -> None:
        self.arm = arm


@dataclass
class Obstacle:
    """What has been learned about one refusal on its way out."""

    refusal: UnsupportedError
    is_reached: bool = False  # Whether the call is known to get there.
    is_in_package: bool = False
    helpers: list[Any] = field(default_factory=list)  # Those around it, innermost first.


@dataclass
class Paths:
    branches: dict[Value, list[Place]] = field(default_factory=dict)  # On each condition.
    # The places whose value, as a constant, might have prevented the latest refusal.
    wanted: list[Place] = field(default_factory=list)
    open_arms: list[Arm] = field(default_factory=list)
    # For each helper that is open: restarts with it left to Python, if it needs no translating.
    open_helpers: list[Callable[[], None]] = field(default_factory=list)
    wants_constant: bool = False  # Whether the current statement has asked for one.
    has_leftovers: bool = False  # Whether an arm was given up after it had captured or emitted.
    limit: tuple[int, Arm] | None = None  # The count of statements at which an arm is left out.
    survey: dict[Any, UnsupportedError] | None = None  # During one: the refusals, by line.
    _obstacle: Obstacle | None = None

    def obstacle(self, refusal: UnsupportedError) -> Obstacle:
        if self._obstacle is None or self._obstacle.refusal is not refusal:
            self._obstacle = Obstacle(refusal)
        return self._obstacle
