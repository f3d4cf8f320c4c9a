"""Names functions in refusals."""

from typing import Any

from s2sgrad.core.errors import UnsupportedError
from s2sgrad.frontend.values.classify import describe
from s2sgrad.signature.placeholders import Foreign


class UnknownArgumentsError(UnsupportedError):
    """The function is known, but not with these arguments."""

    def __init__(self, function: Any, problem: str, remedy: str) -> None:
        super().__init__(f"this call to {title(function)} is not supported: {problem}", remedy)
        self.function = function


def title(function: Any) -> str:
    if isinstance(function, Foreign):
        return function.name
    name, package = getattr(function, "__name__", None), getattr(function, "__module__", None)
    if name is None:
        return describe(function)
    return name if package in (None, "builtins") else f"{package}.{name}"
