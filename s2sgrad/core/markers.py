"""Functions that do nothing in plain Python and mean something to the compiler."""

from typing import Any, TypeVar

T = TypeVar("T")


def stop_gradient(x: T) -> T:
    """`x`, treated as a constant by derivatives of every order."""
    return x


class Wrapper:
    """A callable that may be no more than a compiled Python function, whose source is then read."""

    _plain_function: Any = None
