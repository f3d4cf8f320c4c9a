"""The methods of every univariate distribution: location, scale, support and invalid parameters."""

import inspect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from s2sgrad.library.intrinsics import constant, from_source, run_when_compiling
from s2sgrad.library.promotion import as_float64
from s2sgrad.library.registry import counterpart, implements
from s2sgrad.library.scipy.plumbing import unregistered
from s2sgrad.library.scipy.stats import formulas
from s2sgrad.library.scipy.stats.formulas import Formula


@dataclass(eq=False)
class Placed:
    """A distribution and its parameters."""

    dist: Any
    shapes: tuple[Any, ...]
    loc: Any
    scale: Any

    def _standard(self, x: Any) -> Any:
        return (as_float64(x) - self.loc) / self.scale

    def _is_valid(self) -> Any:
        accepted = formulas.asked(self.dist, "_argcheck", *self.shapes)
        return np.logical_and(accepted, self.scale > 0)

    def _checked(self, result: Any, z: Any = 0.0) -> Any:
        bad = formulas.attribute(self.dist, "badvalue")
        return np.where(self._is_valid() & ~np.isnan(z), result, bad)[()]

    def _support(self) -> Any:
        return formulas.support(self.dist, self.shapes)

    def _is_in_support(self, z: Any) -> Any:
        mask, (low, high) = formulas.inherited(type(self.dist), "_support_mask"), self._support()
        if mask is None:
            return formulas.asked(self.dist, "_support_mask", z, *self.shapes)
        return (low <= z) & (z <= high) if mask == "_support_mask" else (low < z) & (z < high)

    def _harmless(self, low: Any, high: Any) -> Any:
        step = np.minimum(high - low, 1) / 2
        return np.where(np.isinf(low), np.minimum(high - 1, 0), low + step)

    def _inside(self, name: str, z: Any, is_inside: Any, fill: Any) -> Any:
        if formulas.is_on_whole_line(self.dist) and formulas.is_written(self.dist, name):
            return formulas.at_points(self.dist, name, z, self.shapes)
        # Outside the support the formula gets a point inside it, so its derivative meets no NaN.
        point = np.where(is_inside, z, self._harmless(*self._support()))
        return np.where(is_inside, formulas.at_points(self.dist, name, point, self.shapes), fill)

    def _tail(self, name: str, x: Any, below: float, above: float) -> Any:
        z, (low, high) = self._standard(x), self._support()
        fill = np.where(z >= high, above, below)
        return self._checked(self._inside(name, z, self._is_between(z, low, high), fill), z)

    def _is_between(self, z: Any, low: Any, high: Any) -> Any:
        return (low < z) & (z < high)

    def cdf(self, x: Any) -> Any:
        return self._tail("_cdf", x, 0.0, 1.0)

    def sf(self, x: Any) -> Any:
        return self._tail("_sf", x, 1.0, 0.0)

    def logcdf(self, x: Any) -> Any:
        return self._tail("_logcdf", x, -math.inf, 0.0)

    def logsf(self, x: Any) -> Any:
        return self._tail("_logsf", x, 0.0, -math.inf)

    def _raw_moment(self, order: int) -> Any:
        return formulas.asked(self.dist, "_munp", order, *self.shapes)

    def stats(self, moments: str) -> Any:
        """What the distribution has no formula for follows from its raw moments."""
        wanted = {"moments": moments} if self.dist._stats_has_moments else {}
        mean, variance, skew, excess = from_source(self.dist._stats, *self.shapes, **wanted)
        letters = "mvsk"[: 1 + max(["mvsk".index(each) for each in moments])]
        if mean is None:
            mean = self._raw_moment(1)
        if variance is None and "v" in letters:
            variance = np.where(np.isinf(mean), np.inf, self._raw_moment(2) - mean**2)
        if skew is None and "s" in letters:
            skew = (self._raw_moment(3) - mean**3 - 3 * mean * variance) / variance**1.5
        if excess is None and "k" in letters:
            lower = mean**4 + 6 * mean**2 * variance + 4 * mean * skew * variance**1.5
            excess = (self._raw_moment(4) - lower) / variance**2 - 3
        found = zip("mvsk", (mean, variance, skew, excess), strict=True)
        results = [self._moved(letter, x) for letter, x in found if letter in moments]
        return tuple(results) if len(results) > 1 else results[0]

    def _moved(self, letter: str, moment: Any) -> Any:
        moment = formulas.guarded(moment, self.shapes) * self.scale ** (1 + "mv".find(letter))
        return self._checked(moment + self.loc if letter == "m" else moment, self.loc)

    def entropy(self) -> Any:
        def of_one(*shapes: Any) -> Any:
            return formulas.guarded(formulas.asked(self.dist, "_entropy", *shapes), shapes)

        is_one = not any(np.ndim(each) for each in self.shapes)
        standard = (of_one if is_one else np.vectorize(of_one, otypes=[float]))(*self.shapes)
        return self._checked(standard + np.log(self.scale), self.loc)

    def nnlf(self, x: Any, name: str) -> Any:
        z = self._standard(x)
        if not (self._is_valid() and np.all(self._is_in_support(z))):
            return math.inf
        terms = formulas.at_points(self.dist, name, z, self.shapes)
        return len(z) * np.log(self.scale) - np.sum(terms, axis=0)


