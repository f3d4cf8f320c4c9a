"""What SciPy asks of arguments."""

from typing import Any

import numpy as np

from s2sgrad.library.markers import refuse


def validate(check_finite: bool, *arrays: Any) -> None:
    for each in arrays:
        for part in (np.real(each), np.imag(each)) if np.iscomplexobj(each) else (each,):
            if check_finite and not np.all(np.isfinite(part)):
                raise ValueError("array must not contain infs or NaNs")


def as_matrices(a: Any) -> Any:
    """A number or a vector as one row."""
    return np.array(a, copy=None, ndmin=2)


def check_unstacked(a: Any, rank: int = 2) -> None:
    if np.ndim(a) > rank:
        refuse("this function does not support stacks", "Call it in a loop.")
