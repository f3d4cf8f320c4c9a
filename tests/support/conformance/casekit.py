"""How a conformance program is declared, and its oracle: plain Python and finite differences."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np


@dataclasses.dataclass
class Case:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    wrt: int | tuple[int, ...]
    grad: Any
    second: Any
    raises: type[BaseException] | None
    may_refuse: bool

    def fresh_args(self) -> list[Any]:
        """Arguments for one call. `args=(callable,)` builds them, which keeps views as views."""
        if len(self.args) == 1 and callable(self.args[0]):
            return list(self.args[0]())
        return list(copy.deepcopy(self.args))

    def active(self, args: list[Any]) -> Any:
        return args[self.wrt] if isinstance(self.wrt, int) else tuple(args[i] for i in self.wrt)

    def with_active(self, active: Any) -> list[Any]:
        args = self.fresh_args()
        pairs = [(self.wrt, active)] if isinstance(self.wrt, int) else zip(self.wrt, active)
        for position, value in pairs:
            args[position] = value
        return args


def case(*args, wrt=0, grad=None, second=True, raises=None, may_refuse=False):
    """Declare a scalar-valued function, with its arguments, as a conformance case.

    grad:       the exact gradient, where finite differences cannot give it (kinks, overflow).
    second:     False where no second derivative exists at this point; else True, or the exact
                product of the Hessian with a vector of ones.
    raises:     the exception that plain Python raises, and so the derivative must.
    may_refuse: a located `UnsupportedError` passes too; a wrong number never does.
    """

    def declare(function):
        function.case = Case(function, args, wrt, grad, second, raises, may_refuse)
        return function

    return declare


def is_float(leaf: Any) -> bool:
    return isinstance(leaf, float | np.floating) or (
        isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f"
    )


def map_floats(function: Callable[[Any], Any], tree: Any) -> Any:
    """Rebuild `tree` with `function` applied to its floating-point leaves."""
    if is_float(tree):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_floats(function, tree[key]) for key in sorted(tree)}
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*(map_floats(function, item) for item in tree))
    if isinstance(tree, tuple | list):
        return type(tree)(map_floats(function, item) for item in tree)
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        rebuilt = copy.copy(tree)
        for field in dataclasses.fields(tree):
            object.__setattr__(rebuilt, field.name, map_floats(function, getattr(tree, field.name)))
        return rebuilt
    return tree


def float_leaves(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    map_floats(leaves.append, tree)
    return leaves


def ravel(tree: Any) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(np.ravel(leaf) for leaf in float_leaves(tree))])


def unravel(vector: np.ndarray, like: Any) -> Any:
    offset = 0

    def take(leaf):
        nonlocal offset
        piece = vector[offset : offset + np.size(leaf)]
        offset += np.size(leaf)
        if not isinstance(leaf, np.ndarray):
            return type(leaf)(piece[0])
        return piece.reshape(leaf.shape).astype(leaf.dtype)

    return map_floats(take, like)


def slope(function: Callable[[float], Any], step: float = 1e-4) -> Any:
    """The derivative at 0, by a fourth-order central difference."""
    near, far = function(step) - function(-step), function(2 * step) - function(-2 * step)
    return (8 * near - far) / (12 * step)


def expected_gradient(case: Case, step: float = 1e-4) -> np.ndarray:
    if case.grad is not None:
        return ravel(case.grad)
    like = map_floats(
        lambda leaf: leaf.astype(np.float64) if isinstance(leaf, np.ndarray) else float(leaf),
        case.active(case.fresh_args()),
    )
    point = ravel(like)

    def along(direction):
        return lambda h: float(
            case.function(*case.with_active(unravel(point + h * direction, like)))
        )

    return np.array([slope(along(unit), step) for unit in np.eye(point.size)])