class Continuous(Placed):
    def pdf(self, x: Any) -> Any:
        z = self._standard(x)
        return self._checked(self._inside("_pdf", z, self._is_in_support(z), 0.0) / self.scale, z)

    def logpdf(self, x: Any) -> Any:
        z = self._standard(x)
        standard = self._inside("_logpdf", z, self._is_in_support(z), -math.inf)
        return self._checked(standard - np.log(self.scale), z)

    def _quantile(self, name: str, q: Any, lowest: int) -> Any:
        q, (low, high) = as_float64(q), self._support()
        is_inside = (q > 0) & (q < 1)
        inner = formulas.at_points(self.dist, name, np.where(is_inside, q, 0.5), self.shapes)
        z = np.where(is_inside, inner, np.where(q == lowest, low, high))
        marker = np.where((q >= 0) & (q <= 1), self.loc, np.nan)
        return self._checked(z * self.scale + self.loc, marker)

    def ppf(self, q: Any) -> Any:
        return self._quantile("_ppf", q, 0)

    def isf(self, q: Any) -> Any:
        return self._quantile("_isf", q, 1)


class Discrete(Placed):
    def _harmless(self, low: Any, high: Any) -> Any:
        return np.where(np.isinf(low), np.minimum(high, 0), low)

    def _is_between(self, z: Any, low: Any, high: Any) -> Any:
        return (low <= z) & (z < high) & np.isfinite(z)

    def _mass(self, name: str, k: Any, zero: float) -> Any:
        z, (low, high) = self._standard(k), self._support()
        is_inside = (low <= z) & (z <= high) & (np.floor(z) == z)
        return self._checked(self._inside(name, z, is_inside, zero), z)

    def pmf(self, k: Any) -> Any:
        return self._mass("_pmf", k, 0.0)

    def logpmf(self, k: Any) -> Any:
        return self._mass("_logpmf", k, -math.inf)


def _parameters(dist: Any) -> Any:
    last = ("loc",) if isinstance(dist, stats.rv_discrete) else ("loc", "scale")
    return (*(formulas.attribute(dist, "shapes") or "").replace(",", " ").split(), *last)


@run_when_compiling
def _positions(names: tuple[str, ...], count: int, keywords: tuple[str, ...]) -> tuple[int, ...]:
    """For each name, where it is in `(*arguments, *keywords.values(), "mv", 0, 1)`."""
    kind, defaults = inspect.Parameter, {"moments": -3, "loc": -2, "scale": -1}
    signature = inspect.Signature(
        [kind(n, kind.POSITIONAL_OR_KEYWORD, default=defaults.get(n, kind.empty)) for n in names]
    )
    bound = signature.bind(*range(count), **{name: count + k for k, name in enumerate(keywords)})
    bound.apply_defaults()
    return bound.args


def _bound(names: Any, arguments: Any, keywords: Any) -> Any:
    given = (*arguments, *keywords.values(), "mv", 0, 1)
    return tuple([given[k] for k in _positions(names, len(arguments), tuple(keywords))])


def _placed(dist: Any, parameters: Any) -> Any:
    values = [as_float64(each) for each in parameters]
    if isinstance(dist, stats.rv_discrete):
        return Discrete(dist, tuple(values[:-1]), values[-1], 1.0)
    return Continuous(dist, tuple(values[:-2]), values[-2], values[-1])


@run_when_compiling
def _is_regular(kind: Any) -> bool:
    """Whether it has the usual parameters and support. Some have an array of either instead."""
    is_sample = any(each.__name__ == "rv_sample" for each in kind.__mro__)
    generic = stats.rv_discrete if issubclass(kind, stats.rv_discrete) else stats.rv_continuous
    hooks = "__call__", "_nonzero", "_unpack_loc_scale"
    return not is_sample and all(getattr(kind, x, 0) is getattr(generic, x, 0) for x in hooks)


def _replace(function: Any, implementation: Formula) -> None:
    """Registers `implementation` for a method. An irregular distribution keeps SciPy's."""
    original = unregistered(function)

    @implements(function)
    def method(dist: Any, /, *arguments: Any, **keywords: Any) -> Any:
        chosen = implementation if _is_regular(type(dist)) else original
        return chosen(dist, *arguments, **keywords)


