"""The exceptions that s2sgrad defines, and the places in user code that they point to."""

import re
from dataclasses import dataclass

_BEFORE_A_COMMENT = re.compile(r"""(?:"[^"]*"|'[^']*'|[^#])*""")


@dataclass(frozen=True)
class Location:
    """One line of the user's source."""

    file: str
    line: int
    text: str

    @property
    def code(self) -> str:
        """The text without a comment at its end."""
        return "".join(_BEFORE_A_COMMENT.findall(self.text)[:1]).rstrip()

    def __str__(self) -> str:
        place = f'File "{self.file}", line {self.line}'
        return f"{place}\n    {self.text}" if self.text else place


class S2SGradError(Exception):
    """The base of every exception that s2sgrad defines."""


class UnsupportedError(S2SGradError):
    """Code that s2sgrad refuses, because it cannot promise the right derivative."""

    def __init__(self, problem: str, remedy: str = "", location: Location | None = None) -> None:
        super().__init__(problem, remedy, location)
        self.problem = problem
        self.remedy = remedy
        self.location = location
        self.calls: list[Location] = []  # Those that lead to `location`, outermost first.
        self.others: list[UnsupportedError] = []  # What else stands in the way.

    def __str__(self) -> str:
        places = (f"  {each}" for each in (*self.calls, self.location) if each)
        others = (f"Also: {x.problem}\n  {x.location}" for x in self.others)
        return "\n".join(line for line in (self.problem, *places, self.remedy, *others) if line)


class ResultError(S2SGradError, TypeError, ValueError):
    """A function's result has the wrong type or shape for the transform applied to it."""


class ReportFileError(S2SGradError, ValueError):
    """A file is no gradient report, or is damaged."""


class InternalError(S2SGradError):
    """A fault in the compiler itself, never in the user's code."""


class Retry(Exception):  # noqa: N818 - it is control flow, not an error
    """A call must run again with other code, and has changed nothing. See `runtime.retries`."""


class OtherSizesError(Retry):
    """Code that was compiled for one call's slices and broadcasts met a call with others."""


class OtherPathError(Retry):
    """A call took the exit with that `number`, where a value that was compiled in was `value`."""

    def __init__(self, number: int, value: int = 1) -> None:
        super().__init__()
        self.number, self.value = number, int(value)


class OtherLengthsError(Retry):
    """Code that has the lengths of one call's short axes compiled in met a call with others."""


class OutgrownError(Retry):
    """Code whose inner loops were too short for threads met a much larger call."""


class TapeTooLargeError(Retry):
    """A sweep would store more than its budget, so it needs code that takes snapshots."""


class NearTieError(Retry):
    """The order of a sum could decide a comparison, so the call needs code that keeps Python's."""


class NotFiniteError(Retry):
    """A derivative gave NaN or inf, so it has to run again with guarded products."""


class ScratchTooSmallError(Exception):
    """The threads of a kernel need more memory of their own than they were given."""


class DeviceError(S2SGradError, RuntimeError):
    """The `cuda` target lacks a GPU or its packages."""
