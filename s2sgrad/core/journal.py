"""Records the results of calls back to Python, so that a second run can replay them."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.core.generators import get_state, set_state

_ACTS = "all sites with effects"


@dataclass(frozen=True)
class Question:
    """The site of a call with no side effect, which another translation may leave out."""

    site: Hashable


class _Raised(NamedTuple):
    error: BaseException


class _Redraw(NamedTuple):
    """Replaces a large draw in the record. `state` is None if the last redraw left it so."""

    state: bytes | None


class Journal:
    """Keeps results by their call site in the user's code, so that they survive recompiling."""

    def __init__(self) -> None:
        self.is_kept = False
        self._answers: dict[Hashable, list[Any]] = defaultdict(list)
        self._acts = 0  # How many of the answers came with an effect.
        self._places: Counter[Hashable] = Counter()
        self._states: dict[int, bytes] = {}  # Of each generator, after its latest redraw.
        self._marks: dict[Hashable, tuple[Counter[Hashable], dict[int, bytes]]] = {}
        self._copies: dict[int, Any] = {}  # Of the generators, to draw from again.

    def restart(self) -> None:
        self._places, self._states = Counter(), {}

    def resumed(self) -> "Journal":
        """Returns a copy for one run of a pullback, since several threads may run that at once."""
        other = copy.copy(self)
        other._marks, other._copies = dict(self._marks), {}
        return other

    def mark(self, name: tuple[Any, ...]) -> int:
        """Saves the position for `rewind` under `name`, or else under the number returned."""
        number = len(self._marks)
        self._marks[name or (number,)] = self._places.copy(), self._states.copy()
        return number

    def rewind(self, name: tuple[Any, ...]) -> None:
        places, states = self._marks[name]
        self._places, self._states = places.copy(), states.copy()

    def withdraw(self, site: Hashable) -> list[Any]:
        """Removes and returns the site's unreplayed results, whose work this run does otherwise."""
        answers, place = self._answers[site], self._places[site]
        later, answers[place:] = answers[place:], []
        self._acts -= len(later)
        return later

    def answer(self, site: Hashable, routine: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if isinstance(site, Question):
            site = Question((site, *(np.asarray(each).tobytes() for each in arguments)))
        return self._recalled(site, lambda: routine(*arguments))

    def draw(self, site: Hashable, generator: Any, draw: Callable[[Any], Any]) -> Any:
        """Draws or replays random numbers. It keeps only the state, which is far smaller."""
        key, drawn = id(generator), []

        def first() -> _Redraw:
            state = get_state(generator)
            drawn.append(draw(generator))
            is_next, self._states[key] = state == self._states.get(key), get_state(generator)
            return _Redraw(None if is_next else state)

        record = self._recalled(site, first)
        if drawn:
            return drawn[0]
        if key not in self._copies:
            self._copies[key] = copy.deepcopy(generator)
        set_state(again := self._copies[key], record.state or self._states[key])
        numbers, self._states[key] = draw(again), get_state(again)
        return numbers

    def _recalled(self, site: Hashable, ask: Callable[[], Any]) -> Any:
        answers, place, acts = self._answers[site], self._places[site], type(site) is not Question
        if place == len(answers):
            if acts and self._places[_ACTS] < self._acts:
                raise UnsupportedError(
                    "a second run of this function took another path, and would repeat an effect",
                    "Keep comparisons away from values that are within rounding of each other.",
                )
            try:
                answers.append(ask())
            except BaseException as error:
                answers.append(_Raised(error))
            self._acts += acts
        self._places[site] += 1
        self._places[_ACTS] += acts
        if type(answer := answers[place]) is _Raised:
            raise answer.error
        return answer
