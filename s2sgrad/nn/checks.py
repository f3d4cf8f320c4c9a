"""Checks on the arguments of an operation, whose errors name it and both shapes."""

import operator
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import setting

# One integer, or one for each spatial axis.
PerAxis = Any


class Check:
    """Checks for the operation `name`. Errors give the shapes of `x` and of `other`."""

    def __init__(self, name: str, x: Any, other: str = "", shape: Any = None) -> None:
        self.name, self.shape, self.other, self.other_shape = name, x.shape, other, shape

    def beside(self, other: str, shape: Any) -> "Check":
        return Check(self.name, self, other, shape)

    def that(self, holds: Any, problem: str, kind: type[Exception] = ValueError) -> None:
        if not holds:
            other = f", and {self.other} {self.other_shape}" if self.other else ""
            raise kind(f"{self.name}: {problem}. The input has shape {self.shape}{other}.")

    def spatial_rank(self) -> int:
        is_spatial = 3 <= len(self.shape) <= 5
        self.that(is_spatial, "the input needs a batch axis, 1 to 3 spatial axes and channels")
        return len(self.shape) - 2

    def per_axis(self, what: str, given: PerAxis, rank: int) -> tuple[int, ...]:
        sizes = (given,) * rank if np.ndim(given) == 0 else tuple(given)
        self.that(len(sizes) == rank, f"{what}={given} is not one integer or {rank} of them")
        for each in sizes:
            self.that(_is_integer(each) and each > 0, f"{what}={given} must be positive integers")
        return tuple(operator.index(each) for each in sizes)

    def settings(self, what: str, given: PerAxis, rank: int) -> tuple[int, ...]:
        """`per_axis` for a setting of the model, such as a stride, on which code is specialised."""
        return tuple(setting(each) for each in self.per_axis(what, given, rank))

    def pairs(self, what: str, given: Any, rank: int) -> tuple[tuple[int, int], ...]:
        """Amounts before and after each axis."""
        pairs: Any = ((given, given),) * rank if np.isscalar(given) else tuple(given)
        problem = f"{what}={given} is not one integer, or a pair for each of {rank} spatial axes"
        self.that(len(pairs) == rank, problem)
        for pair in pairs:
            self.that(np.ndim(pair) == 1 and len(pair) == 2, problem)
            self.that(_is_integer(pair[0]) and _is_integer(pair[1]), problem)
            self.that(pair[0] >= 0 and pair[1] >= 0, f"{what}={given} must not be negative")
        return tuple((operator.index(pair[0]), operator.index(pair[1])) for pair in pairs)


def _is_integer(number: Any) -> bool:
    return isinstance(number, (int, np.integer))


def finished(check: Check, y: Any, bias: Any, activation: Any) -> Any:
    """`activation(y + bias)`, where either may be None."""
    if bias is not None:
        fits = True
        for ours, theirs in zip(y.shape[::-1], np.shape(bias)[::-1], strict=False):
            fits = fits and (ours == theirs or theirs == 1 or ours == 1)
        check.beside("the bias", np.shape(bias)).that(
            fits, f"the bias does not broadcast against a result of shape {y.shape}"
        )
        y = y + bias
    problem = "the activation must be a function, such as nn.relu"
    check.that(not isinstance(activation, str), problem, TypeError)
    return y if activation is None else activation(y)


def as_floats(*arrays: Any) -> tuple[Any, ...]:
    """The arrays in their common floating-point dtype."""
    arrays = tuple(np.asarray(each) for each in arrays)
    dtype = np.result_type(np.float32, *[each.dtype for each in arrays])
    return tuple(np.asarray(each, dtype) for each in arrays)
