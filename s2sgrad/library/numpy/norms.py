"""Norms."""

from typing import Any

import numpy as np

from s2sgrad.library.registry import implements


@implements(np.linalg.norm)
def norm(x: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
    squares = np.sum(np.square(np.multiply(x, 1.0)), axis, keepdims=keepdims)
    return np.where(squares == 0, 0, np.sqrt(squares))
