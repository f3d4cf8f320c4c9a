"""The operations that go to cuBLAS, cuSOLVER, cuFFT and CUB, through CuPy.

`primitives.linalg.routines` says what each factorisation gives. The emulator runs this same code
on NumPy and SciPy themselves.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from s2sgrad.backends.cuda.devices import Libraries
from s2sgrad.backends.support.cuda.host import in_libraries, wait
from s2sgrad.backends.support.numpy.fourier import fourier_with

__all__: list[str] = []


def _routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Exports a library routine. Host code calls it without the first argument."""
    __all__.append(function.__name__)

    @functools.wraps(function)
    def call(*operands: Any, **options: Any) -> Any:
        return in_libraries(functools.partial(function, **options), *operands)

    return call


@_routine
def grow_on_device(on: Libraries, tape: Any, capacity: int) -> Any:
    larger = on.numpy.empty((int(capacity), *tape.shape[1:]), tape.dtype)
    larger[: len(tape)] = tape
    return larger


@_routine
def running_sum_on_device(on: Libraries, array: Any, axis: int, reverse: bool) -> Any:
    if reverse:
        return on.numpy.flip(on.numpy.flip(array, axis).cumsum(axis, array.dtype), axis)
    return array.cumsum(axis, array.dtype)


@_routine
def nonzero_on_device(on: Libraries, flags: Any, count: int) -> Any:
    return on.numpy.flatnonzero(flags)


@_routine
def last_writers_on_device(on: Libraries, places: Any, count: int) -> Any:
    # CuPy has no atomic maximum of signed 64-bit integers.
    writers = on.numpy.zeros(int(count), np.uint64)
    on.numpy.maximum.at(writers, places, on.numpy.arange(1, len(places) + 1, dtype=np.uint64))
    return writers.view(np.int64)


@_routine
def stacked_product_on_device(on: Libraries, left: Any, right: Any) -> Any:
    return on.numpy.matmul(left, right)


@_routine
def argsort_on_device(on: Libraries, array: Any, axis: int) -> Any:
    return on.numpy.argsort(array, axis, kind="stable")


@_routine
def ranked_on_device(on: Libraries, array: Any, ranks: Any, axis: int) -> Any:
    return on.numpy.take_along_axis(on.numpy.argsort(array, axis, kind="stable"), ranks, axis)


@_routine
def fourier_on_device(on: Libraries, x: Any, length: int, kind: str, axis: int) -> Any:
    return fourier_with(on.numpy, on.fft, kind, x, int(length), axis)


@_routine
def lu_factor_on_device(on: Libraries, a: Any) -> Any:
    packed = on.numpy.empty((len(a) + 1, len(a)))
    if a.size:
        # The caller looks for a zero pivot itself.
        with warnings.catch_warnings(action="ignore"):
            lu, packed[-1] = on.linalg.lu_factor(a, check_finite=False)
        packed[:-1] = lu.T
    return packed


@_routine
def lu_solve_on_device(on: Libraries, b: Any, factors: Any, transposed: bool) -> Any:
    if not b.size:
        return b.copy()
    # After a failed check the pivots may be anything.
    wait()
    factored = factors[:-1].T, factors[-1].astype(np.int32)
    return on.linalg.lu_solve(factored, b, trans=int(transposed), check_finite=False)


@_routine
def cholesky_factor_on_device(on: Libraries, a: Any) -> Any:
    try:
        with on.raising():
            return on.numpy.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return -on.numpy.tri(len(a))


@_routine
def triangular_solve_on_device(
    on: Libraries, b: Any, a: Any, lower: bool, unit: bool, transposed: bool
) -> Any:
    if not b.size:
        return b.copy()
    return on.linalg.solve_triangular(a, b, int(transposed), lower, unit, check_finite=False)


@_routine
def keep_zero_columns_on_device(on: Libraries, x: Any, b: Any) -> Any:
    return on.numpy.where(b.any(axis=0), x, 0.0)


@_routine
def householder_basis_on_device(on: Libraries, a: Any, columns: int) -> Any:
    return on.numpy.linalg.qr(a, "reduced" if columns == a.shape[1] else "complete")[0]


def _or_nan(on: Libraries, a: Any, shape: Any, decompose: Callable[[], Any]) -> Any:
    with contextlib.suppress(np.linalg.LinAlgError), on.raising():
        if on.numpy.isfinite(a).all():
            return decompose()
    return on.numpy.full(shape, np.nan)


@_routine
def symmetric_values_on_device(on: Libraries, a: Any) -> Any:
    return _or_nan(on, a, len(a), lambda: on.numpy.linalg.eigvalsh(a))


@_routine
def symmetric_system_on_device(on: Libraries, a: Any, lower: bool, by_mrrr: bool) -> Any:
    def packed() -> Any:
        values, vectors = on.numpy.linalg.eigh(a, "L" if lower else "U")
        return on.numpy.vstack([vectors, values])

    return _or_nan(on, a, (len(a) + 1, len(a)), packed)


@_routine
def svd_values_on_device(on: Libraries, a: Any) -> Any:
    return _or_nan(on, a, min(a.shape), lambda: on.numpy.linalg.svd(a, compute_uv=False))


@_routine
def thin_svd_on_device(on: Libraries, a: Any) -> Any:
    def packed() -> Any:
        left, values, right = on.numpy.linalg.svd(a, full_matrices=False)
        return on.numpy.vstack([left, right.T, values])

    return _or_nan(on, a, (sum(a.shape) + 1, min(a.shape)), packed)


@_routine
def full_svd_on_device(on: Libraries, a: Any, left: bool) -> Any:
    order, svd = a.shape[not left], on.numpy.linalg.svd
    return _or_nan(on, a, (order, order), lambda: svd(a)[0] if left else svd(a)[2].T)
