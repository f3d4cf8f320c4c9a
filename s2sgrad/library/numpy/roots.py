"""The roots of a polynomial."""

from typing import Any

import numpy as np

from s2sgrad.core.markers import stop_gradient
from s2sgrad.library.intrinsics import complex_from, in_python, is_after, refuse
from s2sgrad.library.registry import implements

# From a root, n of Newton's steps have the root's own derivatives up to order 2 ** n - 1.
_STEPS = 6


def _parts_of_roots(coefficients: Any) -> Any:
    found = np.roots(coefficients)
    return np.stack([found.real, found.imag])


@implements(np.roots)
def roots(p: Any) -> Any:
    """The result is always complex, whereas NumPy's dtype depends on the values."""
    p = np.atleast_1d(p) * 1.0
    if p.ndim != 1:
        raise ValueError("the coefficients must be a vector")
    leading = np.flatnonzero(p)
    count = len(p) - 1 - leading[0] if len(leading) else 0
    parts = in_python(_parts_of_roots, (stop_gradient(p),), {}, np.real(p).dtype, (2, count))
    exact = moving = complex_from(parts[0], parts[1])
    slopes = np.polyder(p)
    for _ in range(_STEPS):
        moving = moving - np.polyval(p, moving) / np.polyval(slopes, moving)
    if not np.all(np.isfinite(moving)):
        refuse("a repeated root has no derivative", "Divide the repeated factor out first.")
    return (exact + (moving - stop_gradient(moving))).astype(exact.dtype)


def check_dtype_is_known(x: Any) -> None:
    """Refuse to tell the dtype of `x` if it may come from real roots, which NumPy keeps real."""
    if np.iscomplexobj(x) and is_after(_parts_of_roots) and not np.any(np.imag(x)):
        refuse(
            "the dtype of the result of np.roots depends on the data",
            "Test the values instead: np.all(np.isreal(roots)).",
        )
