"""Tracks the states of the random generators that all shards share."""

import random
from collections.abc import Iterable
from typing import Any

import numpy as np

from s2sgrad.core.generators import get_state, set_state, state_holder
from s2sgrad.core.trees import leaves_of

States = dict[Any, bytes]


def among(arguments: Iterable[Any]) -> dict[Any, Any]:
    """Finds the generators in the arguments, under keys that are the same in a copy of them."""
    kinds = np.random.Generator | np.random.RandomState | random.Random
    found = leaves_of(kinds, tuple(arguments))
    return {("argument", k): state_holder(x) for k, x in enumerate(found)}


def states_of(generators: dict[Any, Any]) -> States:
    return {key: get_state(each) for key, each in generators.items()}


def restore(generators: dict[Any, Any], states: States) -> None:
    for key in generators.keys() & states.keys():
        set_state(generators[key], states[key])


def changes(before: States, after: States) -> States:
    return {key: each for key, each in after.items() if each != before.get(key)}
