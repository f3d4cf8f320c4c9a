"""What all univariate distributions share: location, scale, support and invalid parameters."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from s2sgrad.library.intrinsics import refuse, run_when_compiling
from s2sgrad.library.promotion import as_float64
from s2sgrad.library.registry import counterpart, implements

Formula = Callable[..., Any]


def unsupported(*arguments: Any, **keywords: Any) -> Any:
    refuse("this method of a distribution is not supported", "Call it outside the function.")


class Family(NamedTuple):
    """A distribution at location 0 and scale 1.

    The first six formulas take a point, which is never outside the support, and then the shape
    parameters. The next two take a probability instead, and the rest only the shape parameters.
    """

    log_density: Formula
    density: Formula
    cdf: Formula
    sf: Formula
    log_cdf: Formula
    log_sf: Formula
    ppf: Formula
    isf: Formula
    moments: Formula
    support: Formula
    accepts: Formula
    is_open: bool


@dataclass(eq=False)
class Frozen:
    """A distribution and its parameters, with SciPy's methods."""

    family: Family
    shapes: tuple[Any, ...]
    loc: Any
    scale: Any

    def _standard(self, x: Any) -> Any:
        return (as_float64(x) - self.loc) / self.scale

    def _checked(self, result: Any) -> Any:
        return np.where(self.family.accepts(*self.shapes) & (self.scale > 0), result, np.nan)[()]

    def _inside(self, formula: Formula, z: Any, is_outside: Any, fill: Any) -> Any:
        # Outside the support the formula gets a point inside it, so its derivative meets no NaN.
        harmless = self.family.support(*self.shapes)[0] + 0.5
        return np.where(is_outside, fill, formula(np.where(is_outside, harmless, z), *self.shapes))

    def _at(self, formula: Formula, z: Any, zero: float) -> Any:
        if self.family.support is whole_line:
            return self._checked(formula(z, *self.shapes))
        low, high = self.family.support(*self.shapes)
        is_outside = (z <= low) | (z >= high) if self.family.is_open else (z < low) | (z > high)
        return self._checked(self._inside(formula, z, is_outside, zero))

    def _tail(self, formula: Formula, x: Any, below: float, above: float) -> Any:
        z = self._standard(x)
        if self.family.support is whole_line:
            return self._checked(formula(z, *self.shapes))
        low, high = self.family.support(*self.shapes)
        fill = np.where(z <= low, below, above)
        return self._checked(self._inside(formula, z, (z <= low) | (z >= high), fill))

    def _quantile(self, formula: Formula, q: Any, lowest: int) -> Any:
        q, (low, high) = as_float64(q), self.family.support(*self.shapes)
        is_inside = (q > 0) & (q < 1)
        end = np.where(q == lowest, low, np.where(q == 1 - lowest, high, np.nan))
        z = np.where(is_inside, formula(np.where(is_inside, q, 0.5), *self.shapes), end)
        return self._checked(z * self.scale + self.loc)

    def cdf(self, x: Any) -> Any:
        return self._tail(self.family.cdf, x, 0.0, 1.0)

    def sf(self, x: Any) -> Any:
        return self._tail(self.family.sf, x, 1.0, 0.0)

    def logcdf(self, x: Any) -> Any:
        return self._tail(self.family.log_cdf, x, -math.inf, 0.0)

    def logsf(self, x: Any) -> Any:
        return self._tail(self.family.log_sf, x, 0.0, -math.inf)

    def mean(self) -> Any:
        return self._checked(self.family.moments(*self.shapes)[0] * self.scale + self.loc)

    def var(self) -> Any:
        variance = self.family.moments(*self.shapes)[1] * self.scale**2
        return self._checked(variance + np.zeros_like(self.loc))

    def std(self) -> Any:
        return np.sqrt(self.var())


class Continuous(Frozen):
    def pdf(self, x: Any) -> Any:
        return self._at(self.family.density, self._standard(x), 0.0) / self.scale

    def logpdf(self, x: Any) -> Any:
        return self._at(self.family.log_density, self._standard(x), -math.inf) - np.log(self.scale)

    def ppf(self, q: Any) -> Any:
        return self._quantile(self.family.ppf, q, 0)

    def isf(self, q: Any) -> Any:
        return self._quantile(self.family.isf, q, 1)

    def median(self) -> Any:
        return self.ppf(0.5)


