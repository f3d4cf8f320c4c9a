"""Builtins over iterables."""

from typing import Any

from s2sgrad.library.registry import implements


@implements(sum)
def total(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


@implements(any)
def any_of(iterable: Any, /) -> bool:
    found = False
    for item in iterable:
        found = found or bool(item)
    return found


@implements(all)
def all_of(iterable: Any, /) -> bool:
    holds = True
    for item in iterable:
        holds = holds and bool(item)
    return holds


@implements(divmod)
def quotient_and_remainder(x: Any, y: Any, /) -> tuple[Any, Any]:
    return x // y, x % y


def extreme_of(choose: Any, iterable: Any) -> Any:
    """`max(iterable)` or `min(iterable)`."""
    best = None
    for item in iterable:
        best = item if best is None else choose(best, item)
    if best is None:
        raise ValueError("the sequence is empty")
    return best
