"""Distances between points."""

import math
from typing import Any

import numpy as np
from scipy.spatial import distance

from s2sgrad.library.intrinsics import refuse
from s2sgrad.library.promotion import as_float64
from s2sgrad.library.registry import implements


def _points(x: Any) -> Any:
    points = as_float64(x)
    if points.ndim != 2:
        raise ValueError("the points must be the rows of a matrix")
    return points


def _lengths(gaps: Any, metric: str) -> Any:
    if metric == "sqeuclidean":
        return np.sum(gaps**2, axis=-1)
    if metric not in ("euclidean", "cityblock"):
        refuse("this metric is not supported", "Use euclidean, sqeuclidean or cityblock.")
    return np.linalg.norm(gaps, 1 if metric == "cityblock" else None, axis=-1)


@implements(distance.cdist)
def cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Any:  # noqa: N803
    a, b = _points(XA), _points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("the points must have one number of coordinates")
    return _lengths(a[:, None] - b, metric)


@implements(distance.pdist)
def pdist(X: Any, metric: str = "euclidean") -> Any:  # noqa: N803
    points = _points(X)
    first, second = np.triu_indices(len(points), 1)
    return _lengths(points[first] - points[second], metric)


@implements(distance.squareform)
def squareform(X: Any) -> Any:  # noqa: N803
    values = np.asarray(X)
    if values.ndim == 2:
        if not np.array_equal(values, values.T) or np.any(np.diagonal(values)):
            raise ValueError("the matrix must be symmetric, with zeros on its diagonal")
        return values[np.triu_indices(len(values), 1)]
    count = (1 + math.isqrt(1 + 8 * values.size)) // 2
    if values.ndim != 1 or count * (count - 1) != 2 * values.size:
        raise ValueError("there must be one distance for each pair of points")
    upper = np.zeros((count, count), values.dtype)
    upper[np.triu_indices(count, 1)] = values
    return upper + upper.T
