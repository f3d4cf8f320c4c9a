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
    return [each for each in known if module_of(each) != markers.__name__]


def members() -> list[str]:
    """Of arrays and of ufuncs."""
    registry.load(everything=True)
    return [*registry.PROPERTIES, *registry.METHODS, *registry.UFUNC_METHODS]
