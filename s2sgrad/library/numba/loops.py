"""Nests of loops, for a rank that is known only when compiling."""

from typing import Any


def visit_all(ranges: Any, visit: Any, index: Any = ()) -> None:
    """Calls `visit` with each tuple that has one integer from each of `ranges`."""
    if len(index) == len(ranges):
        visit(index)
    else:
        for k in ranges[len(index)]:
            visit_all(ranges, visit, (*index, k))
