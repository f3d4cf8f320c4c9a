"""Eigenvalues of symmetric matrices and pencils, and singular values."""

from typing import Any

import numpy as np
import scipy.linalg

from s2sgrad.library.intrinsics import constant, refuse
from s2sgrad.library.numpy.linalg.factors import lower_factor
from s2sgrad.library.numpy.linalg.spectra import eigensystem
from s2sgrad.library.numpy.linalg.spectra import svd as decompose
from s2sgrad.library.numpy.linalg.stacks import (
    check_matrices,
    check_square,
    each_matrix_to_several,
    mirrored,
    precision,
    real_doubles,
    rounded,
    stacked_alike,
)
from s2sgrad.library.registry import implements
from s2sgrad.library.scipy.linalg.checks import validate
from s2sgrad.library.scipy.linalg.solving import substitute


def _of_pencil(a: Any, b: Any, dtype: Any, lower: bool) -> tuple[Any, Any]:
    """With b = L L', a v = w b v is the standard problem for inv(L) a inv(L') and L' v."""
    factor = lower_factor(b)
    half = substitute(factor, a, lower=True, unit=False, transposed=False)
    reduced = substitute(factor, half.T, lower=True, unit=False, transposed=False)
    values, vectors = eigensystem(mirrored(reduced, lower), dtype, lower, by_mrrr=False)
    return values, substitute(factor, vectors, lower=True, unit=False, transposed=True)


@implements(scipy.linalg.eigh)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
    driver: Any = None,
) -> Any:
    given, lower = (a,) if b is None else (a, b), bool(constant(lower))
    if constant(driver) not in ((None, "evr", "evd") if b is None else (None, "gvd")):
        refuse(f"eigh is not supported with driver={driver!r}", "Leave it out.")
    validate(check_finite, *given)
    for each in given:
        check_square(each, ValueError)
    order, dtype = np.shape(a)[-1], precision(*given)
    shapes, symmetric = ((order,), (order, order)), mirrored(real_doubles(a), lower)
    if b is None:
        values, vectors = each_matrix_to_several(
            lambda one: eigensystem(one, dtype, lower, by_mrrr=driver != "evd"), shapes, symmetric
        )
    elif np.shape(b)[-1] == order:
        pencil = stacked_alike(symmetric, mirrored(real_doubles(b), lower))
        values, vectors = each_matrix_to_several(
            lambda one, other: _of_pencil(one, other, dtype, lower), shapes, *pencil
        )
    else:
        raise ValueError("`a` and `b` must have the same shape")
    if subset_by_index is not None:
        first, last = subset_by_index
        if not 0 <= first <= last < order:
            raise ValueError("`subset_by_index` is not a range of the eigenvalues")
        values, vectors = values[..., first : last + 1], vectors[..., first : last + 1]
    values = rounded(values, *given)
    return values if constant(eigvals_only) else (values, rounded(vectors, *given))


@implements(scipy.linalg.eigvalsh)
def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
    driver: Any = None,
) -> Any:
    # The driver decides only the signs of the vectors.
    return eigh(a, b, lower=lower, check_finite=check_finite, subset_by_index=subset_by_index)[0]


@implements(scipy.linalg.svd)
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    if compute_uv and constant(lapack_driver) != "gesdd":
        refuse("another driver may give singular vectors of other signs", "Leave it out.")
    validate(check_finite, a)
    check_matrices(a, ValueError)
    result = decompose(a, full_matrices, compute_uv)
    return tuple(result) if compute_uv else result


@implements(scipy.linalg.svdvals)
def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return svd(a, compute_uv=False, check_finite=check_finite)
