"""Gives SSA values the few, reassigned variables that a person would use."""

from collections.abc import Collection, Container, Iterable, Iterator
from itertools import islice

from s2sgrad.backends.source.names import variants
from s2sgrad.ir.nodes import Value

_MOST_TRIED = 16


class Variables:
    def __init__(self, reserved: Collection[str]) -> None:
        self.reserved = reserved
        self.home: dict[Value, str] = {}
        self.occupant: dict[str, Value] = {}
        self.wished: dict[Value, str] = {}  # Where a value is headed, which would save a move.
        self._kinds: dict[str, tuple[object, int]] = {}
        self._unused: dict[str, tuple[str, Iterator[str]]] = {}  # Where each search goes on.

    def put(self, value: Value, name: str) -> str:
        self.home[value], self.occupant[name] = name, value
        self._kinds[name] = value.dtype, value.rank
        return name

    def fresh(self, hint: str) -> str:
        if hint not in self._unused:
            names = variants(hint)
            self._unused[hint] = next(names), names
        name, later = self._unused[hint]
        while name in self._kinds or name in self.reserved:
            name = next(later)
        self._unused[hint] = name, later
        return name

    def choose(
        self,
        value: Value,
        hint: str,
        live: Container[Value],
        first: Iterable[str | None] = (),
        taken: Collection[str] = (),
        *,
        is_new: bool = False,
    ) -> str:
        """A variable for `value` that holds nothing `live`: one of `first` if possible.

        Failing that, one that `is_new` has never been used.
        """

        def is_free(name: str) -> bool:
            # Numba gives a variable one type.
            fits = self._kinds.get(name, (value.dtype, value.rank)) == (value.dtype, value.rank)
            is_usable = name not in self.reserved and name not in taken
            return fits and is_usable and self.occupant.get(name) not in live

        for name in (*first, self.wished.get(value)):
            if name is not None and is_free(name):
                return name
        # A search through all variants would take quadratic time.
        used = islice(variants(hint), 0 if is_new or not hint else _MOST_TRIED)
        name = next(filter(is_free, used), None) or self.fresh(hint)
        self._kinds[name] = value.dtype, value.rank
        return name
