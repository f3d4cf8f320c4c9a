"""Distributions of vectors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.intrinsics import constant, refuse
from s2sgrad.library.promotion import as_float64
from s2sgrad.library.registry import counterpart, implements

# SciPy takes an eigenvalue for zero below this share of the largest.
_NEGLIGIBLE = 1e6 * float(np.finfo(float).eps)


@dataclass(eq=False)
class MultivariateNormal:
    mean: Any
    cov: Any
    factor: Any

    def logpdf(self, x: Any) -> Any:
        x, size = as_float64(x), len(self.mean)
        deviations = (x[:, None] if x.ndim == 1 and size == 1 else x) - self.mean
        whitened = np.linalg.solve(self.factor, deviations.reshape(-1, size).T)
        squares = np.sum(whitened**2, axis=0).reshape(deviations.shape[:-1])
        log_volume = np.sum(np.log(np.diagonal(self.factor)))
        return np.squeeze(-0.5 * (squares + size * math.log(2 * math.pi)) - log_volume)[()]

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))


@implements(stats.multivariate_normal)
def multivariate_normal(mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    cov = as_float64(1 if cov is None else cov)
    if mean is None:
        mean = np.zeros(len(cov) if cov.ndim > 1 else 1)
    if np.ndim(mean) > 1 and np.size(mean) > 1:
        raise ValueError("the mean must be a vector")
    mean = np.ravel(as_float64(mean))
    matrix = cov * np.eye(len(mean)) if cov.ndim == 0 else np.diag(cov) if cov.ndim == 1 else cov
    if matrix.shape != (len(mean), len(mean)):
        raise ValueError("the covariance must have a row and a column for each mean")
    if not np.all(np.isfinite(matrix)):
        raise ValueError("the covariance must be finite")
    if constant(allow_singular):
        spectrum = np.linalg.eigvalsh(stop_gradient(matrix))
        bound = _NEGLIGIBLE * np.max(np.abs(spectrum))
        if spectrum[0] < -bound:
            raise ValueError("the covariance must be positive semidefinite")
        if spectrum[0] <= bound:
            refuse(
                "a singular covariance is not supported", "Add a small multiple of the identity."
            )
    return MultivariateNormal(mean, matrix, np.linalg.cholesky(matrix))


@counterpart(type(stats.multivariate_normal()))
def _frozen_outside(frozen: Any) -> Any:
    is_singular = frozen.cov_object.rank < frozen.dim
    return None if constant(is_singular) else multivariate_normal(frozen.mean, frozen.cov)


@implements(stats.multivariate_normal.logpdf)
def normal_logpdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    return multivariate_normal(mean, cov, allow_singular).logpdf(x)


@implements(stats.multivariate_normal.pdf)
def normal_pdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    return multivariate_normal(mean, cov, allow_singular).pdf(x)


@dataclass(eq=False)
class Dirichlet:
    alpha: Any

    def logpdf(self, x: Any) -> Any:
        """The shares lie along the first axis, and the last of them may be left out."""
        x, alpha = np.asarray(x), self.alpha
        if len(x) == len(alpha) - 1:
            x = np.concatenate((x, 1 - np.sum(x, axis=0, keepdims=True)))
        if len(x) != len(alpha):
            raise ValueError("there must be as many shares as parameters, or one fewer")
        if np.any((x < 0) | (x > 1)) or np.any(np.abs(np.sum(x, axis=0) - 1) > 1e-9):
            raise ValueError("the shares must lie between 0 and 1, and add up to 1")
        if np.any((x.T == 0) & (alpha < 1)):
            raise ValueError("a share must not be zero where its parameter is below 1")
        log_beta = np.sum(special.gammaln(alpha)) - special.gammaln(np.sum(alpha))
        return np.squeeze(np.sum(special.xlogy(alpha - 1, x.T).T, axis=0) - log_beta)[()]

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))


@implements(stats.dirichlet)
def dirichlet(alpha: Any) -> Any:
    alpha = np.asarray(alpha)
    if alpha.ndim != 1 or np.min(alpha) <= 0:
        raise ValueError("the parameters must be a vector of positive numbers")
    return Dirichlet(alpha)


@implements(stats.dirichlet.logpdf)
def dirichlet_logpdf(x: Any, alpha: Any) -> Any:
    return dirichlet(alpha).logpdf(x)


@implements(stats.dirichlet.pdf)
def dirichlet_pdf(x: Any, alpha: Any) -> Any:
    return dirichlet(alpha).pdf(x)
