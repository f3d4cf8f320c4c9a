"""Counting into bins. Weights have derivatives, and so do edges; which bin is hit has none."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import add_at, constant, refuse
from s2sgrad.library.numpy.outputs import cast
from s2sgrad.library.numpy.sorting import search_sorted
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements


def _totals(bins: Any, weights: Any, length: int) -> Any:
    totals = np.zeros(length, int if weights is None else np.result_type(weights, np.float64))
    if weights is not None and weights.shape != bins.shape:
        raise ValueError("there must be one weight for each element")
    add_at(totals, bins, 1 if weights is None else weights)
    return totals


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    if np.ndim(x) != 1 or minlength < 0:
        raise ValueError("bincount takes a vector, and a `minlength` that is not negative")
    if isinstance(x, np.ndarray) and x.dtype.kind not in "biu":
        raise TypeError("bincount takes integers")
    bins = np.asarray(x, int)
    if np.any(bins < 0):
        raise ValueError("bincount takes no negative elements")
    length = max(np.max(bins, initial=-1) + 1, minlength)
    return _totals(bins, None if weights is None else cast(weights, float, "safe"), length)


def _span(a: Any, given: Any) -> tuple[Any, Any]:
    if given is not None:
        low, high = given
    elif a.size:
        low, high = np.min(a), np.max(a)
    else:
        low, high = a.dtype.type(0), a.dtype.type(1)
    if not (low <= high and np.isfinite(low) and np.isfinite(high)):
        raise ValueError("the range of a histogram must be finite, with its lower end first")
    margin = 0.5 if low == high else 0.0
    return low - margin, high + margin


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    if isinstance(bins, str):
        return refuse("choosing bins by a rule is not supported", "Give their number or edges.")
    if np.ndim(bins):
        edges = np.asarray(bins)
        if edges.ndim != 1 or np.any(edges[1:] < edges[:-1]):
            raise ValueError("the edges must be a vector in increasing order")
        return edges
    if np.asarray(bins).dtype.kind == "f":
        raise TypeError("the number of bins must be an integer")
    if bins < 1:
        raise ValueError("the number of bins must be positive")
    a = floating(a)
    low, high = _span(a, range)
    edges = np.linspace(low, high, bins + 1, dtype=np.result_type(low, high, a))
    if np.any(edges[1:] <= edges[:-1]):
        raise ValueError("the range is too narrow for so many bins")
    return edges


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    a, edges = np.asarray(a), histogram_bin_edges(a, bins, range)
    weights = None if weights is None else np.asarray(weights)
    # One more bin at each end takes what lies outside. The last real one includes its upper edge.
    places = np.where(a == edges[-1], len(edges) - 1, search_sorted(edges, a, "right"))
    totals = _totals(places, weights, len(edges) + 1)[1:-1]
    counts = np.array(totals, int if weights is None else weights.dtype)
    if constant(density):
        return counts / np.asarray(np.diff(edges), float) / np.sum(counts), edges
    return counts, edges
