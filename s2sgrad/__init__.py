"""Source-to-source automatic differentiation for Python and NumPy."""

from s2sgrad.api.checking import check_grads
from s2sgrad.api.function import Function
from s2sgrad.api.sources import from_source
from s2sgrad.api.transforms import (
    differentiate,
    grad,
    hessian,
    hvp,
    jacobian,
    jvp,
    value_and_grad,
    vjp,
    vmap,
)
from s2sgrad.core.errors import S2SGradError, UnsupportedError
from s2sgrad.core.mapping import tree_map
from s2sgrad.core.markers import checkpoint, stop_gradient
from s2sgrad.library.trees import ravel

__version__ = "0.1.0"

__all__ = [
    "Function",
    "S2SGradError",
    "UnsupportedError",
    "check_grads",
    "checkpoint",
    "differentiate",
    "from_source",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "ravel",
    "stop_gradient",
    "tree_map",
    "value_and_grad",
    "vjp",
    "vmap",
]
