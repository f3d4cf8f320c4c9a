"""The leaves that stand for run-time values in trees of arguments and results."""

from __future__ import annotations

import itertools
from typing import Any, Self

import numpy as np

from s2sgrad.signature.call import Getter

next_age = itertools.count().__next__


class Symbolic:
    """The base of placeholders. They are leaves to `core.trees`, so none is a dataclass."""

    description = "a value"
    age: int

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Self:
        obj = super().__new__(cls)
        obj.age = next_age()
        return obj


class Foreign(Symbolic):
    """An object from outside that only Python can work with."""

    def __init__(self, kind: type, fetch: Getter, name: str = "") -> None:
        self.kind, self.fetch = kind, fetch
        self.description = f"an object of type {kind.__name__}"
        self.name = name or self.description


class Output(Symbolic):
    """Stands for a number or an array in a tree of results."""

    def __init__(self, position: int, weak: bool = False, is_slope: bool = False) -> None:
        self.position, self.weak = position, weak
        self.is_slope = is_slope  # It is the derivative by an integer. See `integer_slopes`.


class Shared(Symbolic):
    """A part of a tree that stands in several places, and is to be one object in all of them."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree


class Parameter(Foreign):
    """An input array that a result refers to. Frozen code has no call, so it uses `position`."""

    def __init__(self, fetch: Getter, position: int) -> None:
        super().__init__(np.ndarray, fetch)
        self.position = position


class Argument(Foreign):
    """A container among the arguments that a result refers to. Frozen code uses its `copy`."""

    def __init__(self, kind: type, fetch: Getter, copy: Any) -> None:
        super().__init__(kind, fetch)
        self.copy = copy
