"""Integer powers, as CUDA device functions that the `cpu` target compiles too."""

from typing import Any

from s2sgrad.backends.support.cuda.language import device_function, int64, libdevice, uint64


@device_function
def product_fits(x: int, y: int) -> Any:
    return libdevice.mul64hi(x, y) == int64(uint64(x) * uint64(y)) >> 63


@device_function
def power_fits(base: int, exponent: int) -> Any:
    power, left = 1, exponent if base < -1 or base > 1 else 0
    while left > 0 and product_fits(power, base):
        power *= base
        left -= 1
    return left <= 0


@device_function
def wrapping_power(base: int, exponent: int) -> Any:
    """`base**exponent` modulo 2**64. Numba's own goes through floats for a large exponent."""
    power, square, bits = 1, int64(base), int64(exponent)
    while bits > 0:
        if bits & 1 != 0:
            power = int64(uint64(power) * uint64(square))
        square = int64(uint64(square) * uint64(square))
        bits >>= 1
    return power
