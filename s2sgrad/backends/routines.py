"""The Python side of `call_python`."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.core.journal import Journal
from s2sgrad.primitives.python import HAS_FAILED, MARK, REWIND

# A draw of this many numbers is made again for a second run, and not kept.
MANY_NUMBERS = 64

_current: ContextVar["Routines"] = ContextVar("routines")


class Routines:
    """A program's Python functions, for one call. `sites` names each whose answers are recorded.

    Each of the `draws` gives its generator, and a function that draws from that or from a copy.
    """

    def __init__(
        self,
        routines: Sequence[Callable[..., Any]],
        sites: Mapping[int, Hashable],
        draws: Mapping[int, Callable[..., tuple[Any, Callable[[Any], Any]]]],
        journal: Journal,
        *,
        holds_errors: bool = False,
    ) -> None:
        self.draws, self.journal, self._holds_errors = draws, journal, holds_errors
        self._routines, self._sites = routines, sites
        self.error: BaseException | None = None  # Held until the code has asked `HAS_FAILED`.

    @contextmanager
    def from_the_start(self, *, repeats: bool) -> Iterator[None]:
        self.journal.is_kept |= repeats
        self.journal.restart()
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def answer(self, routine: int, arguments: tuple[Any, ...], size: int = 1) -> Any:
        if routine == HAS_FAILED:
            return self.error is not None
        if routine == MARK:
            return self.journal.mark(arguments)
        if routine == REWIND:
            return self.journal.rewind(arguments)
        if routine not in self._sites or not (self.journal.is_kept or self._holds_errors):
            return self._routines[routine](*arguments)
        try:
            return self._recorded(routine, arguments, size)
        except BaseException as error:
            if not self._holds_errors:
                raise
            self.error = error
            return 0

    def _recorded(self, routine: int, arguments: tuple[Any, ...], size: int) -> Any:
        if size >= MANY_NUMBERS and routine in self.draws:
            generator, draw = self.draws[routine](*arguments)
            if isinstance(generator, np.random.Generator | np.random.RandomState):
                return self.journal.draw(self._sites[routine], generator, draw)
        return self.journal.answer(self._sites[routine], self._routines[routine], arguments)


def answer(routine: int, blank: Any, arguments: tuple[Any, ...]) -> Any:
    """Calls a routine, and gives its result as the type of `blank`. An array fills `blank`."""
    if isinstance(blank, np.ndarray):
        blank[...] = _current.get().answer(routine, arguments, blank.size)
        return blank
    result = _current.get().answer(routine, arguments)
    return type(blank)(0 if result is None else result)


def is_draw(routine: int) -> bool:
    return routine in _current.get().draws


def rewinder() -> Callable[[], object]:
    """Marks the journal, and gives a function after which the calls since then are replayed."""
    routines = _current.get(None)
    if routines is None:
        return lambda: None
    routines.journal.mark((rewinder,))
    return partial(routines.journal.rewind, (rewinder,))
