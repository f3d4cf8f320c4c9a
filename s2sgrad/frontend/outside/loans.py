"""What Python's own objects may still hold. They have copies, which miss any later change."""

from collections.abc import Iterable
from typing import Any

from s2sgrad.frontend.outside.needs import Getter
from s2sgrad.frontend.things.state import State
from s2sgrad.frontend.things.values import Array, Cell, Object


class Loans:
    def __init__(self) -> None:
        self._contents: dict[Cell | Object, Any] = {}
        self.copies: list[Getter] = []  # A change to these is missed in turn.

    def add(self, state: State, things: Iterable[Array | Object]) -> None:
        for thing in things:
            holder = thing.cell if isinstance(thing, Array) else thing
            self._contents.setdefault(holder, _contents(state, holder))

    def are_outdated(self, state: State) -> bool:
        return any(_contents(state, holder) is not old for holder, old in self._contents.items())


def _contents(state: State, holder: Cell | Object) -> Any:
    return state.stored(holder) if isinstance(holder, Cell) else state.objects.get(holder)
