"""Factorials, binomial coefficients and other products of gamma functions."""

import math
from typing import Any

import numpy as np
from scipy import special

from s2sgrad.library.intrinsics import constant, refuse
from s2sgrad.library.promotion import as_float64
from s2sgrad.library.registry import implements


@implements(special.factorial)
def factorial(n: Any, exact: bool = False) -> Any:
    if constant(exact):
        if np.ndim(n):
            refuse("exact factorials of an array are not supported", "Leave out `exact`.")
        if np.asarray(n).dtype.kind == "f":
            raise ValueError("an exact factorial needs an integer")
        return math.factorial(n) if n >= 0 else 0
    n = as_float64(n) if np.ndim(n) else np.multiply(n, 1.0)
    return np.where(n < 0, 0, special.gamma(np.abs(n + 1)))[()]


def _whole(x: Any) -> Any:
    if x != int(x):
        raise ValueError("an exact count needs whole numbers")
    return int(x)


@implements(special.comb)
def comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Any:  # noqa: N803
    n, k = (_whole(N), _whole(k)) if constant(exact) else (np.asarray(N), np.asarray(k))
    # There is one way to take nothing, even from nothing.
    pool = n + k - 1 + ((k == 0) & (n == 0)) if constant(repetition) else n
    if exact:
        return math.comb(pool, k) if min(pool, k) >= 0 else 0
    return np.where(repetition | ((k >= 0) & (k <= pool)), special.binom(pool, k), 0)[()]


@implements(special.perm)
def perm(N: Any, k: Any, exact: bool = False) -> Any:  # noqa: N803
    if constant(exact):
        n, k = _whole(N), _whole(k)
        return math.perm(n, k) if min(n, k) >= 0 else 0
    ways = comb(N, k)
    return ways * special.gamma(np.where(ways == 0, 0, k).astype(ways.dtype) + 1)


@implements(special.multigammaln)
def multigammaln(a: Any, d: Any) -> Any:
    if np.ndim(d) or d != np.floor(d):
        raise ValueError("the dimension must be an integer")
    a = np.asarray(a)
    if np.any(a <= (d - 1) / 2):
        raise ValueError("`a` must be greater than (d - 1) / 2")
    halves = np.arange(int(d)) / 2
    return d * (d - 1) / 4 * math.log(math.pi) + np.sum(special.gammaln(a[..., None] - halves), -1)
