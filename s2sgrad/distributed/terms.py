"""The tasks that workers run: computing the term for a shard, and adding two terms."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import issparse

from s2sgrad.api.function import Function
from s2sgrad.core.conforming import is_float
from s2sgrad.core.tree_map import matching, tree_map
from s2sgrad.core.trees import assemble, children, leaves_of, map_leaves
from s2sgrad.distributed import generators
from s2sgrad.distributed.generators import States
from s2sgrad.distributed.placement import Parcel, opened


@dataclass
class Term:
    """A partial sum. Every leaf of a value is added, but only the floats of a gradient."""

    value: Any = None
    gradient: Any = None
    states: States = field(default_factory=dict)  # Of the shared generators that have moved.


@dataclass
class Failed:
    """The function's own error travels as a result, so that none is taken for a loss."""

    error: Exception


def term(
    loaded: tuple[Function, dict[Any, Any]],
    derivative: Parcel,
    arguments: Parcel,
    shard: Any,
    states: Parcel,
    previous: Term | Failed | None,
) -> Term | Failed:
    """The shared generators start from their `states`, or from where the `previous` left them."""
    if isinstance(previous, Failed):
        return previous
    try:
        function, shared = loaded[0], loaded[1] | generators.among(arguments.contents)
        moved = previous.states if previous else {}
        generators.restore(shared, states.contents | moved)
        before = generators.states_of(shared)
        if not isinstance(rest := opened(shard), tuple | list):
            raise TypeError(f"a shard must be a tuple of arguments, not a {type(rest).__name__}")
        given, value, gradient = (*arguments.contents, *rest), None, None
        if derivative.contents is None:
            value = _plain_call(function, given)
        elif derivative.contents == "value_and_grad":
            value, gradient = function.value_and_grad(*given)
        else:
            gradient = getattr(function, derivative.contents)(*given)
        moved = moved | generators.changes(before, generators.states_of(shared))
        return Term(map_leaves(_as_float, value), gradient, moved)
    except Exception as error:
        return Failed(error)


def added(first: Term | Failed, second: Term | Failed) -> Term | Failed:
    if isinstance(first, Failed) or isinstance(second, Failed):
        return first if isinstance(first, Failed) else second
    try:
        gradient = tree_map(_add, first.gradient, second.gradient)
        return Term(_add_values(first.value, second.value), gradient, first.states | second.states)
    except ValueError as error:
        return Failed(error)


def _plain_call(function: Function, given: tuple[Any, ...]) -> Any:
    """Calls `function` on copies if it may write to its arguments. Generators still advance."""
    program = function._find(given, {})[1].program
    if program.backward is not None:
        raise TypeError("pullbacks cannot be summed: use the sum's own grad")
    # What follows an unknown call may not have been translated yet.
    if program.uses.written or program.captures.changed_kinds or program.captures.learns:
        kinds = np.random.Generator | np.random.RandomState
        given = copy.deepcopy(given, {id(x): x for x in leaves_of(kinds, given)})
    return function(*given)


def _as_float(leaf: Any) -> Any:
    """Converts counts and flags to floats, so that they add up and never wrap around."""
    if type(leaf) in (bool, int):
        return float(leaf)
    is_array = isinstance(leaf, np.ndarray | np.generic) or issparse(leaf)
    if not is_array:
        return leaf
    # It may be a view of the shard.
    return leaf.astype(np.float64) if leaf.dtype.kind in "biu" else leaf.copy()


def _add_values(first: Any, second: Any) -> Any:
    if (items := children(first)) is not None:
        others = matching(items, children(second))
        return assemble(first, items, [_add_values(x, others[k]) for k, x in items.items()])
    if all(is_float(each) or issparse(each) for each in (first, second)):
        return _add(first, second)
    if type(first) is not type(second) or (isinstance(first, str | bytes) and first != second):
        raise ValueError(f"two shards give {first!r:.60} and {second!r:.60}, which have no sum")
    return first


def _add(x: Any, y: Any) -> Any:
    if np.shape(x) != np.shape(y):
        raise ValueError(f"two shards give results of shapes {np.shape(x)} and {np.shape(y)}")
    return x + y
