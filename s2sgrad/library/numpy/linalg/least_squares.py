"""Pseudo-inverses and fits."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from s2sgrad.library.intrinsics import constant, stretched
from s2sgrad.library.numpy.linalg.embedding import embedded, extracted
from s2sgrad.library.numpy.linalg.operations import routines, spectra
from s2sgrad.library.numpy.linalg.spectra import (
    as_read,
    check_decomposable,
    largest,
    svdvals,
    thin_svd,
)
from s2sgrad.library.numpy.linalg.stacks import (
    check_matrices,
    doubles,
    each_matrix,
    precision,
    rounded,
)
from s2sgrad.library.registry import implements

EPSILON = float(np.finfo(np.float64).eps)
_NOT_GIVEN = "not given"


def pseudo_inverse(a: Any, share: Any, floor: Any = 0.0, *, may_truncate: bool) -> tuple[Any, Any]:
    """The pseudo-inverse and the rank, ignoring singular values up to `floor + share * largest`.

    Unless `may_truncate`, the ignored values are only rounding errors.
    """
    if np.iscomplexobj(a):
        inverse, rank = pseudo_inverse(embedded(a), share, floor, may_truncate=may_truncate)
        return extracted(inverse), rank // 2
    check_decomposable(a)
    # The factorisation that the result will come from, so that the two agree on the rank.
    values = routines.thin_svd(a)[-1]
    top = largest(values)[0]
    cutoff = np.float64(floor + share * top)
    kept = values > cutoff
    if may_truncate and np.any(~kept & (values > spectra.RESOLUTION * top)):
        u, s, v = thin_svd(a, a.dtype)
        inverse = (v * np.where(kept, 1 / s, 0)) @ u.T
    elif a.shape[0] < a.shape[1]:
        inverse = spectra.pseudo_inverse(a, cutoff, is_wide=True)
    else:
        inverse = spectra.pseudo_inverse(a, cutoff, is_wide=False)
    return inverse, np.sum(kept)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _NOT_GIVEN) -> Any:
    check_matrices(a)
    shape, given = np.shape(a), rcond if isinstance(rtol, str) else rtol
    if rcond is not None and not isinstance(rtol, str):
        raise ValueError("`rtol` and `rcond` cannot both be given")
    default = max(shape[-2:]) * np.finfo(precision(a)).eps if rtol is None else 1e-15
    shares = np.asarray(default if given is None else given)[..., None, None]

    def of_one(matrix: Any, share: Any) -> Any:
        return pseudo_inverse(matrix, share[0, 0], may_truncate=given is not None)[0]

    matrices, shares = as_read(a, hermitian), stretched(shares, (*shape[:-2], 1, 1))
    return rounded(each_matrix(of_one, (shape[-1], shape[-2]), matrices, shares), a)


def fit(a: Any, b: Any, share: Any, *, may_truncate: bool) -> tuple[Any, Any, Any, Any]:
    """The solution, the sums of squared residuals if they are determined, the rank, the values."""
    matrix, right = doubles(a), doubles(b)
    # LAPACK takes any share outside this range for its own rounding error.
    share = np.float64(share) if 0 < share < 1 else np.float64(EPSILON / 2)
    inverse, rank = pseudo_inverse(matrix, share, may_truncate=may_truncate)
    x = inverse @ right
    misfit = matrix @ x - right
    sums = np.reshape(np.sum((misfit * misfit.conj()).real, axis=0), -1)
    rows, columns = matrix.shape
    sums = sums[: len(sums) if rank == columns and rows > columns else 0]
    return rounded(x, a, b), rounded(sums, a, b), rank, rounded(svdvals(matrix), a, b)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    if np.ndim(a) != 2 or np.ndim(b) not in (1, 2) or len(a) != len(b):
        raise LinAlgError("lstsq takes a matrix, and a vector or matrix with as many rows")
    share = EPSILON * max(np.shape(a)) if rcond is None else rcond
    x, sums, rank, s = fit(a, b, share, may_truncate=rcond is not None)
    return x, sums, np.int32(rank), s


@implements(np.polyfit)
def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    x, y = np.asarray(x) + 0.0, np.asarray(y) + 0.0
    if deg < 0:
        raise ValueError("the degree must not be negative")
    if x.ndim != 1 or y.ndim not in (1, 2) or len(x) != len(y) or len(x) == 0:
        raise TypeError("`x` must be a vector with an element for each row of `y`, and not empty")
    design = np.vander(x, int(deg) + 1)
    if w is not None:
        if np.ndim(w) != 1 or len(w) != len(x):
            raise TypeError("`w` must be a vector as long as `x`")
        design, y = design * np.asarray(w)[:, None], np.asarray((y.T * np.asarray(w)).T, y.dtype)
    # Columns of unit length keep high powers from swamping the others.
    lengths = np.sqrt(np.sum(design * design, axis=0))
    design = design / lengths
    share = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    may_truncate = rcond is not None or x.dtype != np.float64
    scaled, sums, rank, s = fit(design, y, share, may_truncate=may_truncate)
    coefficients = (scaled.T / lengths).T
    if constant(full):
        return coefficients, sums, np.int32(rank), s, share
    if not constant(cov):
        return coefficients
    spread = np.linalg.inv(design.T @ design) / np.outer(lengths, lengths)
    spread, freedom = spread if y.ndim == 1 else spread[:, :, None], len(x) - len(lengths)
    if cov == "unscaled":
        return coefficients, spread
    if freedom <= 0:
        raise ValueError("scaling the covariance takes more points than coefficients")
    return coefficients, spread * (sums / freedom)
