"""Making and seeding NumPy's generators."""

from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from s2sgrad.core.records import Stream
from s2sgrad.library.intrinsics import in_python
from s2sgrad.library.random.draws import drawn
from s2sgrad.library.registry import implements


def _call(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(np.random, name)(*arguments, **keywords)


@implements(np.random.default_rng)
def default_rng(seed: Any = None) -> Any:
    if isinstance(seed, Generator):
        return seed
    return in_python(_call, ("default_rng", seed), {}, Generator)


def _define_constructor(kind: type) -> None:
    @implements(kind)
    def construct(*arguments: Any, **keywords: Any) -> Any:
        return Stream(kind, in_python(kind, arguments, keywords, Generator).handle)


for _name in ["Generator", "RandomState", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"]:
    _define_constructor(getattr(np.random, _name))


@implements(RandomState.seed)
def reseed(rng: Any, /, seed: Any = None) -> None:
    drawn(rng, "seed", None, (), seed)


@implements(np.random.seed)
def seed_global_state(seed: Any = None) -> None:
    in_python(_call, ("seed", seed), {})
