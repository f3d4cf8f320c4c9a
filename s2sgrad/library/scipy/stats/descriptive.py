"""The statistics whose `axis`, `keepdims` and `nan_policy` SciPy handles in one decorator.

This stands in for the decorator, on plain arrays. The statistic itself is read from its source.
"""

import inspect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from s2sgrad.library.intrinsics import constant, from_source, refuse
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements, stands_for
from s2sgrad.library.scipy.plumbing import private, promote, unregistered
from s2sgrad.library.scipy.stats.formulas import guarded

_NAMES = """circmean circstd circvar differential_entropy entropy gmean hmean iqr kstat kstatvar
kurtosis median_abs_deviation moment pmean sem skew tmax tmean tmin trim_mean tsem tstd tvar
variation"""
_SETTINGS = """hypotest_fun_in n_samples kwd_samples default_axis override is_too_small
n_outputs result_to_tuple tuple_to_result"""


def _along_last(sample: Any, axes: tuple[int, ...]) -> Any:
    moved = np.moveaxis(sample, axes, tuple(range(-len(axes), 0)))
    return moved.reshape((*moved.shape[: -len(axes)], math.prod(moved.shape[-len(axes) :])))


def _given(setting: Any, keywords: Any) -> Any:
    return from_source(setting, keywords) if callable(setting) else setting


def _define(function: Any, settings: list[Any]) -> None:
    statistic, count, optional, default_axis, override, is_too_small, *results = settings
    outputs, taken_apart, put_together = results
    names, original = tuple(inspect.signature(statistic).parameters), unregistered(function)
    optional, spreads_nan = tuple(optional), override["nan_propagation"]

    @implements(function)
    def reduced(*arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(names[: len(arguments)], arguments, strict=True), **keywords)
        is_twice = len(given) < len(arguments) + len(keywords)
        is_masked = any(isinstance(each, np.ma.MaskedArray) for each in given.values())
        is_plain = given.pop("nan_policy", "propagate") == "propagate" and "_no_deco" not in given
        if is_twice or is_masked or not is_plain:
            return original(*arguments, **keywords)
        keys = [*names[: _given(count, given)], *[x for x in optional if given.get(x) is not None]]
        axis = constant(given.pop("axis", default_axis))
        keepdims, width = constant(given.pop("keepdims", False)), _given(outputs, given)
        samples = [
            np.atleast_1d(x) for x in promote(*[given.pop(k) for k in keys], None, xp=np)[:-1]
        ]
        rank = max([each.ndim for each in samples])
        if axis is None:
            axes, samples = tuple(range(rank)), [np.ravel(each) for each in samples]
        else:
            axes = axis if isinstance(axis, tuple) else (axis,)
            samples = [_along_last(each, axes) for each in np.broadcast_arrays(*samples)]
        if from_source(is_too_small, samples, given):
            refuse("a statistic of too small a sample is not supported", "Test its size first.")
        result = from_source(statistic, **dict(zip(keys, samples, strict=True)), **given, axis=-1)
        options = [each for each in given.values() if isinstance(each, float)]
        parts = [guarded(x, options) for x in from_source(taken_apart, result, width)]
        for sample in samples if spreads_nan and samples[0].dtype.kind == "f" else ():
            parts = [np.where(np.any(np.isnan(sample), -1), np.nan, x)[()] for x in parts]
        return from_source(
            put_together, *[np.expand_dims(x, axes) if keepdims else x for x in parts]
        )


for _name in _NAMES.split():
    _function = getattr(stats, _name)
    _cells = dict(zip(_function.__code__.co_freevars, _function.__closure__ or (), strict=True))
    if _cells.keys() >= set(_SETTINGS.split()):
        _define(_function, [_cells[each].cell_contents for each in _SETTINGS.split()])


@implements(*private("stats._morestats", "_yeojohnson_transform"))
def _yeo_johnson(x: Any, lmbda: Any, xp: Any = None) -> Any:
    """SciPy's has no slope in `lmbda` at 0 and at 2."""
    x = floating(x)
    sign, power = np.where(x < 0, -1.0, 1.0), np.where(x < 0, 2 - lmbda, lmbda)
    return (sign * special.boxcox1p(sign * x, power)).astype(x.dtype)


@implements(inspect.unwrap(stats.iqr))
def _iqr(
    x: Any, axis: Any = None, rng: Any = (25, 75), scale: Any = 1.0, interpolation: Any = "linear"
) -> Any:
    """SciPy's goes through `stats.quantile`, which takes ten times as long to compile."""
    x, (first, second) = floating(x), rng
    if isinstance(scale, str):
        scale = {"normal": 2 * special.ndtri(0.75)}[scale.lower()]
    shares = np.array([min(first, second), max(first, second)])
    low, high = np.percentile(x, shares, axis, method=interpolation)
    return np.asarray((high - low) / scale, x.dtype)[()]


_SCIPYS_LIKELIHOOD = unregistered(stats.boxcox_llf)


@implements(stats.boxcox_llf)
def boxcox_llf(lmb: Any, data: Any, **keywords: Any) -> Any:
    return guarded(_SCIPYS_LIKELIHOOD(lmb, data, **keywords), [lmb])


@dataclass(eq=False)
class LinregressResult:
    """SciPy generates its class, which so has no source. The last field is not among the items."""

    slope: Any
    intercept: Any
    rvalue: Any
    pvalue: Any
    stderr: Any
    intercept_stderr: Any

    def __iter__(self) -> Any:
        return iter(self[:])

    def __len__(self) -> int:
        return 5

    def __getitem__(self, key: Any) -> Any:
        return (self.slope, self.intercept, self.rvalue, self.pvalue, self.stderr)[key]


for _kind in private("stats._stats_py", "LinregressResult"):
    stands_for(_kind)(LinregressResult)
    implements(_kind)(lambda *arguments, **keywords: LinregressResult(*arguments, **keywords))
