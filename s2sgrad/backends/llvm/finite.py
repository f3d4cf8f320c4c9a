"""Looks over an array for NaN and inf: only those make `x - x` anything but zero."""

from typing import Any

from s2sgrad.backends.llvm.parallel import prange
from s2sgrad.backends.llvm.pipeline import kernel
from s2sgrad.backends.llvm.ranges import add_in_any_order, vrange

_SMALLEST_SHARE = 2**14  # Elements that are worth a thread.


@kernel()
def all_finite(array: Any) -> bool:
    return bool(_gap(array.reshape(array.size)) == 0)


@kernel()
def all_finite_in_parallel(array: Any, threads: int) -> bool:
    count = array.size
    numbers, total = array.reshape(count), array.dtype.type(0)
    parts = max(min(threads, count // _SMALLEST_SHARE), 1)
    for part in prange(parts, sums=(total,)):
        total += _gap(numbers[count * part // parts : count * (part + 1) // parts])
    return bool(total == 0)


@kernel()
def _gap(numbers: Any) -> Any:
    total = numbers.dtype.type(0)
    for k in vrange(len(numbers)):
        total = add_in_any_order(total, numbers[k] - numbers[k])
    return total
