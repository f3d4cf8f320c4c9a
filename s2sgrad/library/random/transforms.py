"""Draws as functions of standard noise, whose location and scale carry derivatives."""

import warnings
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.promotion import as_float64
from s2sgrad.library.random.draws import as_returned, drawn, methods, shape_of
from s2sgrad.library.registry import implements


def _noise(rng: Any, name: str, shape: tuple[int, ...], *parameters: Any) -> Any:
    return drawn(rng, name, np.float64, shape, *parameters, size=shape or None)


def _checked_scale(scale: Any) -> Any:
    scale = as_float64(scale)
    if np.any(np.signbit(scale) & ~np.isnan(scale)):
        raise ValueError("the scale must not be negative")
    return scale


def _define_location_and_scale(name: str) -> None:
    @implements(*methods(name))
    def draw(rng: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        values = _checked_scale(scale) * _noise(rng, name, shape_of(size, loc, scale))
        return as_returned(as_float64(loc) + values, size)


def _define_scale(name: str) -> None:
    @implements(*methods(name))
    def draw(rng: Any, /, scale: Any = 1.0, size: Any = None) -> Any:
        values = _checked_scale(scale) * _noise(rng, name, shape_of(size, scale))
        return as_returned(values, size)


for _name in "normal", "laplace", "gumbel", "logistic":
    _define_location_and_scale(_name)
for _name in "exponential", "rayleigh":
    _define_scale(_name)


@implements(*methods("gamma"))
def gamma(rng: Any, /, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    scale, sizes = _checked_scale(scale), shape_of(size, shape, scale)
    return as_returned(scale * _noise(rng, "gamma", sizes, shape), size)


@implements(*methods("lognormal"))
def lognormal(rng: Any, /, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return as_returned(np.exp(rng.normal(mean, sigma, size)), size)


@implements(*methods("uniform"))
def uniform(rng: Any, /, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    low = as_float64(low)
    width = as_float64(high) - low
    if not np.all(np.isfinite(width)):
        raise OverflowError("the range must be finite")
    if isinstance(rng, Generator) and np.any(np.signbit(width)):
        raise ValueError("`high` must not be below `low`")
    return as_returned(low + width * _noise(rng, "random", shape_of(size, width)), size)


def _check_covariance(is_valid: Any, check_valid: str) -> None:
    message = "covariance is not symmetric positive-semidefinite."
    if check_valid not in ("warn", "raise", "ignore"):
        raise ValueError("`check_valid` must be 'warn', 'raise' or 'ignore'")
    if check_valid == "raise" and not is_valid:
        raise ValueError(message)
    if check_valid == "warn" and not is_valid:
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def _mixing_matrix(rng: Any, cov: Any, check_valid: str, tol: float, method: str) -> Any:
    """`m` with `m.T @ m == cov`."""
    if method == "cholesky":
        return np.linalg.cholesky(cov).T
    if method == "eigh":
        values, vectors = np.linalg.eigh(cov)
        _check_covariance(not np.any(values < -tol), check_valid)
        return (vectors * np.sqrt(np.abs(values))).T
    if method != "svd":
        raise ValueError("`method` must be 'svd', 'eigh' or 'cholesky'")
    left, values, right = np.linalg.svd(cov)
    rebuilt = stop_gradient((right.T * values) @ right)
    _check_covariance(np.allclose(rebuilt, cov, tol, tol), check_valid)
    return np.sqrt(values)[:, None] * (left.T if isinstance(rng, Generator) else right)


@implements(Generator.multivariate_normal, RandomState.multivariate_normal)
def multivariate_normal(
    rng: Any,
    /,
    mean: Any,
    cov: Any,
    size: Any = None,
    check_valid: str = "warn",
    tol: float = 1e-8,
    *,
    method: str = "svd",
) -> Any:
    mean, cov = as_float64(mean), as_float64(cov)
    if mean.ndim != 1 or cov.shape != mean.shape * 2:
        raise ValueError("`mean` must be a vector, and `cov` a square matrix of its length")
    noise = rng.standard_normal((*shape_of(size), len(mean)))
    return mean + noise @ _mixing_matrix(rng, cov, check_valid, tol, method)
