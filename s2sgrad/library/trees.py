"""Trees as vectors. The module runs as plain Python, and inside differentiated code too."""

from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.core.integer_slopes import IntegerSlope, IntegerSlopes
from s2sgrad.core.tree_map import tree_map


def ravel(tree: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The floating-point leaves as one vector, and the function that puts such a vector back."""
    parts: list[Any] = []

    def collect(leaf: Any) -> Any:
        if not isinstance(leaf, (IntegerSlope, IntegerSlopes)):
            parts.append(np.ravel(leaf))
        return leaf

    like = tree_map(collect, tree)
    flat = np.concatenate(parts) if parts else np.zeros(0)
    size = len(flat)

    def unravel(vector: Any) -> Any:
        vector, used = np.asarray(vector), 0
        if vector.shape != (size,):
            raise ValueError(f"a vector of shape ({size},) is needed, not {vector.shape}")

        def take(leaf: Any) -> Any:
            nonlocal used
            if isinstance(leaf, (IntegerSlope, IntegerSlopes)):
                return leaf
            part = vector[used : used + np.size(leaf)]
            used += np.size(leaf)
            part = part if np.iscomplexobj(leaf) else part.real
            if isinstance(leaf, np.ndarray):
                return part.reshape(leaf.shape).astype(leaf.dtype)
            return type(leaf)(part[0])

        return tree_map(take, like)

    return flat, unravel
