"""The routines for banded matrices. Row `j` of the factors is column `j` in LAPACK's layout.

LAPACK calls BLAS several times for each column, which costs far more than a narrow band's sums.
"""

from typing import Any

import numpy as np

from s2sgrad.backends.support.cpu.basics import kernel
from s2sgrad.backends.support.cpu.fortran import flipped, letters, routine

__all__ = ["band_cholesky_diagonal", "band_factor", "band_solve"]

gbtrf, gbtrs, pbtrf = map(routine, ["dgbtrf", "dgbtrs", "dpbtrf"])
NO, TRANSPOSE, LOWER = letters("NTL")
WIDEST = 24  # From this width of the factors on, LAPACK is faster.


@kernel()
def band_factor(bands: Any, above: int) -> Any:
    count, n = bands.shape
    below = count - above - 1
    width = count + below + 1
    packed = np.empty((n, width))
    for k in range(below + count):
        for j in range(n):
            packed[j, k] = 0.0 if k < below else bands[k - below, j]
    if width < WIDEST:
        _eliminate(packed, below, count - 1)
        return packed
    pivots = np.empty(n, np.int32)
    gbtrf(n, n, below, above, packed, width, pivots)
    for j in range(n):
        packed[j, width - 1] = pivots[j] - 1
    return packed


@kernel()
def _eliminate(a: Any, below: int, reach: int) -> None:
    """With partial pivoting. Element `(i, j)` of the matrix is `a[j, reach + i - j]`."""
    n, last = len(a), 0
    for j in range(n):
        rows, best = min(below, n - 1 - j), 0
        for i in range(1, rows + 1):
            if abs(a[j, reach + i]) > abs(a[j, reach + best]):
                best = i
        a[j, reach + below + 1] = j + best
        last = max(last, min(j + best + reach - below, n - 1))
        if best:
            for k in range(last - j + 1):
                top, other = a[j + k, reach - k], a[j + k, reach - k + best]
                a[j + k, reach - k], a[j + k, reach - k + best] = other, top
        pivot = a[j, reach]
        for i in range(1, rows + 1 if pivot != 0 else 1):
            factor = a[j, reach + i] / pivot
            a[j, reach + i] = factor
            for k in range(1, last - j + 1):
                a[j + k, reach - k + i] -= factor * a[j + k, reach - k]


@kernel()
def band_solve(b: Any, factors: Any, above: int, transposed: bool) -> Any:
    n, width = factors.shape
    x, below = flipped(b), (width - above - 2) // 2
    if width < WIDEST:
        for column in range(len(x)):
            if transposed:
                _substitute_transposed(x[column], factors, below, below + above)
            else:
                _substitute(x[column], factors, below, below + above)
    elif n:
        pivots = np.empty(n, np.int32)
        for j in range(n):
            pivots[j] = factors[j, width - 1] + 1
        mode = TRANSPOSE if transposed else NO
        gbtrs(mode, n, below, above, len(x), factors, width, pivots, x, n)
    return flipped(x)


@kernel()
def _substitute(x: Any, a: Any, below: int, reach: int) -> None:
    n = len(x)
    for j in range(n):
        row = np.int64(a[j, reach + below + 1])
        if row != j:
            x[j], x[row] = x[row], x[j]
        for i in range(1, min(below, n - 1 - j) + 1):
            x[j + i] -= a[j, reach + i] * x[j]
    for j in range(n - 1, -1, -1):
        known = x[j] / a[j, reach]
        x[j] = known
        for i in range(1, min(reach, j) + 1):
            x[j - i] -= a[j, reach - i] * known


@kernel()
def _substitute_transposed(x: Any, a: Any, below: int, reach: int) -> None:
    n = len(x)
    for j in range(n):
        rest = x[j]
        for i in range(min(reach, j), 0, -1):
            rest -= a[j, reach - i] * x[j - i]
        x[j] = rest / a[j, reach]
    for j in range(n - 1, -1, -1):
        rest, row = x[j], np.int64(a[j, reach + below + 1])
        for i in range(min(below, n - 1 - j), 0, -1):
            rest -= a[j, reach + i] * x[j + i]
        x[j] = x[row]
        x[row] = rest


@kernel()
def band_cholesky_diagonal(bands: Any) -> Any:
    count, n = bands.shape
    factor, diagonal = flipped(bands), np.empty(n)
    failed = pbtrf(LOWER, n, count - 1, factor, count)
    for j in range(n):
        diagonal[j] = -1.0 if failed else factor[j, 0]
    return diagonal
