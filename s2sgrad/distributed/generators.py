"""The states of the random generators that all shards share."""

import random
from collections.abc import Iterable
from typing import Any

import numpy as np

from s2sgrad.core.trees import leaves

States = dict[Any, Any]


def among(arguments: Iterable[Any]) -> dict[Any, Any]:
    """Under keys that are the same in a copy of the arguments."""
    kinds = np.random.Generator | np.random.RandomState | random.Random
    found = (each for each in leaves(tuple(arguments)) if isinstance(each, kinds))
    return {("argument", k): getattr(x, "bit_generator", x) for k, x in enumerate(found)}


def states_of(generators: dict[Any, Any]) -> States:
    return {key: _state(each) for key, each in generators.items()}


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.state


def restore(generators: dict[Any, Any], states: States) -> None:
    for key in generators.keys() & states.keys():
        if isinstance(each := generators[key], np.random.RandomState):
            each.set_state(states[key])
        elif isinstance(each, random.Random):
            each.setstate(states[key])
        else:
            each.state = states[key]


def changes(before: States, after: States) -> States:
    return {key: each for key, each in after.items() if not _is_same(each, before.get(key))}


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_is_same(x, b[key]) for key, x in a.items())
    return bool(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b)
