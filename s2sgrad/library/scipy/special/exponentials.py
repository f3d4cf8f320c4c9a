"""Sums of exponentials, transforms and losses."""

from typing import Any

import numpy as np
from scipy import special

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.intrinsics import complex_from, refuse
from s2sgrad.library.promotion import as_float64, promoted
from s2sgrad.library.registry import implements
from s2sgrad.primitives.special.logarithms import lambert_w


def _shift(x: Any, axis: Any) -> Any:
    """The maximum, or 0 if that is not finite. It cancels from results, so has no derivative."""
    largest = stop_gradient(np.max(x, axis, keepdims=True))
    return np.where(np.isfinite(largest), largest, 0)


@implements(special.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    a = np.multiply(a if b is None else np.where(True, a, b), 1.0)
    a = a if np.ndim(a) else np.reshape(a, 1)
    if a.size == 0:
        result = np.log(np.sum(a, axis, keepdims=keepdims))
        return (result, np.sign(result)) if return_sign else result
    shift = _shift(a if b is None else np.where(np.equal(b, 0), -np.inf, a), axis)
    terms, offset = np.exp(a - shift), np.sum(shift, axis, keepdims=keepdims)
    if b is None and not return_sign:
        # Leaving the 1 out of the sum keeps the digits of terms that are small beside it.
        is_top = a == shift
        tops = np.sum(is_top, axis, a.dtype, keepdims=keepdims)
        return np.log1p(np.sum(terms - is_top, axis, keepdims=keepdims) + (tops - 1)) + offset
    if b is not None:
        terms = np.multiply(b, np.where(np.equal(b, 0) & ~np.isfinite(terms), 0, terms))
    total = np.sum(terms, axis, keepdims=keepdims)
    result = np.log(np.abs(total) if return_sign else total) + offset
    return (result, np.sign(total)) if return_sign else result


def less_maximum(x: Any, axis: Any) -> Any:
    """Softmax does not depend on the shift, so the shift needs no derivative."""
    return x - stop_gradient(np.max(x, axis, keepdims=True))


def log_normalised(shifted: Any, axis: Any) -> Any:
    """`log_softmax` of numbers whose exponentials do not overflow."""
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


@implements(special.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(less_maximum(x, axis))
    return terms / np.sum(terms, axis, keepdims=True)


@implements(special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    return log_normalised(x - _shift(x, axis), axis)


@implements(*filter(None, [getattr(special, "softplus", None)]))
def softplus(x: Any) -> Any:
    return np.logaddexp(0, x)


@implements(special.lambertw)
def lambertw(z: Any, k: int = 0, tol: float = 1e-8) -> Any:
    x = as_float64(z)
    if k != 0 or np.any(x < -1 / np.e):
        refuse(
            "lambertw is supported only where its main branch is real",
            "Keep to k = 0 and z >= -1 / e.",
        )
    return complex_from(lambert_w(x), np.where(np.isnan(x), np.nan, 0.0)[()])


def _box_cox(base: Any, logarithm: Any, exponent: Any, lmbda: Any) -> Any:
    """(base ** lmbda - 1) / lmbda, which is smooth through lmbda = 0."""
    is_far = np.abs(exponent) > 1
    far = (base**lmbda - 1) / np.where(is_far, lmbda, 1)
    return np.where(is_far, far, logarithm * special.exprel(exponent))[()]


@implements(special.boxcox)
def boxcox(x: Any, lmbda: Any, /) -> Any:
    x, lmbda = promoted(special.boxcox, x, lmbda)
    return _box_cox(x, np.log(x), special.xlogy(lmbda, x), lmbda)


@implements(special.boxcox1p)
def boxcox1p(x: Any, lmbda: Any, /) -> Any:
    x, lmbda = promoted(special.boxcox1p, x, lmbda)
    return _box_cox(1 + x, np.log1p(x), special.xlog1py(lmbda, x), lmbda)


@implements(special.huber)
def huber(delta: Any, r: Any, /) -> Any:
    delta, r = promoted(special.huber, delta, r)
    loss = np.where(np.abs(r) <= delta, 0.5 * r * r, delta * (np.abs(r) - 0.5 * delta))
    return np.where(delta < 0, np.inf, loss)[()]


@implements(special.pseudo_huber)
def pseudo_huber(delta: Any, r: Any, /) -> Any:
    delta, r = promoted(special.pseudo_huber, delta, r)
    # delta * (hypot(delta, r) - delta), without the cancellation.
    span = delta + np.hypot(delta, r)
    return np.where(
        delta < 0, np.inf, delta * r * (r / np.where((span == 0) | np.isinf(r), 1, span))
    )[()]
