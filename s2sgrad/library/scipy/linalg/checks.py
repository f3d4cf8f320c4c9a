"""Checks on the arguments of `scipy.linalg`."""

from typing import Any

import numpy as np

from s2sgrad.library.intrinsics import refuse


def validate(check_finite: bool, *arrays: Any) -> None:
    for each in arrays:
        if check_finite and not np.all(np.isfinite(each)):
            raise ValueError("array must not contain infs or NaNs")


def check_unstacked(a: Any, rank: int = 2) -> None:
    if np.ndim(a) > rank:
        refuse("this function does not support stacks", "Call it in a loop.")
