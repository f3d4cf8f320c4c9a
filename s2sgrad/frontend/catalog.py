"""Lists the supported functions and members, for the manual and for the tests that cover them."""

from typing import Any

import numpy as np
from scipy import special

from s2sgrad.core.packages import module_of
from s2sgrad.frontend import intrinsics
from s2sgrad.frontend.arrays.ufuncs import has_primitive
from s2sgrad.frontend.intrinsics.registry import INTRINSICS
from s2sgrad.library import registry


def functions() -> list[Any]:
    registry.load(everything=True)
    intrinsics.load()
    ufuncs = [
        each for module in (np, special) for each in vars(module).values() if has_primitive(each)
    ]
    known = dict.fromkeys([*registry.IMPLEMENTATIONS, *INTRINSICS, *ufuncs])
    private = (
        "s2sgrad.library.intrinsics",
        "s2sgrad.backends",
        "s2sgrad.frontend",
        "s2sgrad.library.pandas",
    )
    return [each for each in known if not module_of(each).startswith(private)]


def members() -> list[str]:
    """The names of the supported attributes and methods of arrays and ufuncs."""
    registry.load(everything=True)
    return [*registry.PROPERTIES, *registry.METHODS, *registry.UFUNC_METHODS]
