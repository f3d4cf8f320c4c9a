"""SciPy's older names for the Fourier, cosine and sine transforms."""

from typing import Any

import scipy.fft
from scipy import fftpack

from s2sgrad.library.intrinsics import refuse
from s2sgrad.library.registry import implements


def _define_fourier(name: str) -> None:
    @implements(getattr(fftpack, name))
    def transform(x: Any, n: Any = None, axis: int = -1, overwrite_x: bool = False) -> Any:
        return getattr(scipy.fft, name)(x, n, axis)

    @implements(getattr(fftpack, f"{name}n"))
    def over_axes(x: Any, shape: Any = None, axes: Any = None, overwrite_x: bool = False) -> Any:
        _check_lengths(x, shape, axes)
        return getattr(scipy.fft, f"{name}n")(x, shape, axes)

    @implements(getattr(fftpack, f"{name}2"))
    def over_two(x: Any, shape: Any = None, axes: Any = (-2, -1), overwrite_x: bool = False) -> Any:
        return over_axes(x, shape, axes)


def _check_lengths(x: Any, shape: Any, axes: Any) -> None:
    if shape is not None and axes is None and len(shape) != x.ndim:
        raise ValueError("without `axes`, `shape` needs a length for every axis")


def _define_trigonometric(name: str) -> None:
    # Unlike those of `scipy.fft`, the inverses do not divide by the length.
    unscaled = "forward" if name.startswith("i") else "backward"

    def scaling(norm: Any) -> Any:
        if norm is not None and norm != "ortho":
            refuse("this `norm` is not supported in scipy.fftpack", "Use scipy.fft.")
        return norm or unscaled

    @implements(getattr(fftpack, name))
    def transform(
        x: Any,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
    ) -> Any:
        return getattr(scipy.fft, name)(x, type, n, axis, scaling(norm))

    @implements(getattr(fftpack, f"{name}n"))
    def over_axes(
        x: Any,
        type: int = 2,
        shape: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: bool = False,
    ) -> Any:
        _check_lengths(x, shape, axes)
        return getattr(scipy.fft, f"{name}n")(x, type, shape, axes, scaling(norm))


for _name in "fft", "ifft":
    _define_fourier(_name)
for _name in "dct", "idct", "dst", "idst":
    _define_trigonometric(_name)
