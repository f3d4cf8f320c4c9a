"""Which function stands for which."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

IMPLEMENTATIONS: dict[Any, Any] = {}
# Of arrays and numbers. Each takes the object as its first argument.
PROPERTIES: dict[str, Any] = {
    "shape": np.shape,
    "ndim": np.ndim,
    "size": np.size,
    "T": np.transpose,
}
METHODS: dict[str, Any] = {
    name: getattr(np, name)
    for name in ("all", "any", "clip", "copy", "dot", "max", "mean", "min", "ravel", "round", "sum")
}


def implements(*functions: Any) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def method(implementation: F) -> F:
    METHODS[implementation.__name__] = implementation
    return implementation
