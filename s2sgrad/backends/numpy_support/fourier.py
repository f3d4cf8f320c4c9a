"""Fourier transforms with no normalisation, and orthonormal cosine and sine transforms."""

from typing import Any

import numpy as np

from s2sgrad.backends.numpy_support.basics import Array

__all__ = ["fourier"]


def _joined(pairs: Array) -> Array:
    return np.ascontiguousarray(pairs).view(np.result_type(pairs, np.complex64))[..., 0]


def _split(z: Array) -> Array:
    return np.ascontiguousarray(z)[..., None].view(z.real.dtype)


def fourier(kind: str, x: Array, length: int, axis: int) -> Any:
    # Most programs need no transform, and the import is slow.
    from scipy import fft

    if kind == "fft":
        return _split(fft.fft(_joined(x), axis=axis))
    if kind == "backward_fft":
        return _split(fft.ifft(_joined(x), axis=axis, norm="forward"))
    if kind == "rfft":
        return _split(fft.rfft(x, axis=axis))
    if kind == "transposed_rfft":
        # `irfft` counts twice each frequency that has a mirror image.
        halved = _joined(x).copy()
        halved.swapaxes(0, axis)[1 : (length + 1) // 2] *= 0.5
        return fft.irfft(halved, length, axis, norm="forward")
    return getattr(fft, kind[:-1])(x, int(kind[-1]), axis=axis, norm="ortho")


def fill_with_fourier(kind: str, x: Array, blank: Array, axis: int) -> None:
    blank[...] = fourier(kind, x, blank.shape[axis], axis)
