"""Calls back to Python."""

from typing import Any

from s2sgrad.backends.routines import answer

__all__ = ["call_python"]


def call_python(routine: int, label: str, blank: Any, arguments: tuple[Any, ...]) -> Any:
    return answer(routine, blank, arguments)
