"""Triangular systems with many right sides, solved by our own products on our own threads.

BLAS would need both sides transposed, and its threads would fight with ours.
"""

from typing import Any

from s2sgrad.backends.llvm.parallel import prange
from s2sgrad.backends.llvm.pipeline import kernel
from s2sgrad.backends.llvm.ranges import vrange
from s2sgrad.backends.support.cpu.lapack_solves import triangular_solve
from s2sgrad.backends.support.cpu.products import SMALLEST_FOR_BLAS, multiply_matrices

__all__ = ["triangular_solve_in_parallel"]

FEWEST_COLUMNS = 32  # For each thread.
BLOCK = 24  # The rows that are solved one by one, after one product has taken in all earlier ones.


@kernel()
def triangular_solve_in_parallel(
    b: Any, a: Any, lower: bool, unit: bool, transposed: bool, threads: int
) -> Any:
    n, count = b.shape
    if count < FEWEST_COLUMNS or n >= SMALLEST_FOR_BLAS:
        return triangular_solve(b, a, lower, unit, transposed)
    x, parts = b.copy(), min(threads, count // FEWEST_COLUMNS)
    for part in prange(parts):
        start, stop = count * part // parts, count * (part + 1) // parts
        if transposed:
            _substitute(x, start, stop, a.T, not lower, unit)
        else:
            _substitute(x, start, stop, a[:], lower, unit)
    return x


@kernel()
def _substitute(x: Any, start: int, stop: int, a: Any, lower: bool, unit: bool) -> None:
    """Until the end, those columns of `x` hold minus the solution, so that products add."""
    n = len(a)
    for done in range(0, n, BLOCK):
        size = min(BLOCK, n - done)
        top = done if lower else n - done - size
        first = 0 if lower else top + size
        known = x[first : first + done, start:stop]
        factors = a[top : top + size, first : first + done]
        multiply_matrices(x[top : top + size, start:stop], factors, known, True)
        for step in range(size):
            i = top + step if lower else top + size - 1 - step
            for j in range(top if lower else i + 1, i if lower else top + size):
                factor = a[i, j]
                for k in vrange(start, stop):
                    x[i, k] += factor * x[j, k]
            pivot = -1.0 if unit else -a[i, i]
            for k in vrange(start, stop):
                x[i, k] /= pivot
    for i in range(n):
        for k in vrange(start, stop):
            x[i, k] = -x[i, k]
