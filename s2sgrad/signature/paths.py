"""What code takes for granted about the path of a call, and what a call has shown of its own."""

from collections.abc import Sequence
from typing import NamedTuple

from s2sgrad.core.errors import InternalError, OtherPathError

# A point in the inlined and unrolled program. It is the same in every translation and process.
Place = int
# Stands for the value at a place that one call has passed with different values.
MANY = "many"


class Exit(NamedTuple):
    """A guard that holds while the value at `place` is `expected`. An arm's is 1 once it runs."""

    place: Place
    expected: int | None


class Path(dict[Place, int | str]):
    """The values with which a call has taken exits."""

    def note(self, exits: Sequence[Exit], signal: OtherPathError) -> None:
        place = exits[signal.number].place
        if self.get(place) in (signal.value, MANY):
            raise InternalError("a call has taken the same exit twice")
        self[place] = MANY if place in self else signal.value

    def allows(self, exits: Sequence[Exit]) -> bool:
        return not self or all(self.get(place, expected) == expected for place, expected in exits)
