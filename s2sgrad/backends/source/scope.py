"""What the functions of one emitted module share: its global names and its error messages."""

import os

from s2sgrad.backends.source.names import RESERVED, variants
from s2sgrad.ir.nodes import Function
from s2sgrad.ir.regions import Label
from s2sgrad.primitives.checks import Failure

# Emitted code raises one of these with a message and its details. The caller then looks the
# message up, and raises the exception that the user's code would have.
_PLAIN_ERRORS = (
    IndexError,
    ValueError,
    TypeError,
    ZeroDivisionError,
    OverflowError,
    AssertionError,
    RecursionError,
    UnboundLocalError,
)


class ModuleScope:
    def __init__(self, target: str) -> None:
        self.target = target
        self.dialect = "cpu" if target == "cpu" else "numpy"  # How primitives are spelled.
        self.reserved = set(RESERVED)
        self.names: dict[Label, str] = {}  # The name of each recursive function.
        self.callees: dict[Function, str] = {}
        self.failures: dict[str, Failure] = {}

    def claim(self, hint: str) -> str:
        name = next(each for each in variants(hint) if each not in self.reserved)
        self.reserved.add(name)
        return name

    def failure(self, failure: Failure) -> tuple[str, str]:
        """The name of an exception for emitted code to raise, and a message that is its own."""
        kind = failure.kind if failure.kind in _PLAIN_ERRORS else RuntimeError
        message, place = failure.message, failure.location
        if kind is not failure.kind:
            message = f"{failure.kind.__name__}: {message}"
        if place is not None:
            message += f" ({os.path.basename(place.file)}:{place.line})"
        while (other := self.failures.setdefault(message, failure)) is not failure:
            if other == failure and other.make is failure.make:
                break
            message += " "
        return kind.__name__, message
