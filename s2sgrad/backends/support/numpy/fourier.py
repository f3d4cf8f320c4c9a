"""Fourier transforms with no normalisation, and orthonormal cosine and sine transforms."""

from typing import Any

import numpy as np

from s2sgrad.backends.support.numpy.basics import Array

__all__ = ["fourier"]


def fourier(kind: str, x: Array, length: int, axis: int) -> Any:
    # Most programs need no transform, and the import is slow.
    from scipy import fft

    return fourier_with(np, fft, kind, x, length, axis)


def fourier_with(arrays: Any, fft: Any, kind: str, x: Any, length: int, axis: int) -> Any:
    """`arrays` and `fft` are NumPy and `scipy.fft`, or CuPy's versions of them."""

    def joined() -> Any:
        return arrays.ascontiguousarray(x).view(np.result_type(x.dtype, np.complex64))[..., 0]

    def split(z: Any) -> Any:
        return arrays.ascontiguousarray(z).view(x.dtype).reshape(*z.shape, 2)

    if kind == "fft":
        return split(fft.fft(joined(), axis=axis))
    if kind == "backward_fft":
        return split(fft.ifft(joined(), axis=axis, norm="forward"))
    if kind == "rfft":
        return split(fft.rfft(x, axis=axis))
    if kind == "transposed_rfft":
        # `irfft` counts twice each frequency that has a mirror image. cuFFT needs the rest real.
        x = x.copy()
        frequencies, mirrored = x.swapaxes(0, axis), (length + 1) // 2
        frequencies[1:mirrored] *= 0.5
        frequencies[:1, ..., 1] = frequencies[mirrored:, ..., 1] = 0
        return fft.irfft(joined(), length, axis, norm="forward")
    return getattr(fft, kind[:-1])(x, int(kind[-1]), axis=axis, norm="ortho")


def fill_with_fourier(kind: str, x: Array, blank: Array, axis: int) -> None:
    blank[...] = fourier(kind, x, blank.shape[axis], axis)
