"""Saves and restores the state of a random generator, NumPy's or Python's."""

import pickle
import random
from typing import Any

import numpy as np


def state_holder(obj: Any) -> Any:
    """A `Generator` keeps its state in its `BitGenerator`. Any other object is returned as is."""
    return obj.bit_generator if isinstance(obj, np.random.Generator) else obj


def get_state(generator: Any) -> bytes:
    """The state as a pickle, so that `==` can compare two."""
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    is_pythons = isinstance(generator, random.Random)
    return pickle.dumps(generator.getstate() if is_pythons else state_holder(generator).state)


def set_state(generator: Any, state: bytes) -> None:
    if isinstance(generator, np.random.RandomState):
        generator.set_state(pickle.loads(state))
    elif isinstance(generator, random.Random):
        generator.setstate(pickle.loads(state))
    else:
        state_holder(generator).state = pickle.loads(state)
