"""`tree_map`"""

from collections.abc import Callable
from typing import Any

from s2sgrad.core.conforming import is_float
from s2sgrad.core.trees import assemble, children


def tree_map(fn: Callable[..., Any], *trees: Any) -> Any:
    """The first tree, with `fn` of the trees' matching leaves for each floating-point one."""
    if not trees:
        raise TypeError("tree_map needs at least one tree")
    first, items = trees[0], children(trees[0])
    if items is None:
        return fn(*trees) if is_float(first) else first
    others = [matching(items, children(each)) for each in trees[1:]]
    return assemble(
        first, items, [tree_map(fn, x, *(o[k] for o in others)) for k, x in items.items()]
    )


def matching(items: dict[Any, Any], others: dict[Any, Any] | None) -> dict[Any, Any]:
    if others is None or others.keys() != items.keys():
        found = f"has {list(others)}" if others is not None else "is a leaf"
        raise ValueError(f"the trees differ: where the first has {list(items)}, another {found}")
    return others
