"""The Python side of `call_python`."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from s2sgrad.primitives.python import MARK, REWIND

_current: ContextVar["Routines"] = ContextVar("routines")


class Routines:
    """Those of one call. If it `repeats` its work, each answer is kept to be given again."""

    def __init__(
        self,
        routines: Sequence[Callable[..., Any]],
        unrecorded: Container[int],
        draws: Container[int] = (),
    ) -> None:
        self.draws = draws
        self._routines, self._unrecorded, self._repeats = routines, unrecorded, False
        self._answers: list[Any] = []
        self._place = 0

    @contextmanager
    def from_the_start(self, *, repeats: bool) -> Iterator[None]:
        self._repeats |= repeats
        self._place, token = 0, _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def answer(self, routine: int, arguments: tuple[Any, ...]) -> Any:
        if routine == REWIND:
            (self._place,) = arguments
        if routine in (MARK, REWIND):
            return self._place
        if not self._repeats or routine in self._unrecorded:
            return self._routines[routine](*arguments)
        if self._place == len(self._answers):
            self._answers.append(self._routines[routine](*arguments))
        self._place += 1
        return self._answers[self._place - 1]


def answer(routine: int, blank: Any, arguments: tuple[Any, ...]) -> Any:
    """An array is written into `blank`."""
    result = _current.get().answer(routine, arguments)
    if isinstance(blank, np.ndarray):
        blank[...] = result
        return blank
    return type(blank)(result or 0)


def is_draw(routine: int) -> bool:
    return routine in _current.get().draws


def rewinder() -> Callable[[], object]:
    """What it gives has the calls from here on answered as they were."""
    routines = _current.get(None)
    if routines is None:
        return lambda: None
    return partial(routines.answer, REWIND, (routines.answer(MARK, ()),))
