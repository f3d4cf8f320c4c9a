"""Elementwise functions that are compositions of others."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.registry import implements


@implements(np.square)
def square(x: Any, /) -> Any:
    return np.multiply(x, x)


@implements(np.fabs)
def fabs(x: Any, /) -> Any:
    return np.absolute(np.multiply(x, 1.0))


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    raised = np.array(a) if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    if decimals >= 0:
        is_whole = np.asarray(a).dtype.kind != "f"
        rounded = a if is_whole else np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals
        return np.array(rounded)
    return np.array(np.rint(np.divide(a, 10.0**-decimals)) * 10.0**-decimals, np.asarray(a).dtype)


@implements(np.radians, np.deg2rad)
def radians(x: Any, /) -> Any:
    return np.multiply(x, math.pi / 180)


@implements(np.degrees, np.rad2deg)
def degrees(x: Any, /) -> Any:
    return np.multiply(x, 180 / math.pi)
