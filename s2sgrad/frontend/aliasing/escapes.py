"""Tracks the arrays and objects that have escaped to Python, which may keep a reference.

Python was given a copy, so it would miss a later write. Such a write, or the next read, is refused.
"""

from collections.abc import Iterable
from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.aliasing.state import State
from s2sgrad.frontend.values.symbolic import Array, Cell, Object
from s2sgrad.signature.call import Getter


class Escapes:
    def __init__(self) -> None:
        self._contents: dict[Cell | Object, Any] = {}
        self.copies: list[
            Getter
        ] = []  # Fetch the copies that Python holds, which it must not change.
        self.forbidden: dict[Cell | Object, UnsupportedError] = {}

    def add(self, state: State, objs: Iterable[Array | Object]) -> None:
        for obj in objs:
            holder = obj.cell if isinstance(obj, Array) else obj
            self._contents.setdefault(holder, _contents(state, holder))

    def forbid_changes(
        self, objs: Iterable[Array | Object], refusal: UnsupportedError, *, repeats: bool
    ) -> None:
        """Refuses later writes to `objs`. If this code `repeats`, earlier writes count too."""
        for obj in objs:
            if repeats and isinstance(obj, Array) and obj.cell.is_written:
                raise refusal
            self.forbidden[obj.cell if isinstance(obj, Array) else obj] = refusal

    def check_change(self, holders: Iterable[Cell | Object]) -> None:
        for each in filter(self.forbidden.__contains__, holders):
            raise self.forbidden[each]

    def are_outdated(self, state: State) -> bool:
        return any(_contents(state, holder) is not old for holder, old in self._contents.items())


def _contents(state: State, holder: Cell | Object) -> Any:
    return state.stored(holder) if isinstance(holder, Cell) else state.objects.get(holder)
