"""Discrete Fourier transforms."""

import math
from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import complex_from, run_when_compiling
from s2sgrad.library.numpy.dimensions import along, as_tuple, axes_of, axis_of, with_sizes
from s2sgrad.library.promotion import floating
from s2sgrad.library.registry import implements
from s2sgrad.primitives.fourier import fourier


@run_when_compiling
def scaling_power(norm: str | None, is_inverse: bool) -> float:
    """A transform of `n` points is divided by `n` to this power."""
    powers = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
    if norm not in powers:
        raise ValueError("`norm` must be 'backward', 'ortho' or 'forward'")
    return 1 - powers[norm] if is_inverse else powers[norm]


def _normalised(x: Any, n: int, norm: str | None, is_inverse: bool) -> Any:
    power = scaling_power(norm, is_inverse)
    return x * math.pow(n, -power) if power else x


def _points(n: Any) -> Any:
    if n < 1:
        raise ValueError("a transform needs at least one point")
    return n


def resized(a: Any, n: int | None, axis: int) -> tuple[Any, int]:
    """`a` in floating point, cut or padded to `n` points, and the axis counted from the front."""
    a = floating(a)
    axis = axis_of(axis, a.ndim)
    length = _points(a.shape[axis] if n is None else n)
    if n is None:
        return a, axis
    padded = np.zeros(with_sizes(a.shape, axis, length), a.dtype)
    kept = along(axis, slice(min(length, a.shape[axis])))
    padded[kept] = a[kept]
    return padded, axis


def _pairs(z: Any) -> Any:
    pairs = np.empty((*z.shape, 2), z.real.dtype)
    pairs[..., 0], pairs[..., 1] = z.real, z.imag
    return pairs


def _spectrum(pairs: Any, n: int, norm: str | None, is_inverse: bool) -> Any:
    return complex_from(*[_normalised(pairs[..., k], n, norm, is_inverse) for k in (0, 1)])


def _complex_to_complex(a: Any, n: Any, axis: int, norm: Any, is_inverse: bool) -> Any:
    a, axis = resized(a, n, axis)
    kind = "backward_fft" if is_inverse else "fft"
    pairs = fourier(_pairs(a), a.shape[axis], kind=kind, axis=axis)
    return _spectrum(pairs, a.shape[axis], norm, is_inverse)


def _real_to_complex(a: Any, n: Any, axis: int, norm: Any, is_inverse: bool) -> Any:
    if np.iscomplexobj(a):
        raise TypeError("this transform takes real numbers")
    a, axis = resized(a, n, axis)
    pairs = fourier(a, a.shape[axis] // 2 + 1, kind="rfft", axis=axis)
    return _spectrum(pairs, a.shape[axis], norm, is_inverse)


def _complex_to_real(a: Any, n: Any, axis: int, norm: Any, is_inverse: bool) -> Any:
    n = _points(2 * (np.shape(a)[axis] - 1) if n is None else n)
    a, axis = resized(a, n // 2 + 1, axis)
    pairs = _pairs(a)
    # Each of these frequencies stands for its mirror image too.
    pairs[along(axis, slice(1, (n + 1) // 2))] *= 2
    return _normalised(fourier(pairs, n, kind="transposed_rfft", axis=axis), n, norm, is_inverse)


@implements(np.fft.fft)
def fft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _complex_to_complex(a, n, axis, norm, is_inverse=False)


@implements(np.fft.ifft)
def ifft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _complex_to_complex(a, n, axis, norm, is_inverse=True)


@implements(np.fft.rfft)
def rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _real_to_complex(a, n, axis, norm, is_inverse=False)


@implements(np.fft.irfft)
def irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _complex_to_real(a, n, axis, norm, is_inverse=True)


@implements(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _complex_to_real(np.conjugate(a), n, axis, norm, is_inverse=False)


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return np.conjugate(_real_to_complex(a, n, axis, norm, is_inverse=True))


def lengths_and_axes(a: Any, s: Any, axes: Any) -> tuple[Any, ...]:
    """A pair `(number of points or None, axis)` for each axis to transform."""
    if axes is None:
        axes = tuple(range(-(np.ndim(a) if s is None else len(as_tuple(s))), 0))
    axes = axes_of(axes, np.ndim(a), repeats=True)
    if s is None:
        return tuple([(None, axis) for axis in axes])
    pairs = zip(as_tuple(s), axes, strict=True)
    return tuple([(np.shape(a)[axis] if n == -1 else n, axis) for n, axis in pairs])


def _over(transform: Any, a: Any, steps: tuple[Any, ...], norm: Any) -> Any:
    for n, axis in steps:
        a = transform(a, n, axis, norm)
    return a


@implements(np.fft.fftn)
def fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _over(fft, np.asarray(a), lengths_and_axes(a, s, axes)[::-1], norm)


@implements(np.fft.ifftn)
def ifftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _over(ifft, np.asarray(a), lengths_and_axes(a, s, axes)[::-1], norm)


@implements(np.fft.rfftn)
def rfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    steps = lengths_and_axes(a, s, axes)[::-1]
    return _over(fft, _over(rfft, a, (steps[0],), norm), steps[1:], norm)


@implements(np.fft.irfftn)
def irfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    steps = lengths_and_axes(a, s, axes)
    return _over(irfft, _over(ifft, a, steps[:-1], norm), (steps[-1],), norm)


def _define_planar(function: Any, general: Any) -> None:
    @implements(function)
    def planar(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
        return general(a, s, axes, norm)


for _general in fftn, ifftn, rfftn, irfftn:
    _define_planar(getattr(np.fft, f"{_general.__name__[:-1]}2"), _general)


def _frequencies(cycles: Any, n: Any, d: Any) -> Any:
    if not isinstance(n, (int, np.integer)) or n < 0:
        raise ValueError("`n` must be an integer that is not negative")
    if n == 0:
        raise ZeroDivisionError("a transform needs at least one point")
    return cycles * (1.0 / (n * d))


@implements(np.fft.fftfreq)
def fftfreq(n: int, d: Any = 1.0) -> Any:
    k = np.arange(n)
    return _frequencies(np.where(2 * k < n, k, k - n), n, d)


@implements(np.fft.rfftfreq)
def rfftfreq(n: int, d: Any = 1.0) -> Any:
    return _frequencies(np.arange(n // 2 + 1), n, d)


def _shifted(x: Any, axes: Any, direction: int) -> Any:
    x = np.array(x)
    for axis in axes_of(axes, x.ndim, repeats=True):
        x = np.roll(x, direction * (x.shape[axis] // 2), axis)
    return x


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)
