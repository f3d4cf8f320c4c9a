"""`tree_map` applies a function to the floating-point leaves of trees of parameters."""

from collections.abc import Callable
from typing import Any

from s2sgrad.core.conforming import is_float
from s2sgrad.core.integer_slopes import as_integer_slope, is_integer_slope
from s2sgrad.core.roles import passed_over
from s2sgrad.core.trees import assemble, children


def tree_map(fn: Callable[..., Any], *trees: Any, statistics: bool = False) -> Any:
    """The first tree, with `fn` of the trees' matching leaves for each floating-point one.

    A layer's settings stay as they are, and without `statistics` so do its running statistics.
    """
    if not trees:
        raise TypeError("tree_map needs at least one tree")
    first, items = trees[0], children(trees[0])
    if items is None:
        if is_integer_slope(first):
            return as_integer_slope(fn(*trees))
        return fn(*trees) if is_float(first) else first
    others = [matching(items, children(each)) for each in trees[1:]]
    kept = passed_over(type(first), statistics)
    parts = [
        x if k in kept else tree_map(fn, x, *(each[k] for each in others), statistics=statistics)
        for k, x in items.items()
    ]
    return assemble(first, items, parts)


def matching(items: dict[Any, Any], others: dict[Any, Any] | None) -> dict[Any, Any]:
    if others is None or others.keys() != items.keys():
        found = f"has {list(others)}" if others is not None else "is a leaf"
        raise ValueError(f"the trees differ: where the first has {list(items)}, another {found}")
    return others