class Discrete(Frozen):
    isf = median = ppf = unsupported

    def _mass(self, formula: Formula, k: Any, zero: float) -> Any:
        z = self._standard(k)
        return self._at(formula, np.where(np.floor(z) < z, -math.inf, z), zero)

    def _tail(self, formula: Formula, x: Any, below: float, above: float) -> Any:
        z, (low, high) = np.floor(self._standard(x)), self.family.support(*self.shapes)
        fill = np.where(z < low, below, above)
        return self._checked(self._inside(formula, z, (z < low) | (z >= high), fill))

    def pmf(self, k: Any) -> Any:
        return self._mass(self.family.density, k, 0.0)

    def logpmf(self, k: Any) -> Any:
        return self._mass(self.family.log_density, k, -math.inf)


def whole_line(*shapes: Any) -> tuple[float, float]:
    return -math.inf, math.inf


def half_line(*shapes: Any) -> tuple[float, float]:
    return 0.0, math.inf


def _all_positive(*shapes: Any) -> Any:
    holds = np.True_
    for shape in shapes:
        holds = holds & (shape > 0)
    return holds


def _logarithm(tail: Formula, other: Formula) -> Formula:
    def formula(*arguments: Any) -> Any:
        p = tail(*arguments)
        is_small = p < 0.5
        rest = np.where(is_small, 0, other(*arguments))
        return np.where(is_small, np.log(p), np.log1p(-rest))

    return formula


@run_when_compiling
def _positions(names: tuple[str, ...], count: int, keywords: tuple[str, ...]) -> tuple[int, ...]:
    """For each name, where it is in `(*arguments, *keywords.values(), 0, 1)`."""
    kind, defaults = inspect.Parameter, {"loc": -2, "scale": -1}
    signature = inspect.Signature(
        [kind(n, kind.POSITIONAL_OR_KEYWORD, default=defaults.get(n, kind.empty)) for n in names]
    )
    bound = signature.bind(*range(count), **{name: count + k for k, name in enumerate(keywords)})
    bound.apply_defaults()
    return bound.args


def _register(function: Any, kind: Any, family: Family, names: tuple[str, ...], call: Any) -> None:
    """`function` takes the operands of `call`, and then the parameters `names`."""
    own = tuple(inspect.signature(call).parameters)[1:]
    is_discrete = kind is Discrete
    own = ("k",) if own == ("x",) and is_discrete else own

    @implements(function)
    def implementation(*arguments: Any, **keywords: Any) -> Any:
        given = (*arguments, *keywords.values(), 0, 1)
        positions = _positions(own + names, len(arguments), tuple(keywords))
        values = tuple(as_float64(given[position]) for position in positions)
        *shapes, loc, scale = values[len(own) :] + ((1.0,) if is_discrete else ())
        return call(kind(family, tuple(shapes), loc, scale), *values[: len(own)])


def define(
    distribution: Any,
    *,
    log_density: Formula,
    cdf: Formula,
    sf: Formula,
    moments: Formula,
    density: Formula | None = None,
    log_cdf: Formula | None = None,
    log_sf: Formula | None = None,
    ppf: Formula = unsupported,
    isf: Formula = unsupported,
    support: Formula = half_line,
    accepts: Formula = _all_positive,
    is_open: bool = False,
) -> None:
    """Register a distribution and its methods. `moments` gives the mean and the variance."""
    family = Family(
        log_density,
        density or (lambda *arguments: np.exp(log_density(*arguments))),
        *(cdf, sf, log_cdf or _logarithm(cdf, sf), log_sf or _logarithm(sf, cdf), ppf, isf),
        *(moments, support, accepts, is_open),
    )
    kind = Discrete if hasattr(distribution, "pmf") else Continuous
    shapes = (distribution.shapes or "").replace(",", " ").split()
    names = (*shapes, "loc") if kind is Discrete else (*shapes, "loc", "scale")
    _register(distribution, kind, family, names, lambda frozen: frozen)
    for name, method in (vars(Frozen) | vars(kind)).items():
        is_missing = ppf is unsupported and name in ("ppf", "isf", "median")
        if inspect.isfunction(method) and name[0] != "_" and not is_missing:
            _register(getattr(distribution, name), kind, family, names, method)


@counterpart(type(stats.norm()))
@counterpart(type(stats.poisson(1)))
def _frozen_outside(frozen: Any) -> Any:
    name = frozen.dist.name
    is_scipys = type(frozen.dist) is type(getattr(stats, name, None))
    return getattr(stats, name)(*frozen.args, **frozen.kwds) if is_scipys else None
