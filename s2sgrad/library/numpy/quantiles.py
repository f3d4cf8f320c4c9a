"""Medians and quantiles. `overwrite_input` permits a write, which is never made."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import run_when_compiling
from s2sgrad.library.numpy.reductions import as_rows, reduced_count, with_axes_kept
from s2sgrad.library.promotion import floating, is_python_number
from s2sgrad.library.registry import implements
from s2sgrad.primitives.ordering import ranked


def _of_each_slice(
    statistic: Any, leading: Any, a: Any, axis: Any, keepdims: bool, skips_nan: bool
) -> Any:
    """`statistic(columns, counts)` gets the slices, and how many numbers are in each."""
    rows = as_rows(a, axis)
    shape = rows.shape[1:]
    if len(rows) == 0 and a.dtype.kind == "f":
        rows = np.full((1, *shape), np.nan, a.dtype)
    columns = rows.reshape((len(rows), math.prod(shape)))
    if a.dtype.kind != "f":
        values = statistic(columns, len(rows))
    elif skips_nan:
        values = statistic(columns, np.maximum(np.sum(~np.isnan(columns), 0), 1))
    else:
        values = np.where(np.any(np.isnan(columns), 0), np.nan, statistic(columns, len(rows)))
    return with_axes_kept(values.reshape((*leading, *shape)), axis, a.ndim, keepdims)


def _sorted_at(columns: Any, counts: Any, *positions: Any) -> Any:
    """For each matrix of positions, the elements that sorting the columns would put there."""
    depth, width = len(positions[0]), columns.shape[1]
    ranks: Any = np.empty((len(positions), depth, width), int)
    for k, position in enumerate(positions):
        ranks[k] = np.clip(position, 0, counts - 1)
    places: Any = ranked(columns, ranks.reshape((len(positions) * depth, width)), axis=0)
    return columns[places.reshape(ranks.shape), np.arange(width)]


def _middle(columns: Any, counts: Any) -> Any:
    counts = np.reshape(counts, (1, np.size(counts)))
    lower, upper = _sorted_at(columns, counts, (counts - 1) // 2, counts // 2)
    return np.where(counts % 2 == 1, lower, (lower + upper) / 2)


@implements(np.median)
def median(
    a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    return _of_each_slice(_middle, (), floating(a), axis, keepdims, False)


@implements(np.nanmedian)
def nanmedian(
    a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    return _of_each_slice(_middle, (), floating(a), axis, keepdims, True)


def _position_of_element(method: str, q: Any, n: Any) -> Any:
    """The rank of the element that `method` picks, or None if the method interpolates."""
    if method == "lower" or (method == "linear" and q.dtype.kind != "f"):
        return np.floor((n - 1) * q)
    if method == "higher":
        return np.ceil((n - 1) * q)
    if method == "nearest":
        return np.rint((n - 1) * q)
    if method == "inverted_cdf":
        return np.ceil(n * q - 1)
    return np.rint(n * q) - 1 if method == "closest_observation" else None


@run_when_compiling
def _plotting_constants(method: str) -> tuple[float, float]:
    """With these as a and b, the k-th of n elements is the quantile (k - a) / (n + 1 - a - b)."""
    constants = {
        "interpolated_inverted_cdf": (0, 1),
        "hazen": (1 / 2, 1 / 2),
        "weibull": (0, 0),
        "median_unbiased": (1 / 3, 1 / 3),
        "normal_unbiased": (3 / 8, 3 / 8),
    }
    if method not in constants:
        raise ValueError(f"{method!r} is not a method for quantiles")
    return constants[method]


def _position_between(method: str, q: Any, n: Any) -> Any:
    if method == "linear":
        return (n - 1) * q
    if method == "midpoint":
        return (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2
    if method == "averaged_inverted_cdf":
        return (np.ceil(n * q - 1) + np.floor(n * q)) / 2
    a, b = _plotting_constants(method)
    return n * q + (a + q * (1 - a - b)) - 1


def _quantiles(
    a: Any, q: Any, whole: int, axis: Any, method: str, keepdims: bool, skips_nan: bool
) -> Any:
    a = np.asarray(a)
    levels = np.asarray(q) if whole == 1 else np.divide(q, whole)
    if not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError("a quantile must be from 0 to 1, and a percentile from 0 to 100")
    if reduced_count(a, axis) == 0 and not (skips_nan and a.dtype.kind == "f"):
        raise IndexError("an empty sample has no quantiles")
    is_python = is_python_number(q)

    def statistic(columns: Any, counts: Any) -> Any:
        level = np.ravel(levels)[:, None]
        position = _position_of_element(method, level, counts)
        if position is not None:
            return _sorted_at(columns, counts, position)[0]
        position = _position_between(method, level, counts)
        below = np.floor(position)
        lower, upper = _sorted_at(columns, counts, below, below + 1)
        share = np.asarray(position - below, np.result_type(a, 1.0 if is_python else levels * 1.0))
        # Interpolating from the nearer end keeps both ends exact.
        gap = upper - lower
        return np.where(share < 0.5, lower + gap * share, upper - gap * (1 - share))

    return _of_each_slice(statistic, levels.shape, a, axis, keepdims, skips_nan)


def _register(function: Any, whole: int, skips_nan: bool) -> None:
    @implements(function)
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        return _quantiles(a, q, whole, axis, method, keepdims, skips_nan)


_register(np.quantile, 1, skips_nan=False)
_register(np.percentile, 100, skips_nan=False)
_register(np.nanquantile, 1, skips_nan=True)
_register(np.nanpercentile, 100, skips_nan=True)