def _at_a_point(name: str, operand: str) -> Formula:
    def method(dist: Any, /, *arguments: Any, **keywords: Any) -> Any:
        x, *parameters = _bound((operand, *_parameters(dist)), arguments, keywords)
        return getattr(_placed(dist, parameters), name)(x)

    return method


def _stats(dist: Any, /, *arguments: Any, **keywords: Any) -> Any:
    *parameters, moments = _bound((*_parameters(dist), "moments"), arguments, keywords)
    return _placed(dist, parameters).stats(constant(moments))


def _entropy(dist: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return _placed(dist, _bound(_parameters(dist), arguments, keywords)).entropy()


def _nnlf(dist: Any, theta: Any, x: Any) -> Any:
    count = len(_parameters(dist))
    if len(theta) != count:
        raise TypeError("theta must hold the shape parameters, the location and any scale")
    name = "_logpmf" if isinstance(dist, stats.rv_discrete) else "_logpdf"
    return _placed(dist, [theta[k] for k in range(count)]).nnlf(x, name)


def _interval(dist: Any, confidence: Any, *arguments: Any, **keywords: Any) -> Any:
    share = np.asarray(confidence)
    if np.any((share < 0) | (share > 1)):
        raise ValueError("the confidence must lie between 0 and 1")
    return tuple([dist.ppf((1.0 + x) / 2, *arguments, **keywords) for x in (-share, share)])


@dataclass(eq=False)
class Frozen:
    """What calling a distribution gives. Its methods are added below."""

    dist: Any
    args: tuple[Any, ...]
    kwds: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        return getattr(_scipys_frozen(self.dist, self.args, self.kwds), name)

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        return self.dist.rvs(*self.args, **self.kwds, size=size, random_state=random_state)

    def stats(self, moments: str = "mv") -> Any:
        return self.dist.stats(*self.args, **self.kwds, moments=moments)


def _scipys_frozen(dist: Any, arguments: Any, keywords: Any) -> Any:
    return _SCIPYS_FROZEN[isinstance(dist, stats.rv_discrete)](dist, *arguments, **keywords)


def _forwarded(name: str) -> Formula:
    def method(self: Frozen, *operand: Any, **named: Any) -> Any:
        return getattr(self.dist, name)(*operand, *named.values(), *self.args, **self.kwds)

    return method


@run_when_compiling
def _has_own_state(kind: Any) -> bool:
    """SciPy freezes a new instance, which lacks whatever the constructor was given besides."""
    return kind.__init__ not in (stats.rv_continuous.__init__, stats.rv_discrete.__init__)


def _freeze(dist: Any, /, *arguments: Any, **keywords: Any) -> Any:
    _bound(_parameters(dist), arguments, keywords)
    if _has_own_state(type(dist)):
        return _scipys_frozen(dist, arguments, keywords)
    return Frozen(dist, arguments, keywords)


def _frozen_outside(frozen: Any) -> Any:
    dist = frozen.dist
    public = getattr(stats, dist.name or "", None)
    return Frozen(public if type(public) is type(dist) else dist, frozen.args, frozen.kwds)


_GENERIC, _TAILS = stats.rv_continuous, ("cdf", "sf", "logcdf", "logsf")
_SCIPYS_FROZEN = type(stats.norm()), type(stats.poisson(1))
_METHODS = {
    "stats": _stats,
    "entropy": _entropy,
    "nnlf": _nnlf,
    "interval": _interval,
    "freeze": _freeze,
    "__call__": lambda dist, /, *args, **kwds: dist.freeze(*args, **kwds),
    "mean": lambda dist, /, *args, **kwds: dist.stats(*args, **kwds, moments="m"),
    "var": lambda dist, /, *args, **kwds: dist.stats(*args, **kwds, moments="v"),
    "std": lambda dist, /, *args, **kwds: np.sqrt(dist.stats(*args, **kwds, moments="v")),
    "median": lambda dist, /, *args, **kwds: dist.ppf(0.5, *args, **kwds),
    **{name: _at_a_point(name, "x") for name in (*_TAILS, "pdf", "logpdf")},
    **{name: _at_a_point(name, "q") for name in ("ppf", "isf")},
}
for _name, _method in _METHODS.items():
    _replace(getattr(_GENERIC, _name), _method)
for _name in (*_TAILS, "pmf", "logpmf"):
    _replace(getattr(stats.rv_discrete, _name), _at_a_point(_name, "k"))
for _name in {*_METHODS, "pmf", "logpmf"} - {"stats", "__call__"}:
    if any(hasattr(each, _name) for each in _SCIPYS_FROZEN):
        setattr(Frozen, _name, _forwarded(_name))
for _kind in _SCIPYS_FROZEN:
    counterpart(_kind)(_frozen_outside)
