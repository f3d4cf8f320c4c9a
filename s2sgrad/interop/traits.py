"""Tells PyTorch and JAX how to rebuild a call's result, and whether it may run again."""

import functools
from collections.abc import Callable, Hashable

from s2sgrad.core.errors import Location, UnsupportedError
from s2sgrad.core.static import static_key
from s2sgrad.core.trees import outline
from s2sgrad.interop.stamps import stamp_of, stamp_of_answers
from s2sgrad.signature.call import Call
from s2sgrad.signature.placeholders import Output
from s2sgrad.signature.program import Program


class Traits:
    """The traits of one call. If the function `learns`, they come from its latest real run."""

    def __init__(
        self, key: Hashable, location: Location | None, program: Program, call: Call
    ) -> None:
        """Under `key`, the program's guards hold the tree of results."""
        self._key, self.location, self.learns = key, location, program.captures.learns
        self.promised: Hashable = None  # The `layout` that was given out ahead of a run.
        self.read(program, call)

    def read(self, program: Program, call: Call) -> None:
        captures = program.captures
        self.result = None if program.never_returns else captures.guards[self._key][1]
        self.is_random = captures.asks_python  # Whether a second run could give other results.
        self.changes_arguments, self.changes_globals = _changes(program, call)
        self.changes_arguments |= self.learns
        self._globals: Callable[[], int] = functools.partial(stamp_of, captures, call)
        self._answers = stamp_of_answers(call)

    def layout(self) -> Hashable:
        return outline(
            self.result, lambda x: x.position if isinstance(x, Output) else static_key(x)
        )

    def stamp(self) -> int:
        """Returns a checksum of all that the function reads besides its arguments."""
        return self._globals() ^ self._answers

    def check(self, expected: int | None, run: Call | None = None) -> None:
        """Refuses a derivative whose stamp is not its call's. `run` has its unknown calls."""
        answers = stamp_of_answers(run) if run else self._answers
        if expected is not None and expected != self._globals() ^ answers:
            raise UnsupportedError(
                "what this function reads besides its arguments has changed since the call, "
                "and this derivative would run it again",
                "Change it afterwards, or pass it as an argument.",
                self.location,
            )

    def refuse_if_random(self, library: str) -> None:
        if self.is_random:
            raise UnsupportedError(
                f"this function draws or reads a clock, and {library} would run it again",
                "Draw them outside, and pass them as an argument.",
                self.location,
            )

    def refuse_if_stateful(self, library: str) -> None:
        """Refuses a function with state, whose derivative would see what the plain run left."""
        self.refuse_if_random(library)
        if self.changes_globals:
            raise UnsupportedError(
                f"this function changes what is not its argument, and {library} would run it again",
                "Pass that state as an argument, and return its new value.",
                self.location,
            )


def _changes(program: Program, call: Call) -> tuple[bool, bool]:
    """Whether a plain run changes its arguments, and whether it changes anything else."""
    if program.changes is None:
        return False, False
    passed = set(map(id, call.containers))
    is_passed = [id(fetch(call)) in passed for fetch, _ in program.changes.objects]
    is_passed += [k < len(call.given) for k in program.uses.written]
    return any(is_passed), not all(is_passed)
