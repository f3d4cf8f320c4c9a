"""Python is given copies. These tell whether it changed one, or kept one."""

import sys
from typing import Any

import numpy as np

from s2sgrad.core.trees import children, leaves, nodes, outline
from s2sgrad.frontend.context import Context
from s2sgrad.frontend.outside.boundary import Call
from s2sgrad.frontend.things.values import Array, Object


def fingerprint(tree: Any) -> Any:
    def describe(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.number | float | int | complex | str):
            return np.asarray(leaf).tobytes()
        return type(leaf)

    return outline(Call(None).encoded(tree), describe)


def reference_counts(tree: Any) -> list[int]:
    """Of what can change. A view counts as a reference to its base."""
    mutable = (x for x in nodes(tree) if isinstance(x, np.ndarray) or children(x) is not None)
    return [sys.getrefcount(each) for each in mutable if not isinstance(each, tuple)]


def arrays_in(cx: Context, tree: Any) -> list[Array]:
    return [each for each in mutable_in(cx, tree) if isinstance(each, Array)]


def mutable_in(cx: Context, tree: Any) -> list[Array | Object]:
    found: list[Array | Object] = []
    for leaf in leaves(tree):
        if isinstance(leaf, Object):
            found += [leaf, *mutable_in(cx, cx.contents(leaf))]
        elif isinstance(leaf, Array):
            found.append(leaf)
    return found
