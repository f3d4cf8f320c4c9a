"""SciPy's names for NumPy's Fourier transforms, and the cosine and sine transforms."""

import math
from typing import Any

import numpy as np
import scipy.fft

from s2sgrad.library.intrinsics import complex_from, run_when_compiling
from s2sgrad.library.numpy.dimensions import along, axes_of
from s2sgrad.library.numpy.fft import lengths_and_axes, resized, scaling_power
from s2sgrad.library.registry import IMPLEMENTATIONS, implements
from s2sgrad.primitives.fourier import fourier


def _define_for_one_axis(function: Any, numpys: Any) -> None:
    # `overwrite_x` and `workers` do not change the result.
    @implements(function)
    def transform(
        x: Any,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        return numpys(x, n, axis, norm)


def _define_for_axes(function: Any, numpys: Any, default: Any) -> None:
    @implements(function)
    def transform(
        x: Any,
        s: Any = None,
        axes: Any = default,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        axes_of(axes, np.ndim(x))
        return numpys(x, s, axes, norm)


def _counterparts(name: str) -> tuple[Any, Any]:
    return getattr(scipy.fft, name), IMPLEMENTATIONS[getattr(np.fft, name)]


for _name in "fft", "ifft", "rfft", "irfft", "hfft", "ihfft":
    _define_for_one_axis(*_counterparts(_name))
for _name in "fft", "ifft", "rfft", "irfft":
    _define_for_axes(*_counterparts(f"{_name}2"), (-2, -1))
    _define_for_axes(*_counterparts(f"{_name}n"), None)
for _name in "fftfreq", "rfftfreq", "fftshift", "ifftshift":
    implements(_counterparts(_name)[0])(_counterparts(_name)[1])


@run_when_compiling
def _plan(family: str, type: int, is_inverse: bool) -> tuple[str, int, Any, Any]:
    """The orthonormal transform, and how the others differ from it.

    The others are scaled by `sqrt(2 * (n + offset))`, and weigh some ends of input and output.
    """
    if type not in (1, 2, 3, 4):
        raise ValueError("`type` must be 1, 2, 3 or 4")
    kind = f"{family}{ {2: 3, 3: 2}.get(type, type) if is_inverse else type }"
    inputs = {"dct1": (0, -1), "dct3": (0,), "dst3": (-1,)}.get(kind, ())
    outputs = {"dct1": (0, -1), "dct2": (0,), "dst2": (-1,)}.get(kind, ())
    return kind, {"dct1": -1, "dst1": 1}.get(kind, 0), inputs, outputs


def _weighted(x: Any, axis: int, ends: tuple[int, ...], weight: float) -> Any:
    x = np.array(x)
    for end in ends:
        x[along(axis, end)] *= weight
    return x


def _trigonometric(x: Any, n: Any, axis: int, norm: Any, plan: Any, is_inverse: bool) -> Any:
    if np.iscomplexobj(x):
        parts = np.real(x), np.imag(x)
        return complex_from(*[_trigonometric(p, n, axis, norm, plan, is_inverse) for p in parts])
    (x, axis), (kind, offset, inputs, outputs) = resized(x, n, axis), plan
    length, power = x.shape[axis], scaling_power(norm, is_inverse)
    if length + offset == 0:
        raise RuntimeError("a cosine transform of type 1 needs at least two points")
    if norm == "ortho":
        return fourier(x, length, kind=kind, axis=axis)
    y = fourier(_weighted(x, axis, inputs, math.sqrt(0.5)), length, kind=kind, axis=axis)
    return _weighted(y, axis, outputs, math.sqrt(2)) * math.pow(2 * (length + offset), 0.5 - power)


def _define_trigonometric(name: str) -> None:
    family, is_inverse = name.removeprefix("i"), name.startswith("i")

    @implements(getattr(scipy.fft, name))
    def transform(
        x: Any,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        return _trigonometric(x, n, axis, norm, _plan(family, type, is_inverse), is_inverse)

    @implements(getattr(scipy.fft, f"{name}n"))
    def over_axes(
        x: Any,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        axes_of(axes, np.ndim(x))
        for n, axis in lengths_and_axes(x, s, axes):
            x = transform(x, type, n, axis, norm)
        return x


for _name in "dct", "idct", "dst", "idst":
    _define_trigonometric(_name)
