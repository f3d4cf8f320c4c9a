"""The Python side of `call_python`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.primitives.python import MARK, REWIND, Question

_current: ContextVar["Routines"] = ContextVar("routines")
_ACTS = "all sites with effects"


class Journal:
    """Python's answers in one call, by the place in the user's code that asked.

    A run that repeats another's work is given them again, even if it was compiled otherwise.
    """

    def __init__(self) -> None:
        self.is_kept = False
        self._answers: dict[Hashable, list[Any]] = defaultdict(list)
        self._acts = 0  # How many of the answers came with an effect.
        self._places: Counter[Hashable] = Counter()
        self._marks: list[Counter[Hashable]] = []

    def restart(self) -> None:
        self._places, self._marks = Counter(), []

    def mark(self) -> int:
        self._marks.append(self._places.copy())
        return len(self._marks) - 1

    def rewind(self, mark: int) -> None:
        self._places = self._marks[mark].copy()

    def answer(self, site: Hashable, routine: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if not self.is_kept:
            return routine(*arguments)
        acts = not isinstance(site, Question)
        site = site if acts else (site, *(np.asarray(x).tobytes() for x in arguments))
        answers, place = self._answers[site], self._places[site]
        if place == len(answers):
            if acts and self._places[_ACTS] < self._acts:
                raise UnsupportedError(
                    "a second run of this function took another path, and would repeat an effect",
                    "Keep comparisons away from values that are within rounding of each other.",
                )
            answers.append(routine(*arguments))
            self._acts += acts
        self._places[site] += 1
        self._places[_ACTS] += acts
        return answers[place]


class Routines:
    """Those of one program, for one call. `sites` names each whose answers are recorded."""

    def __init__(
        self,
        routines: Sequence[Callable[..., Any]],
        sites: Mapping[int, Hashable],
        journal: Journal,
        draws: Container[int] = (),
    ) -> None:
        self.draws = draws
        self._routines, self._sites, self._journal = routines, sites, journal

    @contextmanager
    def from_the_start(self, *, repeats: bool) -> Iterator[None]:
        self._journal.is_kept |= repeats
        self._journal.restart()
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def answer(self, routine: int, arguments: tuple[Any, ...]) -> Any:
        if routine == MARK:
            return self._journal.mark()
        if routine == REWIND:
            return self._journal.rewind(*arguments)
        if routine not in self._sites:
            return self._routines[routine](*arguments)
        return self._journal.answer(self._sites[routine], self._routines[routine], arguments)


def answer(routine: int, blank: Any, arguments: tuple[Any, ...]) -> Any:
    """An array is written into `blank`."""
    result = _current.get().answer(routine, arguments)
    if isinstance(blank, np.ndarray):
        blank[...] = result
        return blank
    return type(blank)(0 if result is None else result)


def is_draw(routine: int) -> bool:
    return routine in _current.get().draws


def rewinder() -> Callable[[], object]:
    """What it gives has the calls from here on answered as they were."""
    routines = _current.get(None)
    if routines is None:
        return lambda: None
    return partial(routines.answer, REWIND, (routines.answer(MARK, ()),))
