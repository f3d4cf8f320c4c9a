"""Banded systems, whose cost and whose derivatives' cost grow linearly with their length."""

from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from s2sgrad.library.numpy.linalg.embedding import embedded_bands, joined_rows, split_rows
from s2sgrad.library.numpy.linalg.factors import check_positive
from s2sgrad.library.numpy.linalg.operations import routines, solves
from s2sgrad.library.numpy.linalg.solving import solve_each
from s2sgrad.library.numpy.linalg.stacks import check_matrices, real_doubles
from s2sgrad.library.registry import implements
from s2sgrad.library.scipy.linalg.checks import validate


def _solve_bands(bands: Any, above: int, right: Any) -> Any:
    if np.iscomplexobj(bands):
        return joined_rows(_solve_bands(embedded_bands(bands), 2 * above + 1, split_rows(right)))
    if np.any(routines.band_factor(bands, above)[:, len(bands) - 1] == 0):
        raise LinAlgError("singular matrix")
    return solves.solve_banded(right, bands, above, transposed=False, guarded=False)


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    below, above = l_and_u
    validate(check_finite, ab, b)
    check_matrices(ab, ValueError)
    if below < 0 or above < 0 or below + above + 1 != np.shape(ab)[-2]:
        raise ValueError("`ab` must have a row for each band")
    return solve_each(lambda bands, right: _solve_bands(bands, int(above), right), ab, b)


@implements(scipy.linalg.solveh_banded)
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    def solver(half: Any, right: Any) -> Any:
        half, reach, order = real_doubles(half), len(half) - 1, half.shape[1]
        bands = np.zeros((2 * reach + 1, order))
        for k in range(min(reach + 1, order)):
            band = half[k, : order - k] if lower else half[reach - k, k:]
            bands[reach + k, : order - k] = band
            bands[reach - k, k:] = band
        check_positive(routines.band_cholesky_diagonal(bands[reach:]))
        return solves.solve_banded(right, bands, reach, transposed=False, guarded=False)

    validate(check_finite, ab, b)
    check_matrices(ab, ValueError)
    return solve_each(solver, ab, b)
