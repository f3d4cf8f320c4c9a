"""Convolutions of any rank, recursive filters, and the analytic signal."""

import math
from typing import Any

import numpy as np
from scipy import signal

from s2sgrad.library.intrinsics import is_constant, refuse
from s2sgrad.library.numpy.convolution import (
    NEITHER_COVERS,
    check_mode,
    direct_convolution,
    full_shape,
)
from s2sgrad.library.numpy.products import conjugated
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements

# The costs by which `signal.choose_conv_method` decides: of a unit of n log n, of a product, and a
# constant beside the products. Transforms lose small values, so the choice shows in the result.
_COSTS_OF_VECTORS = {
    "full": (1.7649070e-9, 2.1414831e-10, -1e-3),
    "valid": (1.89095737e-9, 2.1364985e-10, -1e-3),
    "same": (3.2646654e-9, 2.8478277e-10, -1e-3),
}
_COSTS_OF_A_LONGER_KERNEL = 3.21635404e-9, 1.1773253e-8, -1e-5
_COSTS_OF_ARRAYS = {
    "full": (1.99817e-9, 1.66174e-8, -1e-4),
    "valid": (1.85927e-9, 2.11242e-8, -1e-4),
    "same": (2.04735e-9, 1.55367e-8, -1e-4),
}


def _operands(in1: Any, in2: Any) -> tuple[Any, Any]:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim:
        raise ValueError("both operands must have the same rank")
    if a.ndim == 0 or a.size == 0 or b.size == 0:
        refuse("a convolution of numbers or of empty arrays is not supported", "Test for it first.")
    return a, b


def _prefers_transforms(a: Any, b: Any, mode: str) -> bool:
    m, n, full = float(a.size), float(b.size), float(math.prod(full_shape(a, b)))
    costs = (_COSTS_OF_VECTORS if a.ndim == 1 else _COSTS_OF_ARRAYS)[mode]
    if mode == "valid":
        products = min(m, n) * math.prod([abs(a.shape[k] - b.shape[k]) + 1 for k in range(a.ndim)])
    elif a.ndim > 1:
        products = min(m, n) * full if mode == "full" else m * n
    else:
        products = m * n - (n // 2 * ((n + 1) // 2) if mode == "same" and m >= n else 0.0)
        costs = _COSTS_OF_A_LONGER_KERNEL if mode == "same" and n > m else costs
    return costs[0] * 3 * full * math.log(full) < costs[1] * products + costs[2]


def _is_one(size: int) -> bool:
    """Short axes are compiled in, so a size that is not a constant is above 1."""
    return is_constant(size) and size == 1


def _transformed(a: Any, b: Any) -> Any:
    """The full convolution by FFT. An axis of size 1 is not transformed, so rows do not mix."""
    axes = tuple([k for k in range(a.ndim) if not (_is_one(a.shape[k]) or _is_one(b.shape[k]))])
    if not axes:
        return a * b
    a, b, shape = floating(a), floating(b), tuple([full_shape(a, b)[k] for k in axes])
    is_complex = np.iscomplexobj(a) or np.iscomplexobj(b)
    there, back = (np.fft.fftn, np.fft.ifftn) if is_complex else (np.fft.rfftn, np.fft.irfftn)
    return back(there(a, shape, axes) * there(b, shape, axes), shape, axes)


def _check_one_covers(a: Any, b: Any, least: int) -> None:
    """Axes on which either operand is shorter than `least` are ignored."""
    gaps = [m - n if min(m, n) >= least else 0 for m, n in zip(a.shape, b.shape, strict=True)]
    if min(gaps) < 0 < max(gaps):
        raise ValueError(NEITHER_COVERS)


def _part(full: Any, a: Any, b: Any, mode: str) -> Any:
    if mode == "full":
        return full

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
    check_mode(mode)
    if mode == "valid":
        _check_one_covers(a, b, 1)
    dtype = np.result_type(a, b)
    may_transform = dtype.kind in "fc" and method != "direct"
    if may_transform and (method == "fft" or _prefers_transforms(a, b, mode)):
        return _part(np.asarray(_transformed(a, b), dtype), a, b, mode)
    if mode == "valid":
        return direct_convolution(a, b, only_valid=True)
    return _part(direct_convolution(a, b, only_valid=False), a, b, mode)


@implements(signal.correlate)
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return convolve(in1, np.flip(conjugated(np.asarray(in2))), mode, method)


@implements(signal.fftconvolve)
def fftconvolve(in1: Any, in2: Any, mode: str = "full") -> Any:
    a, b = _operands(in1, in2)
    check_mode(mode)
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


@implements(signal.hilbert)
def hilbert(x: Any, N: Any = None, axis: int = -1) -> Any:  # noqa: N803
    """Doubles the positive frequencies and drops the negative ones."""
    samples = np.asarray(x)
    if np.iscomplexobj(samples):
        raise ValueError("x must be real.")
    count = samples.shape[axis] if N is None else N
    if count <= 0:
        raise ValueError("N must be positive.")
    spectrum = np.moveaxis(np.fft.rfft(samples, count, axis), axis, -1)
    spectrum[..., 1 : (count + 1) // 2] *= 2.0
    return np.moveaxis(np.fft.ifft(spectrum, count), -1, axis)
