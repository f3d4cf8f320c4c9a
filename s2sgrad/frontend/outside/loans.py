"""What Python's own objects may still hold. They have copies, which miss any later change."""

from collections.abc import Iterable
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.outside.needs import Getter
from s2sgrad.frontend.things.state import State
from s2sgrad.frontend.things.values import Array, Cell, Object


class Loans:
    def __init__(self) -> None:
        self._contents: dict[Cell | Object, Any] = {}
        self.copies: list[Getter] = []  # A change to these is missed in turn.
        self.forbidden: dict[Cell | Object, UnsupportedError] = {}

    def add(self, state: State, things: Iterable[Array | Object]) -> None:
        for thing in things:
            holder = thing.cell if isinstance(thing, Array) else thing
            self._contents.setdefault(holder, _contents(state, holder))

    def forbid_changes(
        self, things: Iterable[Array | Object], refusal: UnsupportedError, *, repeats: bool
    ) -> None:
        """If this `repeats`, a write that has been translated already may come after it."""
        for thing in things:
            if repeats and isinstance(thing, Array) and thing.cell.is_written:
                raise refusal
            self.forbidden[thing.cell if isinstance(thing, Array) else thing] = refusal

    def check_change(self, holders: Iterable[Cell | Object]) -> None:
        for each in filter(self.forbidden.__contains__, holders):
            raise self.forbidden[each]

    def are_outdated(self, state: State) -> bool:
        return any(_contents(state, holder) is not old for holder, old in self._contents.items())


def _contents(state: State, holder: Cell | Object) -> Any:
    return state.stored(holder) if isinstance(holder, Cell) else state.objects.get(holder)
