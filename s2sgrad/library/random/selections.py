"""Choosing and shuffling. Only positions are drawn, so the items keep their derivatives."""

import operator
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from s2sgrad.library.random.draws import as_returned, drawn, shape_of
from s2sgrad.library.registry import implements


def _chosen(rng: Any, a: Any, axis: int, size: Any, *options: Any, **keywords: Any) -> Any:
    count = np.asarray(a).item() if np.ndim(a) == 0 else np.shape(a)[axis]
    positions = drawn(rng, "choice", np.int64, shape_of(size), count, size, *options, **keywords)
    return as_returned(positions, size) if np.ndim(a) == 0 else np.take(a, positions, axis)


@implements(Generator.choice)
def choice(
    rng: Any,
    /,
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    axis: int = 0,
    shuffle: bool = True,
) -> Any:
    return _chosen(rng, a, axis, size, replace, p, shuffle=shuffle)


@implements(RandomState.choice)
def legacy_choice(
    rng: Any, /, a: Any, size: Any = None, replace: bool = True, p: Any = None
) -> Any:
    if np.ndim(a) > 1:
        raise ValueError("`a` must have one axis")
    return _chosen(rng, a, 0, size, replace, p)


@implements(Generator.permutation, RandomState.permutation)
def permutation(rng: Any, /, x: Any, axis: int = 0) -> Any:
    if isinstance(x, (int, np.integer)):
        return drawn(rng, "permutation", np.int64, max(operator.index(x), 0), x)
    return np.take(x, rng.permutation(np.shape(x)[axis]), axis)


def reorder(items: Any, order: Any) -> None:
    old = list(items)
    for k in range(len(old)):
        items[k] = old[order[k]]


@implements(Generator.shuffle, RandomState.shuffle)
def shuffle(rng: Any, /, x: Any, axis: int = 0) -> None:
    if isinstance(x, np.ndarray):
        x[...] = permutation(rng, x, axis)
    elif axis != 0:
        raise NotImplementedError("only an array can be shuffled along an axis")
    else:
        reorder(x, rng.permutation(len(x)))
