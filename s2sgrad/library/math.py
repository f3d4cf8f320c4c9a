"""The functions of `math` that are not primitives."""

import math
import operator
from typing import Any

import numpy as np

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.intrinsics import refuse
from s2sgrad.library.registry import implements

# Forty full floats span all exponents. Sparse bits could take more.
_MOST_PARTS = 256


@implements(math.radians)
def radians(x: float, /) -> float:
    return float(x) * (math.pi / 180)


@implements(math.degrees)
def degrees(x: float, /) -> float:
    return float(x) * (180 / math.pi)


@implements(math.modf)
def modf(x: float, /) -> tuple[float, float]:
    fraction, whole = np.modf(float(x))
    return float(fraction), float(whole)


@implements(math.remainder)
def remainder(x: float, y: float, /) -> float:
    size = math.fabs(y)
    rest = math.fmod(x, size)
    is_odd = math.fabs(math.fmod(x, 2 * size)) >= size
    if 2 * abs(rest) > size or (2 * abs(rest) == size and is_odd):
        rest -= math.copysign(size, rest)
    return rest


@implements(math.ldexp)
def ldexp(x: float, i: int, /) -> float:
    return float(np.ldexp(float(x), operator.index(i)))


@implements(math.frexp)
def frexp(x: float, /) -> tuple[float, int]:
    fraction, exponent = np.frexp(float(x))
    return float(fraction), int(exponent)


@implements(math.ulp)
def ulp(x: float, /) -> float:
    size = stop_gradient(math.fabs(x))
    if not math.isfinite(size):
        return size
    above = math.nextafter(size, math.inf)
    return size - math.nextafter(size, 0.0) if math.isinf(above) else above - size


def are_close(a: Any, b: Any, rel_tol: float, abs_tol: float) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    allowed = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (np.isfinite(a) and np.isfinite(b) and abs(a - b) <= allowed))


@implements(math.isclose)
def isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return are_close(float(a), float(b), rel_tol, abs_tol)


@implements(math.fsum)
def fsum(values: Any, /) -> float:
    """Shewchuk's exact sum, held as rising floats whose bits do not overlap."""
    parts, count, plain = np.empty(_MOST_PARTS), 0, 0.0
    for each in values:
        plain += float(each)
        count = _add_exactly(parts, count, stop_gradient(float(each)))
    exact = _rounded_sum(parts, count)
    if math.isfinite(exact) and math.isfinite(plain):
        return exact - (stop_gradient(plain) - plain)
    return plain


def _sum_and_error(x: float, y: float) -> tuple[float, float]:
    total = x + y
    return total, y - (total - x) if abs(x) >= abs(y) else x - (total - y)


def _add_exactly(parts: Any, count: int, value: float) -> int:
    """Add `value` to the sum held in the first `count` of `parts`, and give the new count."""
    kept = 0
    for k in range(count):
        value, error = _sum_and_error(value, float(parts[k]))
        if error != 0 and math.isfinite(value):
            parts[kept] = error
            kept += 1
    if kept == _MOST_PARTS:
        refuse("this exact sum has too many separate parts", "Sum it in fewer orders of magnitude.")
    parts[kept] = value
    return kept + 1


def _rounded_sum(parts: Any, count: int) -> float:
    total = error = 0.0
    while count > 0 and error == 0:
        count -= 1
        total, error = _sum_and_error(total, float(parts[count]))
    # A halfway case rounds away from `total` if the smaller parts have the sign of the error.
    if count > 0 and (error > 0) == (parts[count - 1] > 0):
        beyond = total + 2 * error
        if beyond - total == 2 * error:
            return beyond
    return total


@implements(math.prod)
def prod(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


@implements(math.dist)
def dist(p: Any, q: Any, /) -> float:
    # Dividing by the largest gap averts overflow. That unit cancels, so it needs no derivative.
    unit = squares = 0.0
    for a, b in zip(p, q, strict=True):
        unit = max(unit, stop_gradient(abs(float(a) - float(b))))
    for a, b in zip(p, q, strict=True):
        squares += ((float(a) - float(b)) / (unit or 1.0)) ** 2
    return unit if math.isinf(unit) or squares == 0 else unit * math.sqrt(squares)


@implements(*filter(None, [getattr(math, "sumprod", None)]))
def sumprod(p: Any, q: Any, /) -> Any:
    return sum(a * b for a, b in zip(p, q, strict=True))


@implements(*filter(None, [getattr(math, "fma", None)]))
def fma(x: float, y: float, z: float, /) -> float:
    return float(x) * float(y) + float(z)


def _natural(n: Any) -> int:
    if n < 0:
        raise ValueError("the argument must not be negative")
    return operator.index(n)


@implements(math.factorial)
def factorial(n: int, /) -> int:
    return perm(n, n)


@implements(math.perm)
def perm(n: int, k: int | None = None, /) -> int:
    n = _natural(n)
    k = n if k is None else _natural(k)
    product = int(k <= n)
    for factor in range(n - k + 1, n + 1 if k <= n else n - k):
        product *= factor
    return product


@implements(math.comb)
def comb(n: int, k: int, /) -> int:
    n, k = _natural(n), _natural(k)
    ways = int(k <= n)
    for step in range(1, min(k, n - k) + 1):
        # Dividing first keeps every intermediate below the result.
        common = math.gcd(ways, step)
        ways = ways // common * ((n - step + 1) // (step // common))
    return ways


@implements(math.gcd)
def gcd(*integers: int) -> int:
    divisor = 0
    for each in integers:
        rest = _natural(abs(each))
        while rest:
            divisor, rest = rest, divisor % rest
    return divisor


@implements(math.lcm)
def lcm(*integers: int) -> int:
    multiple = 1
    for each in integers:
        size = _natural(abs(each))
        multiple = multiple // math.gcd(multiple, size) * size if size else 0
    return multiple


@implements(math.isqrt)
def isqrt(n: int, /) -> int:
    n = _natural(n)
    # The float root is off by at most one.
    root = int(math.sqrt(n)) + 1
    while root > 0 and root > n // root:
        root -= 1
    return root
