"""Operators on complex numbers. Either operand may be real, and all parts have one dtype."""

from typing import Any

import numpy as np

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.complex.growth import grown
from s2sgrad.library.intrinsics import complex_from, is_constant
from s2sgrad.library.promotion import is_python_number
from s2sgrad.library.registry import implements, method, on_complex

# Up to here, NumPy and Python raise to a whole power by multiplying.
_LARGEST_WHOLE_POWER = 100
_BITS = _LARGEST_WHOLE_POWER.bit_length()


@on_complex(np.add)
def add(z: Any, w: Any) -> Any:
    return complex_from(z.real + w.real, z.imag + w.imag)


@on_complex(np.subtract)
def subtract(z: Any, w: Any) -> Any:
    return complex_from(z.real - w.real, z.imag - w.imag)


@on_complex(np.negative)
def negative(z: Any) -> Any:
    return complex_from(-z.real, -z.imag)


@on_complex(np.positive)
def positive(z: Any) -> Any:
    return complex_from(z.real, z.imag)


@implements(np.conjugate)
def conjugate_of_real(x: Any, /) -> Any:
    return np.array(x, np.int8 if np.asarray(x).dtype.kind == "b" else None)[()]


@on_complex(np.conjugate)
def conjugate(z: Any) -> Any:
    return complex_from(z.real, -z.imag)


@method("conj")
@method("conjugate")
def conjugate_method(z: Any) -> Any:
    """Unlike the ufunc, the method returns a real array uncopied, and keeps Python's types."""
    if not np.iscomplexobj(z):
        return z
    return complex(z.real, -z.imag) if is_python_number(z) else conjugate(z)


def bilinear(times: Any, z: Any, w: Any) -> Any:
    """Extend `times`, which is linear in each of two real operands, to complex ones."""
    if not (np.iscomplexobj(z) or np.iscomplexobj(w)):
        return times(z, w)
    if not np.iscomplexobj(z):
        return complex_from(times(z, w.real), times(z, w.imag))
    if not np.iscomplexobj(w):
        return complex_from(times(z.real, w), times(z.imag, w))
    real = times(z.real, w.real) - times(z.imag, w.imag)
    return complex_from(real, times(z.real, w.imag) + times(z.imag, w.real))


def _imaginary(z: Any) -> Any:
    """A real operand's zero takes part too: the sign that it leaves picks the side of a cut."""
    return z.imag if np.iscomplexobj(z) else 0.0


@on_complex(np.multiply)
def multiply(z: Any, w: Any) -> Any:
    b, d = _imaginary(z), _imaginary(w)
    return complex_from(z.real * w.real - b * d, z.real * d + b * w.real)


@on_complex(np.matmul)
def matmul(z: Any, w: Any) -> Any:
    return bilinear(np.matmul, z, w)


@on_complex(np.divide)
def divide(z: Any, w: Any) -> Any:
    if not np.iscomplexobj(w):
        zero = np.copysign(0.0, w)
        return complex_from((z.real + z.imag * zero) / w, (z.imag - z.real * zero) / w)
    # Dividing by the larger part averts overflow. That unit cancels, so it needs no derivative.
    unit = stop_gradient(np.where(abs(w.real) >= abs(w.imag), w.real, w.imag))
    is_extreme = (unit == 0) | (np.isinf(w.real) != np.isinf(w.imag))
    c, d = np.where(is_extreme, 1, w.real / unit), np.where(is_extreme, 0, w.imag / unit)
    top, bottom = multiply(z, complex_from(c, -d)), (c * c + d * d) * unit
    return complex_from(top.real / bottom, top.imag / bottom)


@on_complex(np.absolute)
def absolute(z: Any) -> Any:
    return np.hypot(z.real, z.imag)


@on_complex(np.equal)
def equal(z: Any, w: Any) -> Any:
    return (z.real == w.real) & (z.imag == w.imag)


@on_complex(np.not_equal)
def not_equal(z: Any, w: Any) -> Any:
    return ~equal(z, w)


@on_complex(np.exp)
def exp(z: Any) -> Any:
    x, y = z.real, z.imag
    return complex_from(grown(np.exp, x, np.cos(y)), grown(np.exp, x, np.sin(y)))


@on_complex(np.log)
def log(z: Any) -> Any:
    return complex_from(np.log(abs(z)), np.arctan2(z.imag, z.real))


@on_complex(np.power)
def power(z: Any, w: Any) -> Any:
    is_fixed = is_constant(w) and not np.iscomplexobj(w) and abs(w) < _LARGEST_WHOLE_POWER
    if is_fixed and w == np.floor(w):
        return _whole_power(z, int(w))
    if is_constant(w):
        return _any_power(z, w)
    # For a whole exponent `w - whole` is 0, but it still carries the derivative in `w`.
    is_whole = (w == np.rint(w.real)) & (abs(w.real) < _LARGEST_WHOLE_POWER)
    whole = np.where(is_whole, np.rint(w.real), 0)
    product, bits = _any_power(z, w - whole), abs(whole).astype(np.int64)
    square = np.where(whole < 0, 1 / complex_from(z.real, z.imag), z)
    for _ in range(_BITS):
        product = np.where(bits & 1, product * square, product)
        square, bits = square * square, bits >> 1
    return product


def _any_power(z: Any, w: Any) -> Any:
    at_zero = np.where(w == 0, 1, np.where(w.real > 0, 0, np.nan)).astype(z.real.dtype)
    return np.where(z == 0, at_zero, exp(w * log(complex_from(z.real, z.imag))))


def _whole_power(z: Any, exponent: int) -> Any:
    if exponent < 0:
        return 1 / _whole_power(z, -exponent)
    if exponent < 2:
        return positive(z) if exponent else np.ones_like(z)[()]
    half = _whole_power(z * z, exponent // 2)
    return half * z if exponent % 2 else half
