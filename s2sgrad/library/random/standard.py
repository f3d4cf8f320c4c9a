"""The functions of Python's own `random`."""

import math
import random
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import in_python, refuse
from s2sgrad.library.random.selections import reorder
from s2sgrad.library.registry import implements

_FLOATS = "betavariate gammavariate paretovariate random triangular vonmisesvariate weibullvariate"


def _define_plain(function: Any, kind: type) -> None:
    @implements(function)
    def draw(*arguments: Any, **keywords: Any) -> Any:
        return in_python(function, arguments, keywords, kind).item()


def _define_normal(function: Any) -> None:
    @implements(function)
    def draw(mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return mu + float(in_python(function, (), {}, float)) * sigma


for _name in _FLOATS.split():
    _define_plain(getattr(random, _name), float)
_define_plain(random.randint, int)
_define_plain(random.randrange, int)
_define_normal(random.gauss)
_define_normal(random.normalvariate)


@implements(random.seed)
def seed(a: Any = None, version: int = 2) -> None:
    in_python(random.seed, (a, version), {})


@implements(random.uniform)
def uniform(a: Any, b: Any) -> Any:
    return a + (b - a) * random.random()


@implements(random.expovariate)
def expovariate(lambd: Any = 1.0) -> Any:
    return float(in_python(random.expovariate, (1.0,), {}, float)) / lambd


@implements(random.lognormvariate)
def lognormvariate(mu: Any, sigma: Any) -> float:
    return math.exp(random.normalvariate(mu, sigma))


@implements(random.choice)
def choice(seq: Any) -> Any:
    return seq[int(in_python(random.choice, (range(len(seq)),), {}, int))]


@implements(random.choices)
def choices(population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1) -> Any:
    arguments, keywords = (range(len(population)), weights), {"cum_weights": cum_weights, "k": k}
    return [population[at] for at in in_python(random.choices, arguments, keywords, int, k)]


@implements(random.sample)
def sample(population: Any, k: int, *, counts: Any = None) -> Any:
    positions = in_python(random.sample, (range(len(population)), k), {"counts": counts}, int, k)
    return [population[at] for at in positions]


def _shuffled_positions(count: int) -> list[int]:
    positions = list(range(count))
    random.shuffle(positions)
    return positions


@implements(random.shuffle)
def shuffle(x: Any) -> None:
    if isinstance(x, np.ndarray) and x.ndim > 1:
        refuse("random.shuffle loses rows of an array", "Use NumPy's shuffle.")
    reorder(x, in_python(_shuffled_positions, (len(x),), {}, int, len(x)))
