"""What emitted functions share: their global names, and the failures that they raise."""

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
# Stands on both sides of a failure's key, where its message will be. No `repr` or comment has it.
MARK = "\0"


class ModuleScope:
    def __init__(self, target: str, owner: str = "") -> None:
        """`owner` starts the keys of its failures."""
        self.target, self.owner = target, owner
        self.dialect = "cpu" if target == "cpu" else "numpy"  # How primitives are spelled.
        self.reserved = set(RESERVED)
        self.names: dict[Label, str] = {}  # The name of each recursive function.
        self.callees: dict[Function, str] = {}
        self.failures: dict[str, Failure] = {}
        self._keys: dict[tuple[Failure, int], str] = {}

    def claim(self, hint: str) -> str:
        name = next(each for each in variants(hint) if each not in self.reserved)
        self.reserved.add(name)
        return name

    def failure(self, failure: Failure) -> tuple[str, str]:
        """The name of an exception for emitted code to raise, and what stands for its message."""
        kind = failure.kind if failure.kind in _PLAIN_ERRORS else RuntimeError
        key = self._keys.setdefault((failure, id(failure.make)), f"{self.owner}:{len(self._keys)}")
        self.failures[key] = failure
        return kind.__name__, f"{MARK}{key}{MARK}"


def message_of(failure: Failure) -> str:
    message, place = failure.message, failure.location
    if failure.kind not in _PLAIN_ERRORS:
        message = f"{failure.kind.__name__}: {message}"
    return f"{message} ({os.path.basename(place.file)}:{place.line})" if place else message
