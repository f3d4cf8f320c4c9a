"""How a translation asks to be started again with a costlier strategy.

A function is first translated in the cheapest way: loops stay loops, integers are run-time values
and views that may overlap are copies. Code that would have to refuse the function instead adds to
the `Strategy`, which raises `Restart`. No choice is made twice, so restarts come to an end.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.reading.syntax import Definition
from s2sgrad.signature.paths import Path, Place

K = TypeVar("K")
V = TypeVar("V")

# A place in the inlined program. It is the same after a restart.
Site = tuple[Hashable, ...]


class Restart(Exception):  # noqa: N818 - it is control flow, not an error
    """The strategy has changed in a way that affects code which is already translated."""

    def __init__(self, choices: object = None, keys: Sequence[object] = ()) -> None:
        super().__init__()
        self.choices, self.keys = choices, keys  # What has changed, if that is not a switch.


class TooLongError(UnsupportedError):
    """No other way to translate the function would have fewer statements."""


class Choices(dict[K, V | None]):
    """The places where a costlier way is taken, each with the refusal that led to it, if any."""

    def require(self, keys: Iterable[K], reason: V | None = None) -> None:
        """Restarts the translation, unless all of `keys` are here already."""
        if new := [key for key in keys if key not in self]:
            self.update(dict.fromkeys(new, reason))
            raise Restart(self, new)


class Switch:
    """A costlier way that is taken for the whole function."""

    is_on = False

    def require(self) -> None:
        """Restarts the translation, unless it is on already."""
        if not self.is_on:
            self.is_on = True
            raise Restart

    def __bool__(self) -> bool:
        return self.is_on


class Remedy(Switch):
    """A switch that is tried against a refusal, and turned off again if that stays."""

    def __init__(self) -> None:
        self._failed: set[Hashable] = set()
        self._reason: Hashable = None

    def attempt(self, refusal: UnsupportedError, *, applies: bool) -> None:
        reason = refusal.problem, refusal.location
        if self.is_on and (reason == self._reason or isinstance(refusal, TooLongError)):
            self._failed.add(self._reason)
            self.is_on = False
            raise Restart
        if applies and not (self.is_on or reason in self._failed):
            self._reason = reason
            self.require()


@dataclass(frozen=True)
class Strategy:
    # Loops whose counter has to be a constant.
    unrolled: Choices[Site, None] = field(default_factory=Choices)
    # Loops whose counter selects from like items. They are unrolled, unless they are `rolled`.
    listed: Choices[Site, None] = field(default_factory=Choices)
    # By their syntax and line: loops over like items, whose body is too long to repeat.
    rolled: Choices[Hashable, None] = field(default_factory=Choices)
    # Loops whose first pass changes a type.
    peeled: Choices[Site, None] = field(default_factory=Choices)
    # Inputs that are compiled in: by their key, and an axis or None for the number itself.
    exact: Choices[tuple[Hashable, int | None], None] = field(default_factory=Choices)
    # Reshapes and the like that are windows on their base, and not copies of it.
    exact_views: Choices[Site, None] = field(default_factory=Choices)
    # 0-d arrays that have memory, and are not just numbers.
    in_memory: Choices[Site, None] = field(default_factory=Choices)
    recursive: Choices[Definition, None] = field(default_factory=Choices)
    # Recursive functions that were refused as such, and are inlined as far as they go.
    inlined: Choices[Definition, UnsupportedError] = field(default_factory=Choices)
    # By id, functions with a rule of their own that were refused, and run in Python.
    opaque: Choices[int, UnsupportedError] = field(default_factory=Choices)
    # Pure calls that run in their turn, because they read an object that may change.
    in_turn: Choices[Site, None] = field(default_factory=Choices)
    # Calls that may be given no derivative, because a later call could bring it back.
    sealed: Choices[Site, None] = field(default_factory=Choices)
    # Integers that an inner derivative holds constant after all.
    fixed_integers: Choices[Site, UnsupportedError] = field(default_factory=Choices)
    # Helpers whose result has to be a constant.
    kept_inline: Choices[Definition, None] = field(default_factory=Choices)
    # Arms that are exits: with the refusal, or None for one that was only long. See `paths`.
    left_out: Choices[Place, UnsupportedError] = field(default_factory=Choices)
    # Conditions and integers that are compiled in behind an exit.
    promoted: Choices[Place, None] = field(default_factory=Choices)
    trials: Path = field(default_factory=Path)  # The exits that the example has been seen to take.
    # Calls of helpers that Python makes, each with what kept it from being translated.
    in_python: Choices[Place, UnsupportedError] = field(default_factory=Choices)
    # The result of each call on constants, so that a class which one makes stays the same.
    folded: dict[Hashable, Any] = field(default_factory=dict)
    # Globals and attributes of classes that are assigned to.
    assigned: Choices[Hashable, None] = field(default_factory=Choices)
    # Helpers become functions of their own, unless that has led to a refusal.
    outlines: Switch = field(default_factory=Switch)
    inlines_all: Remedy = field(default_factory=Remedy)
    # A name for one of several objects is a `OneOf`, and not a new object that may alias each.
    chooses_objects: Switch = field(default_factory=Switch)
    # Even a long list of numbers gives constants to its loop, and no loop is `rolled`.
    unrolls_tables: Switch = field(default_factory=Switch)
    # A set is an object that can change, and not a `frozenset`.
    changes_sets: Switch = field(default_factory=Switch)
    # See `State.links`, which cost too much to keep unasked.
    needs_links: Switch = field(default_factory=Switch)
    # No watched array is a copy. See `watching`.
    taps_in_place: Switch = field(default_factory=Switch)
