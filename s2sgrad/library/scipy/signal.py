"""Convolutions of any rank, and recursive filters."""

from typing import Any

import numpy as np
from scipy import signal

from s2sgrad.library.markers import refuse
from s2sgrad.library.numpy.products import conjugated
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements

_LARGEST_DIRECT_KERNEL = 100  # In elements. Past it, Fourier transforms do less work.


def _operands(in1: Any, in2: Any) -> tuple[Any, Any]:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim:
        raise ValueError("both operands must have the same rank")
    if a.ndim == 0 or a.size == 0 or b.size == 0:
        refuse("a convolution of numbers or of empty arrays is not supported", "Test for it first.")
    return a, b


def _full_shape(a: Any, b: Any) -> tuple[int, ...]:
    return tuple([a.shape[k] + b.shape[k] - 1 for k in range(a.ndim)])


def _summed(a: Any, b: Any) -> Any:
    dtype = np.result_type(a, b)
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    large, small = (a, b) if a.size >= b.size else (b, a)
    full = np.zeros(_full_shape(a, b), dtype)
    for corner in np.ndindex(small.shape):
        box = tuple([slice(corner[k], corner[k] + large.shape[k]) for k in range(a.ndim)])
        full[box] += small[corner] * large
    return full


def _transformed(a: Any, b: Any) -> Any:
    a, b, shape, axes = floating(a), floating(b), _full_shape(a, b), tuple(range(a.ndim))
    is_complex = np.iscomplexobj(a) or np.iscomplexobj(b)
    there, back = (np.fft.fftn, np.fft.ifftn) if is_complex else (np.fft.rfftn, np.fft.irfftn)
    return back(there(a, shape, axes) * there(b, shape, axes), shape, axes)


def _check_one_covers(a: Any, b: Any, least: int) -> None:
    """Axes shorter than `least` do not count."""
    gaps = [(m - n) * (min(m, n) >= least) for m, n in zip(a.shape, b.shape, strict=True)]
    if min(gaps) < 0 < max(gaps):
        raise ValueError('for "valid", one operand must be at least as large along every axis')


def _part(full: Any, a: Any, b: Any, mode: str) -> Any:
    if mode == "full":
        return full
    if mode not in ("same", "valid"):
        raise ValueError('the mode must be "full", "same" or "valid"')

    def kept(m: int, n: int) -> slice:
        if mode == "same":
            return slice((n - 1) // 2, (n - 1) // 2 + m)
        return slice(min(m, n) - 1, max(m, n))

    return full[tuple([kept(a.shape[k], b.shape[k]) for k in range(a.ndim)])].copy()


@implements(signal.convolve)
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    a, b = _operands(in1, in2)
    if method not in ("auto", "direct", "fft"):
        raise ValueError('the method must be "auto", "direct" or "fft"')
    if mode == "valid":
        _check_one_covers(a, b, 1)
    dtype = np.result_type(a, b)
    if dtype.kind not in "fc" or method == "direct":
        return _part(_summed(a, b), a, b, mode)
    is_small = method == "auto" and min(a.size, b.size) <= _LARGEST_DIRECT_KERNEL
    return _part(_summed(a, b) if is_small else np.asarray(_transformed(a, b), dtype), a, b, mode)


@implements(signal.correlate)
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return convolve(in1, np.flip(conjugated(np.asarray(in2))), mode, method)


@implements(signal.fftconvolve)
def fftconvolve(in1: Any, in2: Any, mode: str = "full") -> Any:
    a, b = _operands(in1, in2)
    if mode == "valid":
        _check_one_covers(a, b, 2)
    return _part(_transformed(a, b), a, b, mode)


@implements(signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: int = -1) -> Any:
    """a[0] y[t] = sum(b[k] x[t - k]) - sum(a[k] y[t - k] for k > 0), starting from rest."""
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(np.asarray(x), axis, 0)
    if b.ndim != 1 or a.ndim != 1 or len(b) == 0 or len(a) == 0:
        raise ValueError("the coefficients must be vectors that are not empty")
    if np.result_type(b, a, x).kind not in "fc" or a[0] == 0:
        refuse("this filter is not supported", "Give it floats, and an a[0] that is not zero.")
    y = np.zeros(x.shape, np.result_type(b, a, x))
    for t in range(len(x)):
        for k in range(min(len(b), t + 1)):
            y[t] += b[k] * x[t - k]
        for k in range(1, min(len(a), t + 1)):
            y[t] -= a[k] * y[t - k]
        y[t] /= a[0]
    return np.moveaxis(y, 0, axis)
