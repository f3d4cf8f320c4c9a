"""The parts of a floating-point number, its special values, and closeness."""

from typing import Any

import numpy as np

from s2sgrad.library.promotion import converted, is_python_number, promoted, result_dtype
from s2sgrad.library.registry import implements


@implements(np.signbit)
def signbit(x: Any, /) -> Any:
    return np.copysign(np.float64(1), x) < 0


@implements(np.modf)
def modf(x: Any, /) -> tuple[Any, Any]:
    x = promoted(np.modf, x)
    whole = np.trunc(x)
    # Unlike `copysign`, this gives a fraction of zero both its sign and its slope.
    fraction = np.where(np.signbit(x), -(whole - x), x - whole)
    return np.where(np.isinf(x), 1 / x, fraction)[()], whole


@implements(np.ldexp)
def ldexp(x1: Any, x2: Any, /) -> Any:
    dtype = result_dtype(np.ldexp, x1, x2)
    # In three steps, because the power may overflow where the product does not.
    exponent = np.clip(np.asarray(x2, np.float64), -2400, 2400)
    third = np.trunc(exponent / 3)
    first_step = np.multiply(x1, 2.0 ** (exponent - 2 * third))
    return converted(first_step * 2.0**third * 2.0**third, dtype)


@implements(np.frexp)
def frexp(x: Any, /) -> tuple[Any, Any]:
    x = promoted(np.frexp, x)
    size = np.where(np.isfinite(x) & (x != 0), np.abs(x), 0.5)
    estimate = converted(np.floor(np.log2(size)) + 1, np.int32)
    # Just below a power of two, the logarithm rounds up.
    exponent = estimate - (np.ldexp(size, -estimate) < 0.5)
    return np.ldexp(x, -exponent), exponent


@implements(np.spacing)
def spacing(x: Any, /) -> Any:
    x = promoted(np.spacing, x)
    return np.nextafter(x, np.where(x < 0, -np.inf, np.inf).astype(x.dtype)) - x


@implements(np.isposinf)
def isposinf(x: Any) -> Any:
    return np.isinf(x) & ~np.signbit(x)


@implements(np.isneginf)
def isneginf(x: Any) -> Any:
    return np.isinf(x) & np.signbit(x)


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    result = np.array(x) if copy else np.asarray(x)
    if result.dtype.kind not in "biu":
        largest = np.finfo(result.dtype).max
        finite = np.where(np.isnan(result), nan, result)
        finite = np.where(isposinf(result), largest if posinf is None else posinf, finite)
        finite = np.where(isneginf(result), -largest if neginf is None else neginf, finite)
        if result.ndim == 0 and (copy or not isinstance(x, np.ndarray)):
            return converted(finite, result.dtype)
        result[...] = finite
    return result if result.ndim else result[()]


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    b = b * 1.0 if is_python_number(b) else np.multiply(b, 1.0)
    is_near = np.abs(np.subtract(a, b)) <= np.add(atol, np.multiply(rtol, abs(b)))
    return (is_near & np.isfinite(b)) | np.equal(a, b) | (equal_nan & np.isnan(a) & np.isnan(b))


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    if a1.shape != a2.shape:
        return False
    return bool(np.all((a1 == a2) | (equal_nan & (a1 != a1) & (a2 != a2))))
