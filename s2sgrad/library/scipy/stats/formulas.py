"""Finds a formula of a distribution at location 0 and scale 1: ours, or else its own source.

Formulas have SciPy's names, such as `_logpdf`. They take a point or a probability, if they need
one, and then the shape parameters.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.intrinsics import from_source, refuse, run_when_compiling, special_values
from s2sgrad.library.registry import implements

Formula = Callable[..., Any]

_GENERIC = stats.rv_continuous
_WRITTEN: dict[tuple[str, str], Formula] = {}
_RELATED = "_pdf _logpdf _pmf _logpmf _cdf _sf _logcdf _logsf _ppf _isf"


def define(distribution: Any, **formulas: Formula) -> None:
    """Replaces formulas of one of SciPy's distributions, also where another one calls them."""
    kind = type(distribution)
    for name, formula in formulas.items():
        _WRITTEN[distribution.name, f"_{name}"] = formula
        if f"_{name}" in vars(kind):
            implements(vars(kind)[f"_{name}"])(_as_method(kind, formula))


def _as_method(kind: type, formula: Formula) -> Formula:
    def method(distribution: Any, *arguments: Any) -> Any:
        # SciPy's version may call the one that the subclass has changed.
        if not _keeps_formulas(type(distribution), kind):
            refuse(
                f"changing only some formulas of {kind.__name__} is not supported",
                "Derive the class from rv_continuous or rv_discrete.",
            )
        return formula(*arguments)

    return method


@run_when_compiling
def _keeps_formulas(kind: type, base: type) -> bool:
    return all(getattr(kind, x, None) is getattr(base, x, None) for x in _RELATED.split())


def public_name(distribution: Any) -> Any:
    """Its name in `scipy.stats`, or None. What is known of those is compiled in."""
    for name in public_names(type(distribution)):
        if getattr(stats, name) is distribution:
            return name
    return None


@run_when_compiling
def public_names(kind: type) -> tuple[str, ...]:
    return tuple(name for name, each in vars(stats).items() if type(each) is kind)


def attribute(distribution: Any, name: str) -> Any:
    """An attribute. That of a public distribution costs no guard at each call."""
    if (public := public_name(distribution)) is None:
        return getattr(distribution, name)
    return _attribute(public, name)


@run_when_compiling
def _attribute(public: str, name: str) -> Any:
    return getattr(getattr(stats, public), name)


@run_when_compiling
def inherited(kind: type, name: str) -> Any:
    """The name of the generic method that `kind` has as `name`, or None."""
    own = getattr(kind, name).__name__
    return own if getattr(kind, name) is getattr(_GENERIC, own, None) else None


@run_when_compiling
def _written(public: str | None, name: str) -> Any:
    return _WRITTEN.get((public or "", name))


def support(distribution: Any, shapes: Any) -> Any:
    if inherited(type(distribution), "_get_support"):
        return float(attribute(distribution, "a")), float(attribute(distribution, "b"))
    return asked(distribution, "_get_support", *shapes)


def is_on_whole_line(distribution: Any) -> bool:
    kind, public = type(distribution), public_name(distribution)
    is_closed = inherited(kind, "_support_mask") == "_support_mask"
    is_fixed = public and is_closed and inherited(kind, "_get_support")
    return bool(is_fixed) and support(distribution, ()) == (-math.inf, math.inf)


def is_written(distribution: Any, name: str) -> bool:
    return _written(public_name(distribution), name) is not None


def asked(distribution: Any, name: str, *arguments: Any) -> Any:
    """The result of one of the distribution's own methods."""
    return from_source(attribute(distribution, name), *arguments)


def at_points(distribution: Any, name: str, z: Any, shapes: Any) -> Any:
    if (formula := _written(public_name(distribution), name)) is not None:
        return formula(z, *shapes)
    # The source is written for vectors of one length. A number saves it work for each point.
    shape = np.broadcast_shapes(np.shape(z), *[np.shape(each) for each in shapes])
    z, shapes = _flat(z, shape), [_flat(x, shape) if np.ndim(x) else x for x in shapes]
    result = guarded(asked(distribution, name, z, *shapes), shapes)
    return np.reshape(np.broadcast_to(result, z.shape), shape)


def _flat(x: Any, shape: Any) -> Any:
    return np.broadcast_to(x, shape).flatten()


def guarded(result: Any, shapes: Any) -> Any:
    """`result`, whose slope is NaN where a shape parameter has a value that was singled out.

    A formula such as `exp(-x) if c == 0 else ...` has the right value there, but no slope in `c`.
    """
    for shape in shapes:
        for value, margin in special_values(shape):
            is_special, fixed = np.abs(shape - value) <= margin, stop_gradient(shape)
            above, below = (np.where(is_special, x, 1) for x in (shape - fixed, fixed - shape))
            # Both roots are 0, and their slopes are infinite with opposite signs.
            result = result + np.where(is_special, np.sqrt(above) + np.sqrt(below), 0)
    return result


@implements(_GENERIC._argcheck)
def _are_positive(distribution: Any, *shapes: Any) -> Any:
    holds = np.True_
    for shape in shapes:
        holds = holds & (shape > 0)
    return holds


def _logarithm(tail: str, other: str) -> Formula:
    """The logarithm of a tail. SciPy's needs the median, which may take a search."""

    def method(distribution: Any, z: Any, *shapes: Any) -> Any:
        p = at_points(distribution, tail, z, shapes)
        is_small = p < 0.5
        rest = np.where(is_small, 0, at_points(distribution, other, z, shapes))
        return np.where(is_small, np.log(p), np.log1p(-rest))

    return method


implements(_GENERIC._logcdf, stats.rv_discrete._logcdf)(_logarithm("_cdf", "_sf"))
implements(_GENERIC._logsf, stats.rv_discrete._logsf)(_logarithm("_sf", "_cdf"))
