"""Supported Python from which the gradient and the tangents of an `Operation` are compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np

Flat = Callable[..., Any]


def weighted(function: Flat, count: int) -> Flat:
    """Returns a weighted sum of results. It takes `count` arguments, then weights or None."""

    def total(*given: Any) -> Any:
        pairs = zip(function(*given[:count]), given[count:], strict=True)
        return sum([np.sum(x * weight) for x, weight in pairs if weight is not None], 0.0)

    return total


def tangents_of(jvp: Flat, order: tuple[int, ...]) -> Flat:
    def tangents(*given: Any) -> Any:
        return jvp(*[given[k] for k in order])[1]

    return tangents
