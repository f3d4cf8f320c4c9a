"""Keeps what a pullback needs of its call when a custom rule runs in Python."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.runtime.executable import Executable
from s2sgrad.signature.answers import NewFormError
from s2sgrad.signature.call import Call, fingerprint
from s2sgrad.signature.program import Later


def keep_for_later(
    executable: Executable,
    call: Call,
    values: Sequence[Any],
    run_again: Callable[[Call, NewFormError], Any],
) -> None:
    """Such a rule reads globals late, so they are checked. Its first result forces a rerun."""
    captures = executable.program.captures

    def outer() -> Any:
        return fingerprint([read() for read in captures.called_back])

    def check(now: Any, then: Any) -> None:
        if now != then:
            raise UnsupportedError(
                "a rule runs in Python, and an outer value that it reads has changed since vjp",
                "Return that value among the residuals, or call the pullback before the change.",
            )

    def again(error: NewFormError) -> Any:
        origin = call.resumed()
        origin.given = given
        check(fingerprint(captures.current(origin)), captured)
        return run_again(origin, error)[1]

    given = [each.copy() if isinstance(each, np.ndarray) else each for each in call.given]
    first, captured = outer(), fingerprint(list(values[len(given) :]))
    call.outcomes[Later] = Later(lambda: check(outer(), first), again)
