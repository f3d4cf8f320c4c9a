"""Draws that are passed on to NumPy as they are, and so have no derivative."""

from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from s2sgrad.library.intrinsics import in_python, refuse
from s2sgrad.library.numpy.dimensions import as_tuple
from s2sgrad.library.registry import implements

# Each name is followed by the parameters that come before `size`.
_FLOATS = """beta a b, chisquare df, f dfnum dfden, noncentral_chisquare df nonc,
noncentral_f dfnum dfden nonc, pareto a, power a, random_sample, standard_cauchy, standard_t df,
triangular left mode right, vonmises mu kappa, wald mean scale, weibull a"""
_INTEGERS = """binomial n p, geometric p, hypergeometric ngood nbad nsample, logseries p,
negative_binomial n p, poisson lam, zipf a"""


def methods(name: str) -> list[Any]:
    """The methods of this name that `Generator` and `RandomState` have."""
    return [getattr(kind, name) for kind in (Generator, RandomState) if hasattr(kind, name)]


def draw(rng: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(rng, name)(*arguments, **keywords)


def drawn(rng: Any, name: str, dtype: Any, sizes: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Call the method `name` of the real generator, whose result has this dtype and shape."""
    return in_python(draw, (rng, name, *arguments), keywords, dtype, sizes)


def shape_of(size: Any, *parameters: Any) -> tuple[int, ...]:
    shape = np.broadcast_shapes(*[np.shape(each) for each in parameters])
    if size is None:
        return shape
    if np.broadcast_shapes(shape, as_tuple(size)) != as_tuple(size):
        raise ValueError("the parameters cannot be broadcast to `size`")
    return as_tuple(size)


def as_returned(values: Any, size: Any) -> Any:
    """With no `size`, a single draw is a Python number."""
    return values.item() if size is None and np.ndim(values) == 0 else np.asarray(values)


def _define_plain(name: str, names: tuple[str, ...], dtype: type, functions: list[Any]) -> None:
    @implements(*functions)
    def draw(rng: Any, /, *arguments: Any, **keywords: Any) -> Any:
        given = dict(zip((*names, "size"), arguments, strict=False)) | keywords
        size = given.pop("size", None)
        shape = shape_of(size, *given.values())
        return as_returned(drawn(rng, name, dtype, shape, *arguments, **keywords), size)


for _table, _dtype in (_FLOATS, np.float64), (_INTEGERS, np.int64):
    for _name, *_names in map(str.split, _table.split(",")):
        _define_plain(_name, tuple(_names), _dtype, methods(_name))

for _name in "random", "standard_normal", "standard_exponential":
    _define_plain(_name, (), np.float64, [getattr(RandomState, _name)])
_define_plain("standard_gamma", ("shape",), np.float64, [RandomState.standard_gamma])


def _standard(
    rng: Any, name: str, size: Any, dtype: Any, out: Any, *parameters: Any, **options: Any
) -> Any:
    if out is not None:
        if out.dtype != dtype:
            raise TypeError("`out` must have the dtype of the draw")
        if size is not None and as_tuple(size) != out.shape:
            raise ValueError("`size` must be the shape of `out`")
        if out.ndim > 1:
            refuse("a draw fills `out` in the order of its memory", "Assign the draw to it.")
        size = out.shape
    values = drawn(
        rng, name, dtype, shape_of(size, *parameters), *parameters, size, dtype, **options
    )
    if out is None:
        return as_returned(values, size)
    out[...] = values
    return out


@implements(Generator.random)
def random(rng: Any, /, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return _standard(rng, "random", size, dtype, out)


@implements(Generator.standard_normal)
def standard_normal(rng: Any, /, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return _standard(rng, "standard_normal", size, dtype, out)


@implements(Generator.standard_exponential)
def standard_exponential(
    rng: Any, /, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
) -> Any:
    return _standard(rng, "standard_exponential", size, dtype, out, method=method)


@implements(Generator.standard_gamma)
def standard_gamma(
    rng: Any, /, shape: Any, size: Any = None, dtype: Any = np.float64, out: Any = None
) -> Any:
    return _standard(rng, "standard_gamma", size, dtype, out, shape)


@implements(np.random.ranf, np.random.sample)
def sample(size: Any = None) -> Any:
    return np.random.random_sample(size)


@implements(RandomState.rand)
def rand(rng: Any, /, *shape: int) -> Any:
    return rng.random_sample(shape or None)


@implements(RandomState.randn)
def randn(rng: Any, /, *shape: int) -> Any:
    return rng.standard_normal(shape or None)


def _integers(rng: Any, name: str, low: Any, high: Any, size: Any, dtype: Any, *rest: Any) -> Any:
    shape = shape_of(size, low, 0 if high is None else high)
    values = drawn(rng, name, dtype, shape, low, high, size, dtype, *rest)
    return (
        as_returned(values, size) if dtype is int or dtype is bool or size is not None else values
    )


@implements(Generator.integers)
def integers(
    rng: Any,
    /,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: bool = False,
) -> Any:
    return _integers(rng, "integers", low, high, size, dtype, endpoint)


@implements(RandomState.randint)
def randint(rng: Any, /, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return _integers(rng, "randint", low, high, size, dtype)


@implements(*methods("dirichlet"))
def dirichlet(rng: Any, /, alpha: Any, size: Any = None) -> Any:
    shape = (*shape_of(size), len(alpha))
    return drawn(rng, "dirichlet", np.float64, shape, alpha, size)


@implements(*methods("multinomial"))
def multinomial(rng: Any, /, n: Any, pvals: Any, size: Any = None) -> Any:
    *leading, count = np.shape(pvals)
    shape = (*shape_of(size, n, np.empty(leading)), count)
    return drawn(rng, "multinomial", np.int64, shape, n, pvals, size)
