"""Everything that a call can name, for the manual and for the tests that cover it."""

from typing import Any

import numpy as np
from scipy import special

from s2sgrad.core.packages import module_of
from s2sgrad.frontend.arrays.ufuncs import has_primitive
from s2sgrad.frontend.intrinsics import INTRINSICS
from s2sgrad.library import markers, registry


def functions() -> list[Any]:
    registry.load(everything=True)
    ufuncs = [
        each for module in (np, special) for each in vars(module).values() if has_primitive(each)
    ]
    known = dict.fromkeys([*registry.IMPLEMENTATIONS, *INTRINSICS, *ufuncs])
    private = markers.__name__, "s2sgrad.backends", "s2sgrad.library.pandas"
    return [each for each in known if not module_of(each).startswith(private)]


def members() -> list[str]:
    """Of arrays and of ufuncs."""
    registry.load(everything=True)
    return [*registry.PROPERTIES, *registry.METHODS, *registry.UFUNC_METHODS]
